"""The threads that tend a pipe."""

import contextlib
import threading
from collections.abc import Callable


def in_background(work: Callable[[], None]) -> threading.Thread:
    def quietly() -> None:
        with contextlib.suppress(BrokenPipeError):  # the other end has died, which is seen to
            work()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread
