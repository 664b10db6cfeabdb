"""A user's program within a task: lines go in and come out, and it reports on standard error."""

import contextlib
import fcntl
import os
import selectors
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import IO, Any

from minimr.context import task
from minimr.errors import ProgramFailed, UsageError
from minimr.inputs.framing import Lines
from minimr.settings import KB, MB

_COUNTER, _STATUS = b"reporter:counter:", b"reporter:status:"
_SAID_BYTES = 2 * KB


def words_of(command: str) -> list[str]:
    """Quotes group words, and nothing else of a shell's applies."""
    (lexer := shlex.shlex(command, posix=True)).whitespace_split = True
    lexer.commenters = lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise UsageError(f"cannot read the command {command!r}: {error}") from None
    if not words:
        raise UsageError("a command may not be empty")
    return words


def _runnable(words: list[str]) -> list[str]:
    """A script in the task's folder runs by its first line, whatever its permissions."""
    with contextlib.suppress(OSError), open(words[0], "rb") as file:
        first_line, local = file.readline(KB), [os.path.abspath(words[0]), *words[1:]]
        if first_line.startswith(b"#!"):
            return [*os.fsdecode(first_line[2:]).strip().split(maxsplit=1), *local]
        if os.access(words[0], os.X_OK) or not shutil.which(words[0]):  # or it is only a namesake
            return local
    return words


def through(
    words: list[str],
    environment: Mapping[str, str],
    given: Iterable[Any],
    successes: Container[int],
) -> Iterator[bytes]:
    """Feed it buffers of bytes. Yields what it prints, as blocks of whole lines with their ends."""
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        child = subprocess.Popen(
            _runnable(words), bufsize=0, env={**os.environ, **environment}, **pipes
        )
    except OSError as error:
        hint = "; send it with -file" if isinstance(error, FileNotFoundError) else ""
        raise UsageError(
            f"cannot run {error.filename or words[0]}: {error.strerror}{hint}"
        ) from None
    reporter, printed = _Reporter(), bytearray()
    with child:
        try:
            for is_output, data in _exchange(child, iter(given)):
                task().signs_of_life += 1
                if not is_output:
                    reporter.hear(data)
                    continue
                printed += data
                if len(printed) >= MB // 2 and (end := printed.rfind(b"\n", -len(data)) + 1):
                    yield bytes(printed[:end])
                    del printed[:end]
                if len(printed) > Lines.max_record_bytes:
                    raise UsageError(f"{words[0]} printed a line, and {Lines.too_long}")
        except BaseException:
            child.kill()
            raise
    reporter.finish()
    if child.returncode not in successes:
        fate = (
            f"status {child.returncode}" if child.returncode > 0 else f"signal {-child.returncode}"
        )
        if {"|", ">", "<", "&&"}.intersection(words):
            fate += ". A command has no shell; for one, write sh -c '...'"
        raise ProgramFailed(f"{shlex.join(words)} ended with {fate}\n{reporter.said}".rstrip())
    if printed:
        yield bytes(printed if printed.endswith(b"\n") else printed + b"\n")


def _exchange(child: Any, given: Iterator[Any]) -> Iterator[tuple[bool, bytes]]:
    """On one thread, so that it neither blocks on a full pipe nor hides the task's errors."""
    unsent = memoryview(b"")
    with selectors.DefaultSelector() as ready:
        for pipe in child.stdin, child.stdout, child.stderr:
            os.set_blocking(pipe.fileno(), False)
            _widen(pipe)
            ready.register(
                pipe, selectors.EVENT_WRITE if pipe is child.stdin else selectors.EVENT_READ
            )
        while ready.get_map():
            for key, _ in ready.select():
                pipe, is_over = key.fileobj, False
                if pipe is not child.stdin:
                    if data := os.read(key.fd, MB):
                        yield pipe is child.stdout, data
                    is_over = not data
                    if pipe is child.stdout and 0 < len(data) < 16 * KB:
                        time.sleep(0.002)  # a program that flushes each line would keep us busy
                elif unsent:
                    try:
                        unsent = unsent[os.write(key.fd, unsent) :]
                    except BrokenPipeError:  # it has read all that it wants, as `head` does
                        is_over = True
                else:
                    is_over = (more := next(given, None)) is None
                    unsent = memoryview(b"" if more is None else more)
                if is_over:
                    ready.unregister(pipe).fileobj.close()  # type: ignore[union-attr]


def _widen(pipe: IO[bytes]) -> None:
    with contextlib.suppress(AttributeError, OSError):  # only Linux can
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, MB)


class _Reporter:
    def __init__(self) -> None:
        self._partial, self.said = b"", ""

    def hear(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        if len(self._partial) > MB:
            lines, self._partial = [*lines, self._partial], b""
        if log := [line for line in lines if not _counts(line)]:
            text = b"\n".join([*log, b""]).replace(_STATUS, b"status: ").decode(errors="replace")
            self.said = (self.said + text)[-_SAID_BYTES:]
            sys.stderr.write(text)

    def finish(self) -> None:
        if self._partial:
            self.hear(b"\n")


def _counts(line: bytes) -> bool:
    """A counter's name is GROUP,NAME."""
    if line.startswith(_COUNTER) and line.count(b",") == 2:
        name, _, amount = line[len(_COUNTER) :].decode(errors="replace").rpartition(",")
        if amount.strip().removeprefix("-").isdecimal():
            task().count(name, int(amount))
            return True
    return False
