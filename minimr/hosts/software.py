"""What a host needs of the driver's software: minimr's own code, and the same libraries."""

import functools
import importlib.metadata
import importlib.util
import io
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import xxhash

from minimr.errors import HostError, UsageError

# minimr's dependencies, less those that only the driver uses.
NEEDED = (
    *("cloudpickle", "fsspec", "lz4", "msgspec", "numba", "numpy", "platformdirs", "psutil"),
    *("llvmlite", "pyarrow", "python-dateutil", "scikit-learn", "scipy", "xxhash"),
)
OPTIONAL = ("python-weka-wrapper3",)
_OWN_PACKAGES = "blockstore", "minimr", "minimr.cli", "minimr.ml"


class Code(NamedTuple):
    digest: str
    files: dict[str, Path]

    def archive(self) -> IO[bytes]:
        _pack(self.files.items(), archive := io.BytesIO())
        return archive


@functools.cache
def own_code() -> Code:
    files = {}
    for package in _OWN_PACKAGES:  # in an editable install, each lies elsewhere
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        for path in (folder := Path(spec.origin).parent).rglob("*.py"):
            files[f"{package.replace('.', '/')}/{path.relative_to(folder)}"] = path
    digest = xxhash.xxh3_64()
    for name, path in sorted(files.items()):
        digest.update(f"\0{name}\0".encode() + path.read_bytes())
    return Code(digest.hexdigest(), files)


@functools.cache
def version_here(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def check_installed(packages: Iterable[str]) -> None:
    for name in packages:
        if version_here(name) is None:
            raise UsageError(f"the hosts file lists the package {name}; install it here first")


def mismatches(theirs: Mapping[str, str | None]) -> str:
    """Nothing if all is well."""
    wrong = [
        f"{name} {version} and not {version_here(name)}" if version else f"no {name}"
        for name, version in theirs.items()
        if version != version_here(name)
    ]
    return ", ".join(wrong[:3]) + f" and {len(wrong) - 3} more" * (len(wrong) > 3)


def pack_libraries(packages: Iterable[str], machine: str, system: Any, folder: Path) -> Path:
    """The packages and all that they need, for that kind of host, as a zip file in `folder`.

    What is installed here is copied if it suits the host. The rest is fetched for it, by pip.
    """
    from packaging import tags

    platforms = list(_platforms(machine, *system))
    suitable = {*tags.cpython_tags(platforms=platforms), *tags.compatible_tags(platforms=platforms)}
    files: dict[str, Path] = {}
    foreign = []
    for found in _with_dependencies(packages):
        lines = (found.read_text("WHEEL") or "").splitlines()
        built_for = {
            t for n in lines if n.startswith("Tag:") for t in tags.parse_tag(n[4:].strip())
        }
        if suitable.isdisjoint(built_for) or not found.files:
            foreign.append(f"{found.name}=={found.version}")
        else:
            own = (file for file in found.files if file.parts[0] != ".." and file.suffix != ".pyc")
            files |= {str(file): Path(file.locate()) for file in own}
    if foreign:
        _fetch(foreign, platforms, fetched := folder / "fetched")
        files |= {str(p.relative_to(fetched)): p for p in fetched.rglob("*") if p.is_file()}
    with (path := folder / "libraries.zip").open("wb") as archive:
        _pack(files.items(), archive)
    return path


def _platforms(machine: str, system: str, version: str) -> Iterator[str]:
    if system == "macos":
        from packaging import tags

        major, minor = map(int, version.split(".")[:2])
        yield from tags.mac_platforms((major, minor), machine)
    elif system == "glibc":
        newest = int(version.split(".")[1])
        yield from (f"manylinux_2_{minor}_{machine}" for minor in range(newest, 4, -1))
        yield from (f"manylinux{year}_{machine}" for year in ("2014", "2010", "1"))
    else:
        yield from (f"musllinux_1_{minor}_{machine}" for minor in (2, 1))


def _with_dependencies(packages: Iterable[str]) -> Iterator[importlib.metadata.Distribution]:
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    waiting, seen = list(map(Requirement, packages)), set()
    while waiting:
        wanted = waiting.pop()
        key = canonicalize_name(wanted.name), frozenset(wanted.extras)
        if key not in seen and version_here(wanted.name):
            seen.add(key)
            yield (found := importlib.metadata.distribution(wanted.name))
            for need in map(Requirement, found.requires or ()):
                extras = ({"extra": extra} for extra in ("", *wanted.extras))
                if not need.marker or any(map(need.marker.evaluate, extras)):
                    waiting.append(need)


def _fetch(pins: list[str], platforms: list[str], folder: Path) -> None:
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", f"--target={folder}"]
    options += [f"--platform={platform}" for platform in platforms]
    command = [sys.executable, "-m", "pip", "install", *options, *pins]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        said = done.stderr.strip().rpartition("\n")[2]
        raise HostError(f"pip could not fetch the libraries for {platforms[0]}: {said}")


def _pack(files: Iterable[tuple[str, Path]], archive: IO[bytes]) -> None:
    options: dict[str, Any] = {"compresslevel": 1, "strict_timestamps": False}
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, **options) as packed:
        for name, path in files:
            packed.write(path, name)
