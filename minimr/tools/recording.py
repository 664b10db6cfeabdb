"""What a run leaves for later, however it ends: its history, and work that can be resumed."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from minimr.errors import MinimrError
from minimr.plan import Plan
from minimr.tasks.spec import Program
from minimr.tools import history

if TYPE_CHECKING:
    from minimr.tools.kept import Kept


class Recording:
    """A context. An error that leaves it gets notes of the commands that may help."""

    def __init__(self, program: Program, plan: Plan, origin: str | None, started: float) -> None:
        self._program, self._plan, self._origin, self._started = program, plan, origin, started
        self._kept: Kept | None = None
        self.id: str | None = None

    def resume(self, scratch_root: Path) -> None:
        if self._program.is_resumable:
            from minimr.tools import kept

            self._kept = kept.Kept(self._program, scratch_root)
            self._plan.restore = self._kept.restore

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._plan.stats.seconds = time.time() - self._started
        if self._program.settings.history and self._plan.stages:
            self._record(error)
        if self._kept:
            if error is None:
                self._kept.discard()
            elif self._kept.note.command:
                error.add_note(
                    f"To go on from the finished tasks: minimr resume {self._kept.note.id}"
                )
            self._kept.close()

    def _record(self, error: BaseException | None) -> None:
        plan, replay = self._plan, None
        if isinstance(error, MinimrError) and error.evidence:
            from minimr.tools.replay import packed

            replay = packed(self._program, error.evidence, self._origin)
        cause = str(error) if isinstance(error, Exception) else "interrupted"
        record = history.Record(
            history.VERSION,
            history.new_id(),
            title=self._program.title,
            started=self._started,
            seconds=plan.stats.seconds,
            error=None if error is None else cause,
            stats=plan.stats,
            counters={
                name: n if abs(n) < math.inf else None for name, n in plan.counters().items()
            },
            phases=history.phases_of(plan.stages),
            profile=dict(list(plan.profile().items())[:50]),
        )
        if history.save(record, replay):
            self.id = record.id
            if error and replay:
                error.add_note(
                    f"To run just that here, with --pdb if you like: minimr replay {self.id}"
                )
