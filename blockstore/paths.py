"""Paths in a store, and the URLs that name a store and a path together."""

import errno
import re

from blockstore.errors import invalid, refusal

SCHEME = "bs://"
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 4096
STORE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


def names_in(path: str) -> list[str]:
    """A path has one spelling: any that could mean another place is refused."""
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        raise invalid(ascii(path), "a path must be valid Unicode") from None
    if size > MAX_PATH_BYTES:
        raise too_long(f"{path[:60]}...")
    if path.lstrip("/").startswith("bs:/"):
        raise invalid(path, "expected /PATH within a store; a URL is bs:///PATH or bs://NAME/PATH")
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or "\0" in path:
        raise invalid(repr(path), "a path may hold neither .. nor a NUL")
    if any(len(name.encode()) > MAX_NAME_BYTES for name in names):
        raise too_long(f"{path[:60]}...")
    return names


def too_long(path: str) -> OSError:
    limits = f"a name may have {MAX_NAME_BYTES} bytes, and a path {MAX_PATH_BYTES:,}"
    return refusal(errno.ENAMETOOLONG, path, limits)


def normal(path: str) -> str:
    return "/" + "/".join(names_in(path))


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def split_url(url: str) -> tuple[str, str]:
    """The store's name, which is empty for the embedded one, and the path."""
    store, _, path = url.removeprefix(SCHEME).partition("/")
    return store, normal(path)
