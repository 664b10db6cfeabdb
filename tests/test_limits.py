"""Each limit that the manual states is refused by name.

Those that would take gigabytes to reach are lowered first. test_text.py has the line's,
and test_ledger.py a peer's statistics.
"""

import gzip
import io
import struct
import zipfile

import pytest
from support import WORDS, command, dataset, inline, write

import blockstore
import minimr
from blockstore import rpc, wire
from blockstore.hosts import read_hosts
from minimr import ml
from minimr.ml import gossip


def nested(depth):
    return (nested(depth - 1),) if depth else 1


def test_the_depth_of_a_key():
    def keyed(depth):
        return inline(minimr.Job(map=lambda *_: [(nested(depth), 1)]), write("in", "a"))

    assert dict(keyed(32)) == {nested(32): 1}
    with pytest.raises(minimr.JobError, match="32 deep"):
        keyed(33)


def test_the_counters_of_a_task():
    job = minimr.Job(map=lambda path, line: minimr.task().count(line))
    names = [f"{n}\n" for n in range(10_001)]
    assert len(inline(job, write("in", "".join(names[1:]))).counters) == 10_000
    with pytest.raises(minimr.UsageError, match="10,000 counters"):
        inline(job, write("in", "".join(names)))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"block_size": 1}, "over 200,000 tasks"),
        ({"reducers": 10_001}, "from 1 to 10,000"),
        ({"workers": 1_025}, "from 1 to 1,024"),
    ],
)
def test_the_number_of_tasks_and_workers(options, message):
    with pytest.raises(minimr.UsageError, match=message):
        minimr.run(WORDS, write("in", "a\n" * 100_001), **options)


@pytest.mark.slow
def test_a_csv_row():
    write("in.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 9**5 + b'3,"' + b"x" * (130 << 20), 1))
    with pytest.raises(minimr.InputError, match=r"(?s)limit of 128 MB.*line 59051"):
        inline(minimr.Job(), "in.gz", format="csv")


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("in.csv", lambda: " " * (17 << 20) + "\na,y\n1,p\n", "first 16 MB"),
        ("in.csv", lambda: "a,y\n" + "".join(f"1,c{n}\n" for n in range(5_001)), "5,000 classes"),
        ("in.csv", lambda: "a,y\n1,p\n-1e151,q\n", r"limit is 1e\+150"),
        ("in.svm", lambda: "p 1:1\nq 2:1e151\n", r"(?s)'2' holds 1e\+151.*line 2"),
        ("in.svm", lambda: "p " + " ".join(f"{n}:1" for n in range(100_000)), "100,000 columns"),
        pytest.param(
            "in.arff", lambda: "@relation r\n%" + "x" * (65 << 20), "64 MB", marks=pytest.mark.slow
        ),
    ],
)
def test_a_table(name, content, message):
    with pytest.raises(minimr.InputError, match=message):
        dataset(write(name, content()), "y" if name == "in.csv" else None).schema  # noqa: B018


@pytest.mark.parametrize("values, kind", [(10_000, "nominal"), (10_001, "ignored")])
def test_the_values_of_a_column(values, kind):
    write("in", "a,y\n" + "".join(f"v{n},{'pq'[n % 2]}\n" for n in range(values)))
    column = dataset("in", "y", nominal="a", header=True, block_size=30_000).schema.columns[0]
    assert column.kind == kind and ("10,000 values" in column.note) == (kind == "ignored")


def test_a_models_description(monkeypatch):
    monkeypatch.setattr("minimr.ml.modelfile._MAX_MANIFEST_BYTES", 100)
    with zipfile.ZipFile("model", "w") as archive:
        archive.writestr("model.json", " " * 101)
    with pytest.raises(minimr.InputError, match="over the limit of 1 GB"):
        ml.load("model")


def test_the_code_of_a_job(monkeypatch):
    monkeypatch.setattr("minimr.bundles.MAX_CODE_BYTES", 100)
    write("heavy/__init__.py", "")
    write("heavy/data.py", "#" * 101)
    monkeypatch.syspath_prepend(".")
    __import__("heavy")
    with pytest.raises(minimr.UsageError, match="package heavy, the job's code is over 256 MB"):
        minimr.bundles.of_code(["heavy"])


@pytest.mark.parametrize(
    "path, options, message",
    [
        ("/" + "n" * 256, [], "255 bytes"),
        ("/n" * 2_049, [], "4,096"),
        ("/f", ["--block-size", "1025MB"], "1 byte to 1 GB"),
    ],
    ids=["name", "path", "block"],
)
def test_a_stored_file(store, path, options, message):
    done = command("fs", "put", write("in", "a"), f"bs://{path}", *options)
    assert done.returncode and message in done.stderr


def test_the_blocks_of_a_file(store, monkeypatch):
    monkeypatch.setattr("blockstore.uploads.MAX_BLOCKS", 3)
    with pytest.raises(OSError, match="3 blocks"), store.create("/f", block_size=1) as file:
        file.write(b"four")
    assert not blockstore.connect().find("/f")


@pytest.mark.parametrize(
    "head, hosts, message", [("replication = 33", 1, "<= 32"), ("", 1_025, "<= 1024")]
)
def test_a_hosts_file(head, hosts, message):
    tables = "".join(f'[[hosts]]\nssh = "host{n}"\n' for n in range(hosts))
    with pytest.raises(OSError, match=message):
        read_hosts(write("hosts.toml", f'name = "big"\n{head}\n{tables}'))


def test_a_message_between_nodes():
    header = io.BytesIO(struct.pack(wire._LENGTH.format, (128 << 20) + 1))
    with pytest.raises(ConnectionError, match="over the limit"):
        wire.read_frame(header, rpc.MAX_MESSAGE_BYTES)


@pytest.mark.parametrize(
    "option, message",
    [
        ("--agents=10000001", "to 10,000,000"),
        ("--cache=201", "to 200"),
        ("--cycles=100001", "to 100,000"),
        ("--runs=10001", "to 10,000"),
    ],
)
def test_a_simulation(option, message):
    done = command("gossip", "simulate", option)
    assert done.returncode == 2 and message in done.stderr


def test_a_table_to_mine(monkeypatch):
    monkeypatch.setattr("minimr.ml.gossip.mining.MAX_CELLS", 3)
    with pytest.raises(minimr.UsageError, match="over the limit of 3"):
        gossip.GossipBayes().train(dataset(write("in", "a,y\n1,p\n2,q\n3,p\n4,q\n"), "y"))
