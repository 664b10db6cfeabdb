"""The package works outside its checkout, however it was installed."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, write


@pytest.mark.install
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install(source):
    subprocess.check_call([sys.executable, "-m", "venv", "env"])
    target = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.check_call(["env/bin/pip", "wheel", "--quiet", "--no-deps", target])
        (target,) = Path().glob("minimr-*.whl")
    subprocess.check_call(["env/bin/pip", "install", "--quiet", target])
    for name in "cli.py", "ml.py":
        write(name, "raise SystemExit('the user has a module of this name')")
    for start in ["env/bin/minimr"], ["env/bin/python", "-m", "minimr"]:
        counts = subprocess.check_output([*start, "wordcount", write("in", "b a b")], text=True)
        assert counts == "a\t1\nb\t2\n"
