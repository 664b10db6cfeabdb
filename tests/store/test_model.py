"""The embedded store against a dict."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support import contents, noise, put

from blockstore.blockfile import CHUNK_BYTES
from blockstore.connecting import open_embedded

paths = st.lists(st.sampled_from(["a", "b", "é %_'"]), min_size=1, max_size=3).map(
    lambda names: "/" + "/".join(names)
)
shapes = st.sampled_from(
    [
        (0, 5),
        (1, 1),
        (10, 5),
        (11, 5),
        (2 * CHUNK_BYTES + 9, CHUNK_BYTES + 1),
        (CHUNK_BYTES, 1 << 26),
    ]
)


def above(path):
    return [path[:at] for at, character in enumerate(path) if character == "/" and at]


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir=".")
        self.store, self.model = open_embedded(Path(self.folder.name)), {}

    def teardown(self):
        self.folder.cleanup()

    def attempt(self, should_work, action):
        if should_work:
            action()
        else:
            with pytest.raises(OSError):
                action()
        return should_work

    def is_free(self, path, overwrite=False):
        is_within_file = any(self.model.get(folder) is not None for folder in above(path))
        is_file = self.model.get(path) is not None
        return not is_within_file and (path not in self.model or (overwrite and is_file))

    def within(self, path):
        return [other for other in self.model if other == path or other.startswith(f"{path}/")]

    @rule(path=paths, shape=shapes, overwrite=st.booleans(), compress=st.booleans())
    def write(self, path, shape, overwrite, compress):
        size, block_size = shape
        data = noise(size // 2, len(self.model)).ljust(size)
        options = {"overwrite": overwrite, "block_size": block_size, "compress": compress}
        if self.attempt(
            self.is_free(path, overwrite), lambda: put(self.store, path, data, **options)
        ):
            self.model |= dict.fromkeys(above(path)) | {path: data}

    @rule(path=paths)
    def give_up_writing(self, path):
        with (
            pytest.raises((KeyError, OSError)),
            self.store.create(path, overwrite=True, block_size=2) as file,
        ):
            file.write(b"partial")
            raise KeyError

    @rule(path=paths)
    def make_folder(self, path):
        works = self.is_free(path) or self.model.get(path, b"") is None
        if self.attempt(works, lambda: self.store.make_folder(path)):
            self.model |= dict.fromkeys([*above(path), path])

    @rule(old=paths, new=paths, overwrite=st.booleans())
    def rename(self, old, new, overwrite):
        is_free = self.is_free(new, overwrite and self.model.get(old) is not None)
        works = old in self.model and (old == new or (is_free and old not in above(new)))
        if self.attempt(works, lambda: self.store.rename(old, new, overwrite=overwrite)):
            moved = {new + path[len(old) :]: self.model.pop(path) for path in self.within(old)}
            self.model |= dict.fromkeys(above(new)) | moved

    @rule(path=paths, recursive=st.booleans())
    def delete(self, path, recursive):
        doomed = self.within(path)
        works = bool(doomed) and (recursive or len(doomed) == 1)
        if self.attempt(works, lambda: self.store.delete(path, recursive=recursive)):
            self.model = {other: data for other, data in self.model.items() if other not in doomed}

    @rule(ranges=st.lists(st.tuples(st.floats(0, 1.1), st.integers(0, 400_000)), max_size=4))
    def seek_and_read(self, ranges):
        for path, data in self.model.items():
            if data is not None:
                with self.store.open(path) as file:
                    for where, size in ranges:
                        start = file.seek(int(where * len(data)))
                        assert file.read(size) == data[start : start + size]

    @rule()
    def reopen(self):
        self.store = open_embedded(Path(self.folder.name))

    @invariant()
    def they_agree_and_no_block_is_left_over(self):
        assert contents(self.store) == self.model
        status = self.store.status()
        assert status.nodes[0].blocks == status.blocks
        assert self.store.usage().size == sum(map(len, filter(None, self.model.values())))


TestAgainstADict = Machine.TestCase
TestAgainstADict.settings = settings(max_examples=25, stateful_step_count=25)
