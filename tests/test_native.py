"""Each kernel gives what plain Python does, and its machine code is kept safely."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import KERNEL_MODES, dataset, inline, kernels_as, write

from minimr import native
from minimr.cli.words import COUNT
from minimr.extend import split_words
from minimr.inputs.cutting import split_lines
from minimr.shuffle import numbering, ordering, partition, radix

in_every_mode = pytest.mark.parametrize("mode", KERNEL_MODES)
SPACES = [chr(point) for point in range(sys.maxunicode) if chr(point).isspace()]
NEARLY_SPACES = "\x00\x1b!\x84\x86\xa1\xe0\u0485\u167f\u180e\u200b\u2060\u3001\u4000\U00012000"


@in_every_mode
@given(st.lists(st.none() | st.text([*SPACES, *NEARLY_SPACES]) | st.text()), st.integers(0, 2))
@example(["a", "b c", "", "d"], 0)
def test_words_are_those_of_str_split(mode, rows, skipped):
    with kernels_as(mode):
        words = split_words(pa.array(rows, pa.string())[skipped:])
    assert words.to_pylist() == [word for row in rows[skipped:] for word in (row or "").split()]


@in_every_mode
@given(st.lists(st.text("a é\r\0"), min_size=1))
def test_lines_lose_only_their_ends(mode, lines):
    with kernels_as(mode):
        assert split_lines("".join(f"{line}\n" for line in lines).encode()).to_pylist() == lines


# These differ only in their size, or in one byte about the ends of a head or a word.
_KEYS = st.builds(
    lambda size, at, byte: (b"\0" * at + byte).ljust(size, b"\0"),
    st.sampled_from([0, 7, 8, 9, 15, 16, 17, 23, 24, 40]),
    st.sampled_from([0, 7, 8, 14, 15, 16, 22, 23, 39]),
    st.sampled_from([b"", b"\0", b"\1", b"\x80"]),
)


@in_every_mode
@given(st.lists(_KEYS, max_size=60), st.integers(0, 2))
@example([b"%d" % (n * n % 701) * (n % 9) for n in range(900)], 1)
def test_keys_are_numbered_as_a_dict_would_number_them(mode, keys, skipped):
    with kernels_as(mode):
        codes, first_rows = numbering.number(pa.array(keys, pa.large_binary())[skipped:])
    keys, numbers = keys[skipped:], {}
    assert codes.tolist() == [numbers.setdefault(key, len(numbers)) for key in keys]
    assert first_rows.tolist() == list(map(keys.index, numbers))


@given(st.lists(_KEYS, min_size=2, max_size=20))
def test_a_keys_hash_is_the_same_in_every_mode(keys):
    found = set()
    for mode in KERNEL_MODES:
        with kernels_as(mode):
            found.add(partition.stable_hash(pa.array(keys, pa.large_binary())[1:]).tobytes())
    assert len(found) == 1


@in_every_mode
@pytest.mark.parametrize("bits", [1, 11, 12, 54])
def test_words_are_sorted(mode, bits):
    draw = np.random.default_rng(bits)
    words = draw.integers(0, 1 << bits, 1000, np.uint64) << 10 | np.arange(1000, dtype=np.uint64)
    with kernels_as(mode):
        assert radix.sort_words(words.copy(), 10).tolist() == sorted(words.tolist())


def test_many_keys_are_sorted(kernels):
    draw = np.random.default_rng(0)
    keys = list({draw.integers(0, 3, n % 30, np.uint8).tobytes(): 0 for n in range(5000)})
    order = ordering.sort_order(pa.array(keys, pa.large_binary()))
    assert [keys[row] for row in order] == sorted(keys)


def test_no_byte_shows_whether_a_kernel_was_used():
    """Which task finds a kernel loaded depends on timing, and sizes decide splits and spills."""
    draw, found = np.random.default_rng(0), []
    write("text", "".join(f" w{a}é {'x' * (b % 40)}\n\n" for a, b in draw.zipf(1.3, (9000, 2))))
    rows = (f"{a / 8}, {'' if b < 2 else b},v{b % 5},{a % 3}\n" for a, b in draw.zipf(2, (900, 2)))
    write("table", "a,b,c,y\n" + "".join(rows))
    for mode in "unused", "compiled":
        with kernels_as(mode), dataset("table", "y", block_size=5000) as data:
            counted = inline(COUNT, "text", memory="300KB", block_size=50_000)
            parts = *counted.parts, *data.cache().table.surveyed().cache.parts
            found.append((counted.stats.shuffled_bytes, [Path(p).read_bytes() for p in parts]))
    assert found[0] == found[1]


def test_a_kernel_waits_until_it_would_have_paid():
    kernel = native.Kernel(radix._distribute.function)
    assert [kernel.pays(20_000_000) for _ in range(3)] == [False, True, True]


def test_a_kernel_that_cannot_be_compiled_never_pays(caplog):
    assert not native.Kernel(lambda: len(os.getcwd())).pays(10**9)
    assert "could not compile" in caplog.text


_SCRIPT = """
import sys, numpy
from minimr import native

@native.Kernel
def first(numbers: native.Int64s, more: int) -> int:
    return numbers[0] + more

print(first(numpy.array([40]), 2), "numba" in sys.modules)
"""


@pytest.mark.slow
def test_code_is_kept_until_it_is_stale_or_damaged():
    def printed():
        cache = {"XDG_CACHE_HOME": os.path.abspath("cache")}
        return subprocess.check_output([sys.executable, "k.py"], text=True, env=os.environ | cache)

    write("k.py", _SCRIPT)
    assert [printed(), printed()] == ["42 True\n", "42 False\n"]
    write("k.py", _SCRIPT.replace("+", "-"))
    assert printed() == "38 True\n"
    (kept,) = Path("__pycache__").iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])
    assert printed() == "38 True\n"
    kept.unlink()
    kept.parent.rmdir()
    write("__pycache__", "as good as a folder that cannot be written")
    assert [printed(), printed()] == ["38 True\n", "38 False\n"]
