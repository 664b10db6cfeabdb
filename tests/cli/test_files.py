import json
from pathlib import Path

import pytest
from support import command, contents, flip, put, write


def fs(line, **options):
    done = command("fs", *line.split(), **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_verbs(store):
    for name in "tree/a.txt", "tree/sub/b[1].txt", "tree/_SUCCESS":
        write(name, f"{name}\n")
    fs("put tree bs:///d --block-size 4 --compress")
    fs("put - /d/c.txt", input="piped\n")
    assert fs("cat /d/*.txt /d/sub/b[1].txt") == "tree/a.txt\npiped\ntree/sub/b[1].txt\n"
    fs("mkdir -p /x/y")
    fs("cp /d/sub /d/a.txt /x/y")
    fs("mv /x/y/a.txt /x/z/")
    assert fs("ls -R -C /x").split() == [
        f"bs:///x/{name}" for name in ("y", "y/sub", "y/sub/b[1].txt", "z", "z/a.txt")
    ]
    assert fs("du -s /x").split() == ["29", "29", "bs:///x"]
    assert (
        json.loads(fs("stat /d/a.txt --json"))["blocks"]
        == [[str(Path("home/store").absolute())]] * 3
    )
    fs("get /d back")
    assert Path("back/sub/b[1].txt").read_text() == "tree/sub/b[1].txt\n"
    assert fs("getmerge /d -") == "tree/a.txt\npiped\n"
    fs("rm -r -f /d /x /absent")
    assert (contents(store), json.loads(fs("df --json"))["used"]) == ({}, 0)


@pytest.mark.parametrize(
    "line, message",
    [
        ("put mine /d/f", "-f replaces it"),
        ("get /d/f mine", "-f replaces it"),
        ("put mine absent /d", "absent: no such file"),
        ("put mine /../x", "neither .."),
        ("put mine /x --replication 3", "keeps one copy"),
        ("rm /d", "-r removes it"),
        ("rm -r /", "root cannot"),
        ("cp /d /d/inner", "into itself"),
        ("put mine bs:/d/typo", "a URL is"),
        ("mv /d/f /d /d/x/", "into itself"),
        ("cat /d", "it is a folder"),
        ("ls bs://d/f", "no such cluster"),
        ("mkdir /x/y", "no such file"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(store, line, message):
    put(store, "/d/f", b"stored")
    write("mine", "local")
    done = command("fs", *line.split())
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and message in done.stderr
    assert (contents(store), Path("mine").read_text()) == ({"/d": None, "/d/f": b"stored"}, "local")


def test_a_damaged_file_is_named_and_never_half_fetched(store):
    put(store, "/f", b"x" * 600_000)
    assert "Healthy" in fs("fsck")
    flip(next(Path("home/store").glob("blocks/*/*")), -1)
    checked, fetched = command("fs", "fsck"), command("fs", "get", "/f", "out/f")
    assert checked.returncode == fetched.returncode == 1
    assert "bs:///f" in checked.stdout and "fails its checksum" in fetched.stderr
    assert not list(Path("out").iterdir())


def test_globs_and_copies_touch_only_what_is_meant(store, monkeypatch):
    write("run1/x", "wrong"), write("run[1]/x", "outer")
    monkeypatch.chdir("run[1]")
    fs("put * /s/s/")
    put(store, "/s/s/s/x", b"inner")
    assert "both a source and a target" in command("fs", "cp", "-f", "/s/s", "/").stderr
    assert fs("cat /s/s/x") == "outer"
    fs("rm -r /s/**")
    assert contents(store) == {"/s": None}
