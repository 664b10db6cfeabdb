"""One step of an `MRJob`."""

from typing import Any

from minimr.errors import JobError, UsageError

ROLES = "mapper", "combiner", "reducer"
PARTS = (
    *(
        f"{role}{suffix}"
        for role in ROLES
        for suffix in ("", "_init", "_final", "_cmd", "_pre_filter")
    ),
    "mapper_raw",
)

StepFailedException = JobError


class MRStep:
    def __init__(self, jobconf: dict[str, Any] | None = None, **parts: Any) -> None:
        if unknown := parts.keys() - set(PARTS):
            raise UsageError(f"MRStep has no part named {unknown.pop()}")
        self._parts = {name: part for name, part in parts.items() if part}
        if not self._parts:
            raise UsageError("an MRStep needs a mapper, a combiner or a reducer")
        for role in ROLES:
            if self[f"{role}_cmd"] and sum(name.startswith(role) for name in self._parts) > 1:
                raise UsageError(f"{role}_cmd takes the place of every other {role} part")
        self.jobconf = dict(jobconf or {})

    def __getitem__(self, part: str) -> Any:
        return self._parts.get(part)

    def has_python(self, role: str) -> bool:
        return any(self[role + suffix] for suffix in ("", "_init", "_final", "_raw", "_pre_filter"))
