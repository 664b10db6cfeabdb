"""The declared reducers. They are only names: `minimr.shuffle.folds` does the work."""

import enum


class Declared(enum.Enum):
    """A reducer that the engine knows, and so can combine early and in native code."""

    SUM = "Sum"
    COUNT = "Count"
    MIN = "Min"
    MAX = "Max"
    MEAN = "Mean"

    def __repr__(self) -> str:
        return f"minimr.{self.value}"


Sum = Declared.SUM
Count = Declared.COUNT
Min = Declared.MIN
Max = Declared.MAX
Mean = Declared.MEAN
