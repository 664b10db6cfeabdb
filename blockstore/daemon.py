"""A namenode or datanode as a process. Killing it is the way to stop it, and is always safe."""

import contextlib
import fcntl
import logging
import logging.handlers
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec

from blockstore import database, rpc
from blockstore.connecting import Dialer
from blockstore.datanode import DataNode
from blockstore.disk import Disk
from blockstore.errors import Unavailable, explained
from blockstore.namenode import NameNode
from blockstore.records import Address, Node, Timing
from blockstore.volume import Volume

_LOCK_FILE, _LOG_FILE = "node.lock", "node.log"
_LOG_BYTES = 4 << 20

log = logging.getLogger(__name__)


class Spec(msgspec.Struct, frozen=True):
    """`namenode` is None for the namenode itself. Port 0 is any of `ports` that is free."""

    name: str
    listen: Address
    ports: tuple[int, int] | None
    timing: Timing
    namenode: Address | None
    replication: int
    host: str
    rack: str


class Running(msgspec.Struct, frozen=True):
    process: int
    address: Address
    namenode: Address | None


def running(folder: Path) -> Running | None:
    """A node holds its folder's lock for as long as it lives."""
    while True:
        try:
            with (folder / _LOCK_FILE).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return None
        except FileNotFoundError:
            return None
        except BlockingIOError:
            try:
                return msgspec.json.decode((folder / _LOCK_FILE).read_bytes(), type=Running)
            except msgspec.ValidationError:
                raise Unavailable(f"another version of minimr serves {folder}; end it") from None
            except msgspec.DecodeError:  # it is still starting
                time.sleep(0.02)


def start(spec: Spec, folder: Path, key: Path) -> Running:
    """The node outlives this process."""
    root = str(Path(__file__).absolute().parent.parent)
    code = f"import sys; sys.path.insert(0, {root!r}); import blockstore; del sys.path[0]; "
    code += "from blockstore.daemon import main; main()"
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", code, folder, key],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd="/",
        start_new_session=True,
    )
    assert process.stdin is not None and process.stdout is not None
    with process.stdin as pipe:
        pipe.write(msgspec.json.encode(spec))
    # A node closes its output once it serves. Anything that it printed is why it does not.
    with process.stdout as pipe:
        said = pipe.read().decode(errors="replace").strip()
    threading.Thread(target=process.wait, daemon=True).start()
    if (found := running(folder)) is None:
        raise Unavailable(f"{spec.name} did not start: {said or 'see its node.log'}")
    return found


def stop(folder: Path) -> bool:
    """Returns whether it was running."""
    if (found := running(folder)) is None:
        return False
    with contextlib.suppress(ProcessLookupError):
        os.kill(found.process, signal.SIGKILL)
    while running(folder) == found:
        time.sleep(0.02)
    return True


def main() -> None:
    spec = msgspec.json.decode(sys.stdin.buffer.read(), type=Spec)
    os.umask(0o077)
    try:
        _serve(spec, *map(Path, sys.argv[1:]))
    except OSError as error:
        log.error(explained(error))
    except Exception:
        log.exception("the node failed")
    os._exit(0)


def _serve(spec: Spec, folder: Path, key: Path) -> None:
    Disk().make_folder(folder)
    lock = os.open(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT)
    _acquire(lock, folder)
    server = rpc.Server(spec.listen, key, spec.ports)
    node: NameNode | DataNode
    if spec.namenode is None:
        node = NameNode(
            database.Database(folder / database.FILE_NAME), spec.timing, spec.replication
        )
    else:
        volume, dialer = Volume(folder, Disk()), Dialer(key)
        me = Node(volume.identity.node, spec.name, spec.host, spec.rack, server.address)
        namenode = dialer.remote(NameNode, "the namenode", spec.namenode)
        node = DataNode(volume, dialer.reach, me, namenode, spec.timing)
    os.write(lock, msgspec.json.encode(Running(os.getpid(), server.address, spec.namenode)))
    handler = logging.handlers.RotatingFileHandler(folder / _LOG_FILE, "a", _LOG_BYTES, 1)
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[handler])
    for descriptor in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    threading.Thread(target=server.serve, args=(node,), daemon=True).start()
    node.run()


def _acquire(lock: int, folder: Path) -> None:
    for _ in range(20):  # `running` holds it for a moment
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(lock, 0)
            return
        time.sleep(0.02)
    raise Unavailable(f"another node is using {folder}")
