"""What one digit of the thresholds does to rates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spark_derand.core.fit.partitions import Partition


@dataclass(frozen=True)
class Tally:
    """Items, each with one slot and one score, and the rates that they add up to. Partitions share `rows`."""

    slot: np.ndarray
    score: np.ndarray
    partitions: Sequence[Partition]

    @property
    def scales(self) -> list[np.ndarray]:
        return [part.scale for part in self.partitions]

    def with_scores(self, score: np.ndarray, worth: float) -> "Tally":
        """The same rates under other scores, whose coins have another noise."""
        partitions = [
            replace(part, scale=part.scale * np.sqrt(worth * part.noise(self.score) / part.noise(score)))
            for part in self.partitions
        ]
        return Tally(self.slot, score, partitions)

    def flat(self, scores: Sequence[float], worth: float) -> list["FlatTally"]:
        """`with_scores` for each of these, given to everybody."""
        if not self.partitions:
            return []
        rows = np.vstack([part.by_slot(self.slot, part.rows, self.slot.max() + 1) for part in self.partitions])
        noise = np.concatenate([part.noise(self.score) for part in self.partitions])
        sizes = np.maximum(rows.sum(axis=1), 1)
        scale = np.concatenate(self.scales) * np.sqrt(worth * noise / sizes)
        return [FlatTally(rows, score, [scale / (score * (1 - score)) ** 0.5]) for score in scores]

    def undecided(self, low: np.ndarray, span: float) -> "Tally":
        """The items whose score is still within their threshold's range. Each digit about halves them."""
        above = self.score - low.take(self.slot)
        left = np.flatnonzero((above > 0) & (above < span))
        if len(left) > 0.9 * len(above) or not self.partitions:
            return self
        rows = self.partitions[0].rows.take(left)
        partitions = [Partition(part.codes.take(left), rows, part.scale, part.members) for part in self.partitions]
        return Tally(self.slot.take(left), self.score.take(left), partitions)

    def effects(self, low: np.ndarray, span: float) -> Iterator[np.ndarray]:
        """For each partition, by rate and slot: the 1s that are gained if the threshold takes the lower half."""
        if self.partitions:
            gained = self.partitions[0].rows * gains(self.score, low.take(self.slot), span)
            yield from (part.by_slot(self.slot, gained, len(low)) for part in self.partitions)


@dataclass(frozen=True)
class FlatTally:
    """A tally in which everybody has one score, so that only each slot's rows matter."""

    rows: np.ndarray  # By rate and slot, without any empty slots at the end.
    score: float
    scales: list[np.ndarray]

    def undecided(self, low: np.ndarray, span: float) -> "FlatTally":
        return self

    def effects(self, low: np.ndarray, span: float) -> Iterator[np.ndarray]:
        yield np.pad(self.rows, ((0, 0), (0, len(low) - self.rows.shape[1]))) * gains(self.score, low, span)


AnyTally = Tally | FlatTally


class Tallies(NamedTuple):
    """Of groups and of segments: first by weight, if there is one, and then by head. Each class comes in turn."""

    groups: list[Tally]
    segments: list[Tally]
    others: list[AnyTally]

    @property
    def all(self) -> list[AnyTally]:
        return [*self.groups, *self.segments, *self.others]


def gains(score: np.ndarray | float, low: np.ndarray, span: float) -> np.ndarray:
    """How much a score's chance of a 1 rises if its threshold takes the lower half of (low, low + span]."""
    inside = np.clip((score - low) / span, 0, 1)
    return np.minimum(inside, 1 - inside)
