"""What the client, the namenode and the datanodes say to each other. None of it is a pickle."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

DEFAULT_BLOCK_BYTES = 64 << 20
MAX_BLOCK_BYTES = 1 << 30
MAX_BLOCKS = 500_000  # of one file
MAX_REPLICATION = 32
THIS_HOST = "localhost"

Address = tuple[str, int]
Method = TypeVar("Method", bound=Callable[..., Any])


def remote(method: Method) -> Method:
    """Only a method with this mark can be called from outside."""
    vars(method)["is_remote"] = True
    return method


class Layout(Struct, frozen=True):
    """How a file is kept."""

    block_size: int = DEFAULT_BLOCK_BYTES
    replication: int = 0  # when writing, 0 is the store's default
    compressed: bool = False


class Entry(Struct, frozen=True):
    path: str
    size: int
    modified: float
    layout: Layout | None  # None for a folder

    @property
    def is_folder(self) -> bool:
        return self.layout is None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Node(Struct, frozen=True):
    id: str
    name: str
    host: str
    rack: str
    address: Address


class Located(Struct, frozen=True):
    """A file, and for each of its blocks the ids of the nodes that hold it."""

    entry: Entry
    blocks: list[int]
    holders: list[list[str]]
    nodes: dict[str, Node]


class Usage(Struct, frozen=True):
    files: int
    size: int
    with_copies: int


class Chunk(Struct, frozen=True, array_like=True):
    checksum: int
    data: memoryview  # as stored, and so perhaps compressed


class BlockHeader(Struct, frozen=True):
    """Enough to put a file together again with no namenode."""

    id: int
    size: int
    layout: Layout
    file: int
    path: str  # when it was written
    number: int
    is_last: bool


class Heartbeat(Struct, frozen=True):
    """`blocks` has each one's bytes on disk: all of them if `is_full`, and else what changed."""

    node: Node
    cluster: str | None  # None until the node has first joined one
    free: int
    backup: int  # the generation of its copy of the namespace
    is_full: bool = False
    blocks: dict[int, int] = {}
    gone: list[int] = []
    sound: list[int] = []  # just read through, and found right
    damaged: list[int] = []


class Orders(Struct):
    cluster: str = ""
    backup: int = 0
    send_all: bool = False
    retire: bool = False
    delete: list[int] = []
    check: list[int] = []
    fetch: dict[int, list[Node]] = {}  # blocks, and where from


class NodeStatus(Struct, frozen=True):
    node: Node
    state: str  # live, dead, leaving or retired
    blocks: int
    used: int
    free: int
    backup: int = 0


class Status(Struct, frozen=True):
    nodes: list[NodeStatus]
    blocks: int
    missing: int = 0
    under_replicated: int = 0
    orphans: int = 0  # blocks of no file that the namenode knows of
    safe_mode: str = ""  # why, if nothing can be changed
    generation: int = 0


class Timing(Struct, frozen=True, forbid_unknown_fields=True):
    """In seconds. The [store] table of a hosts file sets these."""

    heartbeat: float = 1
    dead_after: float = 30
    full_report: float = 600
    backup: float = 5
    scrub: float = 7 * 86_400  # to read every block of a node once
    lease: float = 15  # after this much silence, another writer may take the path
    abandoned: float = 600  # and after this much, the silent writer's blocks go
