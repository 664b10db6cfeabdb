"""The examples in the manual run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, write

_BLOCK = re.compile(r"```python\n(.*?)```|```sh\n(minimr .*?)```", re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if _BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_of(page, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MINIMR_HOME", str(Path("home").absolute()))
    write("books/one.txt", "a rose is a rose\n")
    maker = [sys.executable, ROOT / "examples" / "make_customers.py", "2000"]
    write("customers.csv", subprocess.check_output(maker))
    for python, shell in _BLOCK.findall(page.read_text()):
        subprocess.check_call([sys.executable, "-c", python] if python else ["sh", "-ec", shell])
