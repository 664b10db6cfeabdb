"""The benchmarks' inputs. Each function writes one file, at a scale where 1 is the full size."""

import subprocess
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv

_UNPACK_TEXT = """
apt-get download -qq dict-gcide linux-source-6.1 2>/dev/null
for package in *.deb; do dpkg-deb -x "$package" .; done
zcat usr/share/dictd/gcide.dict.dz
tar -xOf usr/src/linux-source-6.1.tar.xz --wildcards \
    '*/Documentation/*.rst' '*/fs/*.c' '*/net/*.c' '*/kernel/*.c'
"""


def text(path, scale):
    """258 MB of real prose and code: Debian's dict-gcide and linux-source-6.1."""
    with tempfile.TemporaryDirectory() as folder:
        unpacked = subprocess.run(["bash", "-ec", _UNPACK_TEXT], cwd=folder, stdout=subprocess.PIPE)
    if unpacked.returncode:
        raise SystemExit("The text comes from Debian 12's packages; run apt-get update first.")
    end = unpacked.stdout.rindex(b"\n", 0, int(len(unpacked.stdout) * min(scale, 1)))
    path.write_text(unpacked.stdout[: end + 1].decode(errors="ignore"), encoding="utf-8")


def tiny(path, scale):
    """100 lines."""
    words = np.random.default_rng(0).zipf(1.5, (100, 10))
    path.write_text("".join(" ".join(f"w{word}" for word in line) + "\n" for line in words))


def log(path, scale):
    """5 million lines of user, time, page and bytes, from a million users."""
    rng, rows = np.random.default_rng(0), int(5_000_000 * scale)
    users = rng.integers(0, rows // 5, rows)
    times = rng.integers(1_600_000_000, 1_600_020_000, rows)
    pages, sizes = rng.zipf(1.3, rows) % 50_000, rng.integers(100, 100_000, rows)
    with path.open("w") as file:
        for visit in zip(*(c.tolist() for c in (users, times, pages, sizes)), strict=True):
            file.write("user{}\t{}\t/page/{}\t{}\n".format(*visit))


def records(path, scale):
    """2 GB of random 100-byte lines, which no combiner can shrink."""
    rng, left = np.random.default_rng(0), int(2 * 2**30 * scale) // 100
    with path.open("wb") as file:
        while rows := min(left, 1_000_000):
            lines = rng.integers(ord("0"), ord("z"), (rows, 100), np.uint8)
            lines[:, -1] = ord("\n")
            file.write(lines.data)
            left -= rows


def table(path, scale, seed=0):
    """250,000 rows of 500 numbers and a class (1.2 GB). Every seed has the same distribution."""
    weights = np.random.default_rng(0).normal(size=500) / np.arange(1, 501) ** 0.5
    weights /= np.linalg.norm(weights)
    rng, rows = np.random.default_rng([1, seed]), int(250_000 * scale)
    with path.open("wb") as file:
        for start in range(0, rows, 25_000):
            x = rng.normal(size=(min(25_000, rows - start), len(weights))).round(6)
            y = np.where(x @ weights + rng.normal(size=len(x)) / 2 > 0, 1, -1)
            chunk = pa.table({f"x{n}": column for n, column in enumerate(x.T)} | {"class": y})
            options = pa.csv.WriteOptions(include_header=start == 0, quoting_header="none")
            pa.csv.write_csv(chunk, file, options)


def test_table(path, scale):
    table(path, scale, seed=1)


def noise(path, scale):
    """1 GB of random bytes."""
    path.write_bytes(np.random.default_rng(0).bytes(int(2**30 * scale)))
