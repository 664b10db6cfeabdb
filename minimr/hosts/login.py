"""One process on a host, started through the system's `ssh` and the user's own configuration.

Nothing secret is in its arguments: all that it needs comes on its standard input.
"""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from errno import ENOSPC
from pathlib import Path
from typing import IO, Any

import msgspec

from blockstore.hosts import Host, Hosts
from blockstore.records import THIS_HOST
from minimr import scratch
from minimr.errors import HostAway, HostError
from minimr.hosts import software

_SSH_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"),
    *("ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no", "RemoteCommand=none"),
)
_PYTHON = "{}.{}".format(*sys.version_info)
_MARK = b"minimr-python "
# Any Python at all can run this. A banner may come before its first line.
_FIRST_CODE = (
    f'import sys; print(""); print("{_MARK.decode()}%d.%d" % sys.version_info[:2]); '
    "sys.stdout.flush(); exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))"
)
_GREETING_S = 60.0
_SSH_FAILED, _NOT_FOUND = 255, 127
# By what ssh says. If it fails in any other way, the host is taken to be down.
_ADVICE = {
    "HOST IDENTIFICATION HAS CHANGED": "its host key has changed; `ssh {}` says more",
    "Host key verification failed": "its host key is not known; check and accept it with `ssh {}`",
    "Permission denied": "the login was refused; `ssh {}` must work with no password",
    "Too many authentication": "the login was refused; `ssh {}` must work with no password",
    "Could not resolve hostname": "there is no such host",
    "onfiguration option": "your SSH configuration has a fault; `ssh {}` says more",
}


class Greeting(msgspec.Struct, frozen=True):
    has_code: bool
    versions: dict[str, str | None]
    extras: list[str]  # all that an earlier setup left, if that was asked for
    machine: str
    system: tuple[str, str]


def software_folder(hosts: Hosts, host: Host) -> str:
    if host.dir:
        return f"{hosts.folder(host)}/software"
    cache = scratch.default_root() if host.machine == THIS_HOST else "~/.cache/minimr"
    return f"{cache}/software"


def scratch_folder(hosts: Hosts, host: Host) -> str:
    return hosts.path_on(host, host.scratch) if host.scratch else f"{hosts.folder(host)}/scratch"


def _command(host: Host) -> list[str]:
    if host.machine == THIS_HOST:
        return [os.path.expanduser(host.python or sys.executable), "-c", _FIRST_CODE]
    python = f'"$(command -v python{_PYTHON} || echo python3)"'
    if host.python:
        python = "~/" * host.python.startswith("~/") + shlex.quote(host.python.removeprefix("~/"))
    # Through sh, since the user's own shell may be of another family.
    remote = shlex.join(["exec", "sh", "-c", f"exec {python} -c {shlex.quote(_FIRST_CODE)}"])
    return ["ssh", "-T", *(f"-o{option}" for option in _SSH_OPTIONS), "--", host.ssh, remote]


class Login:
    """Making one starts the process. Its methods wait, and raise `HostError`."""

    def __init__(self, hosts: Hosts, host: Host) -> None:
        self._hosts, self._host = hosts, host
        self._banner = b""  # its last line may say why the login went no further
        # Not a pipe, which a connection that ssh keeps for later would hold open.
        self._said = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        command = _command(host)
        try:
            # In a session of its own, so that Ctrl-C reaches only the driver, which tidies up.
            self.process = subprocess.Popen(
                command,
                bufsize=1 << 16,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._said,
                start_new_session=True,
            )
        except OSError as error:
            self._said.close()
            raise HostError(f"{host.ssh}: cannot run {command[0]}: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout
        self.writer, self.reader = self.process.stdin, self.process.stdout

    def greet(self, for_setup: bool = False) -> Greeting:
        (watchdog := threading.Timer(_GREETING_S, self.process.kill)).daemon = True
        watchdog.start()
        with self._talking(), contextlib.ExitStack() as finally_:
            finally_.callback(watchdog.cancel)
            source = Path(__file__).with_name("bootstrap.py").read_bytes()
            self.writer.write(b"%d\n%b" % (len(source), source))
            packages = [*software.NEEDED, *self._hosts.packages]
            packages += filter(software.version_here, software.OPTIONAL if for_setup else ())
            folder = software_folder(self._hosts, self._host)
            self._order(
                software=folder,
                digest=software.own_code().digest,
                packages=packages,
                lists=for_setup,
            )
            list(map(software.version_here, packages))  # while ssh connects
            while not (line := self._line()).startswith(_MARK):
                self._banner = line if line.strip() else self._banner
            self._banner = b""
            if (theirs := line.removeprefix(_MARK).decode().strip()) != _PYTHON:
                raise HostError(
                    f"{self._host.ssh}: it has Python {theirs} and this machine has {_PYTHON}; "
                    f"install {_PYTHON} there, or give its path as the host's `python`"
                )
            return msgspec.json.decode(self._line(), type=Greeting)

    def send(self, what: str, archive: IO[bytes]) -> None:
        """`what` is "code" or "libraries"."""
        with self._talking():
            self._order(unpack=what, size=archive.seek(0, os.SEEK_END))
            archive.seek(0)
            shutil.copyfileobj(archive, self.writer)
            self.writer.flush()
            self._line()

    def run(self, module: str) -> None:
        """From here on, the pipes belong to the module's `main`."""
        greeting = self.greet()
        if wrong := software.mismatches(greeting.versions):
            raise HostError(f"{self._host.ssh}: it has {wrong}; run `minimr cluster setup`")
        if not greeting.has_code:
            self.send("code", software.own_code().archive())
        with self._talking():
            self._order(run=module)

    def _order(self, **order: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # what it printed as it ended says more
            self.writer.write(f"{json.dumps(order)}\n".encode())
            self.writer.flush()

    def _line(self) -> bytes:
        if not (line := self.reader.readline(1 << 20)):
            raise BrokenPipeError
        return line

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise self.explain_end() from None

    def explain_end(self) -> HostError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        size = os.fstat(self._said.fileno()).st_size
        said = os.pread(self._said.fileno(), 1 << 14, max(0, size - (1 << 14)))
        text, name = (self._banner + said).decode(errors="replace").strip(), self._host.ssh
        last = "".join(filter(str.isprintable, text.rpartition("\n")[2])) or "it does not answer"
        if (status := self.process.returncode) == _NOT_FOUND:
            return HostError(f"{name}: it has no Python {_PYTHON} ({last})")
        if status == _SSH_FAILED:
            for sign, advice in _ADVICE.items():
                if sign in text:
                    return HostError(f"{name}: {advice.format(name)}")
        is_away = (
            status is None or status < 0 or status == _SSH_FAILED or os.strerror(ENOSPC) in last
        )
        return (HostAway if is_away else HostError)(f"{name}: {last}")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for file in self._said, self.reader, self.writer:
            with contextlib.suppress(OSError):
                file.close()
