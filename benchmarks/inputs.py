"""The benchmarks' inputs. Each function writes one file, at a scale where 1 is the full size."""

import subprocess
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv

_TEST_SHARE = 0.1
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


def table(path, scale, seed=0, columns=500):
    """250,000 rows of 500 numbers and a class (1.2 GB). Every seed has the same distribution."""
    weights = np.random.default_rng(0).normal(size=columns) / np.arange(1, columns + 1) ** 0.5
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


def _write_csv(path, columns):
    pa.csv.write_csv(
        pa.table(columns), path, pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
    )


def nominal(path, scale, seed=0):
    """300,000 rows of 20 columns of text, with 2 to 59 values each, and 5 classes."""
    rng, rows = np.random.default_rng(seed), int(300_000 * scale)
    y, words = rng.integers(0, 5, rows), pa.array([f"value{n}" for n in range(60)])
    codes = ((y * (rng.random(rows) < 0.2) + rng.zipf(1.5, rows)) % n for n in range(2, 60, 3))
    _write_csv(path, {f"c{n}": words.take(c) for n, c in enumerate(codes)} | {"label": y})


def classes(path, scale, seed=0):
    """300,000 rows of 20 numbers, in 1,000 classes; fewer if they would have under 30 rows."""
    centres, rng = np.random.default_rng(0).normal(size=(1000, 20)), np.random.default_rng(seed)
    rows = int(300_000 * scale)
    y = rng.permutation(rows) % min(1000, int(rows / _TEST_SHARE**seed) // 30)
    x = (centres[y] + rng.normal(size=(rows, 20))).round(4)
    _write_csv(path, {f"x{n}": column for n, column in enumerate(x.T)} | {"label": y})


def sparse(path, scale, seed=0):
    """LIBSVM: 50,000 rows of about 40 numbers among 20,000 columns, and 2 classes."""
    rng = np.random.default_rng(seed)
    with path.open("w") as file:
        for y in rng.integers(0, 2, int(50_000 * scale)).tolist():
            columns = np.unique((rng.random(40) ** (2 + y) * 20_000).astype(int) + 1).tolist()
            values = (rng.integers(1, 1000, len(columns)) / 1000).tolist()
            print(y, *map("{}:{}".format, columns, values), file=file)


def for_testing(maker):
    """Other rows of the same kind, a tenth as many."""

    def test_rows(path, scale):
        maker(path, scale * _TEST_SHARE, seed=1)

    test_rows.__name__ = f"{maker.__name__}_test"
    return test_rows
