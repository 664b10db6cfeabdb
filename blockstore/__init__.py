"""A block store in the manner of HDFS: replicated, checksummed and self-healing.

>>> store = connect()          # the embedded store; or connect("NAME") for a cluster's
>>> store.open("/logs/monday").read()

The engine also uses its wire layer, and so this module loads the rest only when it is asked for.
"""

from typing import TYPE_CHECKING, Any

from blockstore.errors import Damaged, Incompatible, Unavailable

if TYPE_CHECKING:
    from blockstore.connecting import connect
    from blockstore.store import Store

__all__ = ["Damaged", "Incompatible", "Store", "Unavailable", "connect"]


def __getattr__(name: str) -> Any:
    if name not in ("Store", "connect"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from blockstore import connecting

    return getattr(connecting, name)
