"""Where one user's lasting state is kept."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The state folder, made on first use and private to its owner."""
    folder = Path(os.environ.get("MINIMR_HOME") or platformdirs.user_data_dir("minimr"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
