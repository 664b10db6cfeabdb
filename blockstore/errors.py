"""The store raises `OSError`s, as a disk does: `FileNotFoundError` and its kin, and these."""

import errno
import os


class Damaged(OSError):
    """Stored bytes are not those that were written."""


class Unavailable(OSError):
    """A node cannot be reached, or cannot serve yet."""


class Incompatible(OSError):
    """Something on disk is of a newer version, or of another store."""


def refusal(code: int, path: str, cause: str | None = None) -> OSError:
    """The subclass follows from the code."""
    return OSError(code, cause or os.strerror(code), path)


def invalid(path: str, cause: str) -> OSError:
    return refusal(errno.EINVAL, path, cause)


def check_version(what: object, found: int, known: int) -> None:
    if found != known:
        advice = "; upgrade minimr" if found > known else ""
        raise Incompatible(
            f"{what} has format version {found} and this minimr reads version {known}{advice}"
        )


def explained(error: OSError) -> str:
    """A line for people, with no error number."""
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause
