"""Worker processes that stay warm from job to job."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Self

from minimr import settings, shipping
from minimr.errors import UsageError
from minimr.runners import OnProgress
from minimr.runners.host import Host
from minimr.runners.master import Master
from minimr.tasks.spec import Program


class Cluster:
    """The cores of this machine. It runs one job at a time, and other threads wait their turn.

    >>> with Cluster(workers=4) as cluster:
    ...     run(job, "monday/", cluster=cluster)
    ...     run(job, "tuesday/", cluster=cluster)
    """

    def __init__(self, workers: int | None = None) -> None:
        self._host = Host()
        self._turn = threading.Lock()
        self._modules: dict[str, tuple[str, int]] = {}
        self._closed = False
        self._host.staff(1)  # every job needs one, and it can start while the job is planned
        self.resize(workers)

    def resize(self, workers: int | None) -> None:
        """Use this many workers from the next job on."""
        with self._turn:
            self.workers = settings.worker_count(workers)
            self._host.dismiss(set(sorted(self._host.ready | self._host.starting)[self.workers :]))

    def __enter__(self) -> Self:
        self._host.staff(self.workers)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._host.close()

    @contextlib.contextmanager
    def session(self, program: Program, report: OnProgress) -> Iterator[Master]:
        with self._turn:
            if self._closed:
                raise UsageError("this cluster is closed")
            self._replace_outdated_workers()
            parcel = shipping.pack(program)
            master = Master(self._host, self.workers, parcel, program.settings, report)
            try:
                yield master
            finally:
                self._host.dismiss(master.busy)

    def _replace_outdated_workers(self) -> None:
        """A worker keeps the modules that it has imported, even once the user has edited them."""
        modules = shipping.user_modules()
        if any(self._modules.get(name, version) != version for name, version in modules.items()):
            self._host.dismiss(self._host.ready | self._host.starting)
        self._modules |= modules
