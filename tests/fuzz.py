"""Damaged input for each parser of ours, under a cap on memory and time.

It must be read or refused with one of our own errors. `make fuzz` runs many more cases than the
tests do: python tests/fuzz.py CASES [SEED]
"""

import faulthandler
import io
import os
import random
import resource
import struct
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec
import xxhash
from support import KERNEL_MODES, dataset, inline, kernels_as, records, rows_of, write

import minimr
from blockstore import rpc, wire
from blockstore.records import BlockHeader, Layout, remote
from minimr.shuffle import runfile

MEMORY_BYTES, CASE_S = 2 << 30, 20
_TRICKY = [
    *(b'"', b'""', b"'", b"\\", b"\r", b"\n", b"\r\n", b",", b"{", b"}", b"?", b"%", b":", b"\0"),
    *(b"\xff" * 8, b"\xff\xff\xff\x7f", b"\xef\xbb\xbf", b"9" * 30, b"1e999", b"-", b"\x91" * 3000),
]


def mutated(content, draw):
    data = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 5])):
        start = draw.randrange(len(data) + 1)
        piece = draw.choice([draw.randbytes(1), draw.choice(_TRICKY), data[start:][:40], b""])
        data[start : start + draw.choice([0, 1, len(piece), len(piece), 30])] = piece
    return bytes(data)


class Target:
    @remote
    def write(self, header: BlockHeader, names: dict[int, str], sent: Iterable[bytes]) -> int:
        return sum(map(len, sent))


def frames(draw):
    sender = wire.Sender(stream := io.BytesIO())
    header = BlockHeader(1, 2, Layout(), 3, "/path", 0, True)
    for message in [("write", [header, {1: "a"}]), ("value", b"data"), ("end", None)] * 2:
        sender.send(message)
    given = io.BufferedReader(io.BytesIO(mutated(stream.getvalue(), draw)))
    rpc.serve_pipes(given, io.BytesIO(), Target())


def run_files(draw):
    """Half of them have their checksums made right again, as a stranger's would."""
    if not Path("pairs").exists():
        pairs = [((n, "k"), (n / 2, f"v{n}")) for n in range(20)] + [(True, None), (b"b", None)]
        job = minimr.Job(map=lambda path, line: pairs[: 20 + 2 * int(line)])
        inline(job, write("two", "0\n1\n"), "pairs", output_format="pairs", block_size=2)
    content = Path(f"pairs/part-0000{draw.randrange(2)}").read_bytes()
    if draw.random() < 0.5:
        content = mutated(content, draw)
    else:
        (frame,) = runfile.read_index(io.BytesIO(content))
        body = mutated(content[frame.offset :][: frame.size], draw)
        checksum = xxhash.xxh3_64_intdigest(body)
        index = msgspec.msgpack.encode([(0, frame.offset, len(body), frame.rows, checksum, b"")])
        index = mutated(index, draw) if draw.random() < 0.2 else index
        trailer = struct.pack("<QQ", len(index), xxhash.xxh3_64_intdigest(index))
        content = content[: frame.offset] + body + index + trailer
    list(inline(minimr.Job(reduce=minimr.Count), write("fuzzed", content), format="pairs"))


ARFF = b"""% a comment
@relation 'a b'
@attribute x numeric
@attribute 'the kind' {a,'b c',"d,e"}
@attribute y {yes,no}
@data
1.5,a,yes
?,'b c',no
{0 2,1 "d,e",2 no}
"""
LIBSVM = b"+1 1:0.5 3:2 # a note\n-1 qid:2 2:1e3\n1 4:-1\n"


def arff(draw):
    with dataset(write("fuzzed.arff", mutated(ARFF, draw))) as data:
        assert sum(data.class_rows) > 0


def libsvm(draw):
    with dataset(write("fuzzed.svm", mutated(LIBSVM, draw)), format="libsvm") as data:
        assert sum(data.class_rows) > 0


DECIMALS = b"a,b,y\n" + b"-1.5, 12345678.1234567,p\r\n.25,-0,q\n1e3,,p\n7.,123456789,q\n" * 2


def decimals(draw):
    """The kernel stays within its arrays, and reads what Arrow does."""
    path, found = write("fuzzed", mutated(DECIMALS, draw)), set()
    for mode in KERNEL_MODES:
        try:
            with kernels_as(mode), dataset(path, "y") as data:
                found.add(repr(rows_of(data)))
        except (minimr.InputError, minimr.UsageError) as error:
            found.add(str(error))
    assert len(found) == 1, found


def record_boundaries(draw):
    """Whatever a file holds, splitting it changes neither its records nor its refusal."""
    format, content = draw.choice(
        [
            ("csv", b'a,b\r\n1,"x\n2,y"\n"3""",\xc3\xa9\n\n4,"\r"\n5,z'),
            ("text", b"\xef\xbb\xbfone\r\ntw\xc3\xa9\r\rthree\n\nfour"),
            ("jsonl", b'{"a": [1, "\\n"]}\r\n\n2\n"\xc3\xa9"'),
        ]
    )
    path, found = write("fuzzed", mutated(content, draw)), []
    for block_size in 1 << 20, draw.randint(3, 12) * (1 + os.path.getsize(path) // 100):
        try:
            found.append(repr(records(path, format=format, block_size=block_size)))
        except minimr.InputError:
            found.append("refused")
    assert found[0] == found[1], found


PARSERS = frames, run_files, arff, libsvm, decimals, record_boundaries


def main(cases, seed=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    tally = Counter()
    for parser in PARSERS:
        for case in range(cases):
            faulthandler.dump_traceback_later(CASE_S, exit=True)
            try:
                parser(random.Random(f"{seed} {case}"))
            except (minimr.InputError, minimr.UsageError):
                tally[parser.__name__] += 1
            except Exception as error:
                content = [path.read_bytes()[:400] for path in Path().glob("fuzzed*")]
                error.add_note(f"{parser.__name__}, case {case} of seed {seed}: {content}")
                raise
        for path in Path().glob("fuzzed*"):
            path.unlink()
        print(f"{parser.__name__}: {cases} cases, {tally[parser.__name__]} raised our own error")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(MINIMR_HOME=f"{folder}/home", XDG_CACHE_HOME=f"{folder}/cache")
        main(*map(int, sys.argv[1:]))
