"""What the master, a host's agent and its workers say to each other.

The bodies are pickles, which only the driver and its own workers open. They travel over pipes
between parent and child, and no one else can reach those.
"""

import os
import sys

from msgspec import Struct

HEARTBEAT_S = 1.0
# A worker's trace file holds the record in hand, and after this offset, its stack if it crashes.
STACK_OFFSET = 1 << 15


class Message(Struct, frozen=True, tag=True):
    pass


class Spawn(Message, frozen=True):
    worker: int


class Load(Message, frozen=True):
    worker: int
    parcel: bytes


class Assign(Message, frozen=True):
    worker: int
    task: bytes


class Terminate(Message, frozen=True):
    worker: int
    dump_stack: bool = False


class Stop(Message, frozen=True):
    pass


class Ready(Message, frozen=True):
    worker: int


class Pulse(Message, frozen=True):
    """Sent only when the task has moved on since the last one."""

    worker: int
    fraction_done: float


class Report(Message, frozen=True):
    worker: int
    result: bytes


class Printed(Message, frozen=True):
    text: str


class Exited(Message, frozen=True):
    worker: int
    status: int | None  # negative for a signal; None if it went with its agent
    place: bytes = b""
    stack: str = ""


class Heartbeat(Message, frozen=True):
    pass


ToWorker = Load | Assign
ToAgent = Spawn | Terminate | Stop | ToWorker
FromWorker = Ready | Pulse | Report
FromAgent = Printed | Exited | Heartbeat | FromWorker


def command(role: str) -> list[str]:
    """Starts the agent or a worker from this very minimr, whatever lies in the current folder."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    code = f"import gc, sys; gc.disable(); sys.path.insert(0, {os.path.dirname(package)!r}); "
    if role == "agent":  # every job waits for it, and it needs none of what __init__ imports
        code += f"sys.modules['minimr'] = m = type(sys)('minimr'); m.__path__ = [{package!r}]; "
    code += "import blockstore, minimr; del sys.path[0]; "
    return [sys.executable, "-P", "-c", f"{code}from minimr.runners.{role} import main; main()"]
