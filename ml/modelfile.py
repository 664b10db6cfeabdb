"""A model's file: a zip of `model.json`, and of any parts that only code can read."""

import hashlib
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from minimr import InputError, extend
from minimr.ml.schema import Schema

VERSION = 1
_MANIFEST, _SIGNATURE = "model.json", "signature"
_MAX_MANIFEST_BYTES = 1 << 30


class _Versioned(msgspec.Struct):
    minimr_model: int


class Manifest(_Versioned):
    kind: str
    learner: str
    schema: Schema
    classes: list[Any]  # as they were given: numbers, booleans or text
    state: Any
    parts: int = 0


def write(output: extend.OutputFile, manifest: Manifest, parts: Sequence[bytes]) -> None:
    text = msgspec.json.encode(manifest)
    entries = {_MANIFEST: text} | {f"parts/{number}": part for number, part in enumerate(parts)}
    if parts:
        entries[_SIGNATURE] = extend.sign(extend.user_key(), _digests(text, parts))
    with output.open() as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in entries.items():  # a bare ZipInfo has no time, so bytes repeat
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)


def inspect(path: str | os.PathLike[str]) -> Manifest:
    """What a model file says of itself. This runs none of its code."""
    with _opened(path) as archive:
        return _manifest(archive)[0]


def read(path: str | os.PathLike[str], trust: bool) -> tuple[Manifest, list[bytes]]:
    with _opened(path) as archive:
        manifest, text = _manifest(archive)
        parts = [archive.read(f"parts/{number}") for number in range(manifest.parts)]
        signature = archive.read(_SIGNATURE) if _SIGNATURE in archive.namelist() else b""
    if parts and not (
        trust or extend.is_signed(extend.user_key(), _digests(text, parts), signature)
    ):
        raise InputError(
            f"{path} holds pickles or Java objects, which can run code, and your key did not sign "
            "it. If you trust whoever made it, pass --trust (trust=True)"
        )
    return manifest, parts


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    location = os.path.expanduser(path)
    with extend.reading(location), extend.open_location(location) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except (zipfile.BadZipFile, KeyError, msgspec.DecodeError) as error:
            raise ValueError(f"it is not a minimr model, or it is damaged ({error})") from None


def _manifest(archive: zipfile.ZipFile) -> tuple[Manifest, bytes]:
    if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
        raise ValueError("its model.json is over the limit of 1 GB")
    text = archive.read(_MANIFEST)
    if (version := msgspec.json.decode(text, type=_Versioned).minimr_model) != VERSION:
        raise ValueError(
            f"it has version {version} of the model format and this minimr reads version "
            f"{VERSION}; upgrade minimr"
        )
    return msgspec.json.decode(text, type=Manifest), text


def _digests(manifest: bytes, parts: Sequence[bytes]) -> bytes:
    return b"model" + b"".join(hashlib.sha256(part).digest() for part in (manifest, *parts))
