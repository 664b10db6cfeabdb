"""A client's way to one store's namespace and datanodes."""

from collections.abc import Callable
from typing import NamedTuple

from blockstore.blocks import Blocks
from blockstore.names import Names
from blockstore.records import Node


class Link(NamedTuple):
    """`host` and `rack` say where the client is."""

    names: Names
    reach: Callable[[Node], Blocks]
    host: str
    rack: str | None = None
