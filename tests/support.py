"""What several test files share."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import strategies as st

import minimr
from minimr import native

ROOT = Path(__file__).parent.parent
MINIMR = str(Path(sys.executable).with_name("minimr"))

inline = functools.partial(minimr.run, runner="inline")

WORDS = minimr.Job(map=lambda path, line: ((w, 1) for w in line.split()), reduce=minimr.Sum)
RECORDS = minimr.Job(map=lambda path, record: [(minimr.task().position, record)])


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(name)


def records(inputs, **options):
    return [record for _, record in inline(RECORDS, inputs, **options)]


def emitting(pairs, **parts):
    """A job that yields the nth pair for the line n, and a file of those lines."""
    job = minimr.Job(map=lambda path, line: [pairs[int(line)]], **parts)
    return job, write("numbers", "".join(f"{n}\n" for n in range(len(pairs))))


def gather(key, values):
    yield key, list(values)


def folder_bytes(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def output_text(folder):
    return "".join(path.read_bytes().decode() for path in sorted(Path(folder).glob("part-*")))


def command(*arguments, input=None):
    return subprocess.run(
        [MINIMR, *map(str, arguments)], input=input, capture_output=True, text=True
    )


def need_lab():
    import lab

    if not lab.is_possible():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root, sshd and iproute2")


def running_lab(tmp_path_factory, hosts):
    import lab

    need_lab()
    hidden = tmp_path_factory.getbasetemp(), ROOT / "tests"
    return lab.running(tmp_path_factory.mktemp("lab"), hosts, hidden)


def first_time(name):
    """True once, across all processes."""
    try:
        os.close(os.open(name, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


# Few and awkward, so that keys collide and their encodings nearly do.
_EDGES = [
    *(0, 0.0, -0.0, False, 1, 1.0, True, -1, 9, 10, 2.5, -2.5, 5e-324),
    *(2**53, 2**53 + 1, 2.0**53, -(2**53) - 1, 2**63, 2**70, 2.0**70, 2**70 + 1, -(2**70) - 1),
    *(10**400, -(10**400), -(10**401), float("inf"), -float("inf"), float("nan"), -float("nan")),
    *(None, "", "a", "a\0", "a\1", "\0", "é", "\ud800", "\uffff", "😀", "x" * 70),
    *(b"", b"a", b"\0", b"\1\1", b"\xff"),
]
_scalars = st.sampled_from(_EDGES) | st.one_of(
    st.integers(), st.floats(), st.text(max_size=10), st.binary(max_size=10)
)
any_key = st.recursive(_scalars, lambda key: st.lists(key, max_size=3).map(tuple), max_leaves=4)
any_value = st.recursive(
    _scalars,
    lambda value: st.one_of(
        st.lists(value, max_size=3),
        st.lists(value, max_size=3).map(tuple),
        st.dictionaries(st.text(max_size=2), value, max_size=2),
    ),
    max_leaves=4,
)


def rank(key):
    """The documented order and equality of keys, written without the engine's encoding."""
    if isinstance(key, tuple):
        return 5, tuple(map(rank, key))
    if key != key:
        return 3, 0
    return {str: 0, type(None): 1, bytes: 4}.get(type(key), 2), key or type(key)()


def dataset(source, label=None, **options):
    from minimr import ml

    return ml.DataSet(source, label, runner="inline", **options)


def rows_of(data, **options):
    """The features and class of each row, in order, with None for a missing cell."""
    job = minimr.Job(map_batch=lambda path, rows: [(rows.y, list(rows.x.tolist()))])
    schema = options.get("schema") or data.cache().schema
    return [
        [
            *(
                None if cell != cell else column.values[int(cell)] if column.values else cell
                for column, cell in zip(schema.features, x, strict=True)
            ),
            schema.classes[y],
        ]
        for y, x in data.run(job, **options)
    ]


def blobs(rows=600, classes=3, columns=4, seed=0):
    """Features and labels that can be learned, but not perfectly."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, classes, rows)
    centres = np.random.default_rng(0).normal(size=(classes, columns))
    return centres[y] + rng.normal(size=(rows, columns)), y


def write_table(name, x, y):
    header = ",".join([*(f"x{n}" for n in range(len(x[0]))), "y"])
    lines = (",".join(map(str, [*row, label])) for row, label in zip(x, y, strict=True))
    return write(name, "\n".join([header, *lines, ""]))


def put(store, path, content, **options):
    with store.create(path, **options) as file:
        file.write(content)


def contents(store, path="/"):
    """Each file's bytes, and None for each folder."""
    found = (entry for entry in store.walk(path) if entry.path != "/")
    return {e.path: None if e.is_folder else store.open(e.path).read() for e in found}


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 0x10
    Path(path).write_bytes(data)


KERNEL_MODES = ["unused", "compiled", "interpreted"]


@contextlib.contextmanager
def kernels_as(mode):
    """In this process. Interpreted, a kernel raises if it reads or writes out of bounds."""
    with pytest.MonkeyPatch.context() as patch, np.errstate(over="ignore"):
        patch.setattr(native.Kernel, "pays", lambda self, saved_ns: mode != "unused")
        if mode == "interpreted":
            patch.setattr(native.Kernel, "__call__", lambda self, *given: self.function(*given))
        yield
