"""The bagged model: its members vote on each row until the outcome is settled."""

import copy
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import msgspec
import numpy as np

from minimr import UsageError
from minimr.ml import bayes
from minimr.ml.bridge.java import WekaLibrary
from minimr.ml.bridge.members import Library, OwnBayes
from minimr.ml.bridge.scikit import Scikit
from minimr.ml.model import Model
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Schema

_ASKED_AT_A_TIME = 5  # members, between two looks at the count
_ROUNDING = 1e-9


class Vote(msgspec.Struct, frozen=True):
    """`BaggedEnsemble` describes these."""

    voting: str = "hard"
    confidence: float | None = None
    stop_early: bool = True

    def __post_init__(self) -> None:
        if self.voting not in ("hard", "soft"):
            raise UsageError(f'voting must be "hard" or "soft", not {self.voting!r}')
        sure = self.confidence
        if sure is not None and not (isinstance(sure, int | float) and 0.5 < sure < 1):
            raise UsageError(f"the confidence must be between 0.5 and 1, as 0.99, not {sure!r}")

    def is_settled(self, votes: Array, asked: int, members: int) -> Array:
        one, other = (votes if votes.shape[1] == 2 else np.partition(votes, -2)[:, -2:]).T
        left = members - asked
        safe_lead = np.float64(left)
        if self.confidence is not None:
            # The members asked are a sample, without replacement, of them all. Each look is a
            # fresh chance to be misled, so the looks share the allowed risk between them.
            spread = np.sqrt((one + other) * left / members)
            risk = (1 - self.confidence) / (members // _ASKED_AT_A_TIME)
            safe_lead = np.minimum(left, -NormalDist().inv_cdf(risk) * spread)
        is_settled: Array = abs(one - other) > safe_lead + _ROUNDING
        return is_settled


class Stored(msgspec.Struct):
    library: str
    settings: Any
    vote: Vote
    members: list[Any] = []  # those that are plain JSON


class Ensemble(Model):
    kind = "bagged"

    def __init__(self, learner: str, library: Library, members: Sequence[bytes], vote: Vote):
        super().__init__(library.schema, learner)
        self.library, self.members, self.vote = library, list(members), vote

    @cached_property
    def loaded(self) -> list[Any]:
        """The members as their library has them. A worker loads them once."""
        return list(map(self.library.load, self.members))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "loaded"}

    def voting_with(self, **changes: Any) -> Self:
        """The same members, with another `confidence` or `stop_early`."""
        other = copy.copy(self)
        other.vote = Vote(**msgspec.structs.asdict(self.vote) | changes)
        return other

    def probabilities(self, x: Array) -> Array:
        """Each class's share of the vote: of the whole vote, unless there is a confidence."""
        return self._shares(x, self.vote.stop_early and self.vote.confidence is not None)

    def classify(self, x: Array) -> Array:
        return self.likeliest(self._shares(x, self.vote.stop_early))

    def _shares(self, x: Array, stop_early: bool) -> Array:
        final = np.zeros((len(x), len(self.schema.classes)))
        rows, votes, is_open = np.arange(len(x)), final.copy(), np.ones(len(x), bool)
        prepared = self.library.prepare(x)
        for asked, member in enumerate(self.loaded, 1):
            if self.vote.voting == "soft":
                votes += self.library.probabilities(member, prepared)
            else:
                starts = np.arange(0, votes.size, votes.shape[1])
                votes.reshape(-1)[starts + self.library.classify(member, prepared)] += 1
            if not stop_early or asked % _ASKED_AT_A_TIME:
                continue
            settled = is_open & self.vote.is_settled(votes, asked, len(self.members))
            final[rows[settled]], is_open = votes[settled], is_open & ~settled
            if not is_open.any():
                break
            if is_open.mean() < 0.8:  # dropping rows costs a copy, so wait for enough of them
                kept = np.flatnonzero(is_open)
                rows, votes, is_open = rows[kept], votes[kept], is_open[kept]
                prepared = self.library.take(prepared, kept)
        final[rows[is_open]] = votes[is_open]
        final[~final.any(axis=1)] = 1  # a Weka learner may abstain
        shares: Array = final / final.sum(axis=1, keepdims=True)
        return shares

    def stored(self) -> tuple[Any, list[bytes]]:
        state = Stored(self.library.name, self.library.settings, self.vote)
        if not isinstance(self.library, OwnBayes):
            return state, self.members
        state.members = list(map(msgspec.Raw, self.members))
        return state, []

    @classmethod
    def restored(cls, learner: str, schema: Schema, state: Any, parts: list[bytes]) -> Self:
        stored = msgspec.convert(state, Stored)
        library: type[Library]
        if stored.library == bayes.NAME:  # only these members may come from the unsigned JSON
            library, parts = OwnBayes, list(map(msgspec.json.encode, stored.members))
        elif stored.library == WekaLibrary.name:
            library = WekaLibrary
        else:
            library = Scikit
        if not parts:
            raise ValueError("it has no members")
        return cls(learner, library(schema, stored.settings), parts, stored.vote)
