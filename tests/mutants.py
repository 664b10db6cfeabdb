"""Break the engine on purpose, one line at a time, and check that the tests notice.

`make mutants` runs this. Each change is made in a copy of the project.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHUFFLE = "tests/shuffle/test_against_reference.py"

# name: (file under minimr/, the right code, the wrong code, the tests that must fail)
MUTANTS = {
    "the partitioner reads past a key's end": (
        "shuffle/binary.py",
        "words &= _WORD_MASKS[left]",
        "pass",
        SHUFFLE,
    ),
    "the partitioner tells 0.0 from -0.0": ("shuffle/keys.py", "floats + 0.0", "floats", SHUFFLE),
    "the partitioner shuffles a key's values": (
        "shuffle/partition.py",
        'np.argsort(numbers, kind="stable")',
        "np.lexsort([-np.arange(len(numbers)), numbers])",
        SHUFFLE,
    ),
    "the merge lets a later run overtake": ("shuffle/merge.py", "number <= first", "True", SHUFFLE),
    "the merge splits a folded key": (
        "shuffle/merge.py",
        " or self._reducer is not None",
        "",
        SHUFFLE,
    ),
    "the merge takes runs out of order": (
        "shuffle/merge.py",
        "self._merge(self._runs[neighbours])",
        "self._merge(self._runs[neighbours][::-1])",
        SHUFFLE,
    ),
    "a split skips a line that starts at its first byte": (
        "inputs/source.py",
        "self._seek(self.chunk.start - 1)",
        "self._seek(self.chunk.start)",
        "tests/inputs/test_text.py",
    ),
    "a split ends between CR and LF": (
        "inputs/framing.py",
        r'(match.end() == len(data) and data.endswith(b"\r"))',
        "False",
        "tests/inputs/test_text.py",
    ),
    "a split's guess is never checked": (
        "stage.py",
        "if result.began == start:",
        "if True:",
        "tests/inputs/test_csv.py",
    ),
    "reducers keep outdated map output": (
        "runners/scheduler.py",
        "self._invalidate(attempt.task.stage + 1)",
        "pass",
        "tests/runners/test_scheduler.py",
    ),
}


def is_caught(file, right, wrong, tests):
    with tempfile.TemporaryDirectory() as copy:
        shutil.copy(ROOT / "pyproject.toml", copy)
        for folder in "minimr", "tests":
            shutil.copytree(ROOT / folder, Path(copy, folder))
        path = Path(copy, "minimr", file)
        assert path.read_text().count(right) == 1, f"{file} no longer has {right!r}"
        path.write_text(path.read_text().replace(right, wrong))
        pytest = [sys.executable, "-m", "pytest", "-x", tests]
        return subprocess.run(pytest, cwd=copy, capture_output=True).returncode == 1


if __name__ == "__main__":
    assert not is_caught("errors.py", "import reprlib", "import reprlib", SHUFFLE)
    missed = 0
    for name, mutant in MUTANTS.items():
        missed += not (caught := is_caught(*mutant))
        print("caught" if caught else "MISSED", name, flush=True)
    sys.exit(missed)
