import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
def test_damaged_input_is_read_or_refused():
    done = subprocess.run([sys.executable, ROOT / "tests/fuzz.py", "300"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.count(b"300 cases") == 6
