"""From buckets to the slots of the table of thresholds, and which slots close pairs link."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spark_derand.core.fit.pairs import ClosePairs
from spark_derand.core.fit.signs import Ties
from spark_derand.core.fit.tallies import gains
from spark_derand.core.rule.features import Feature, Merged
from spark_derand.core.rule.seeds import Stream

MOST_SLOTS = 1021  # A prime, so that a random coefficient is a pairwise-independent hash of a feature's cell.
_COEFFICIENTS_TRIED = 8
_UNSEEN = 0.8  # How much of the links is spread over all slots that differ in one feature, for rows not yet seen.


class Refined(NamedTuple):
    feature: Merged
    cells: np.ndarray  # Of the sample's rows.


@dataclasses.dataclass(frozen=True)
class Links:
    """For each two slots, the close pairs between them, as a share of all that coins would split needlessly."""

    slots: int
    left: np.ndarray
    right: np.ndarray
    share: np.ndarray
    crowd_score: np.ndarray  # This and the next are as in `ClosePairs`.
    scores: np.ndarray
    unlinked: float = 0.0  # The share that hashed features will part among other rows, in slots that nobody foresees.

    @classmethod
    def none(cls, slots: int) -> "Links":
        return cls(slots, np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0), np.full(1, 0.5))

    def ties(self, low: np.ndarray, span: float, worth: float) -> Ties:
        """What the next digits would add to the share of needless splits, times `worth`."""
        by_slot = gains(self.scores[:, None], low, span).mean(axis=0) / np.mean(2 * self.scores * (1 - self.scores))
        tied = np.flatnonzero(low[self.left] == low[self.right])
        left, own = self.left[tied], self.crowd_score[tied]
        at_stake = np.where(np.isnan(own), by_slot[left], gains(own, low[left], span) / (2 * own * (1 - own)))
        tied, at_stake = tied[at_stake > 0], at_stake[at_stake > 0]
        return Ties(self.slots, self.left[tied], self.right[tied], self.share[tied] * at_stake * (worth / 2))


class Layout(NamedTuple):
    features: tuple[Feature, ...]
    slot: np.ndarray  # Of the sample's rows.
    links: Links
    cells: Sequence[np.ndarray] = ()  # Of each merged feature, those that part most pairs first.


def lay_out(refined: Sequence[Refined], rows: np.ndarray, pairs: ClosePairs, stream: Stream) -> Layout:
    """The features that part most pairs get a slot for each combination of their cells. The others are hashed in."""
    counted: list[Refined] = []
    hashed: list[Refined] = []
    for each in sorted(refined, key=lambda each: -round(pairs.parted(each.cells) / math.log(each.feature.size()), 9)):
        fits = math.prod(other.feature.size() for other in (*counted, each)) <= MOST_SLOTS
        (counted if fits else hashed).append(each)

    features, slot, slots = [], np.zeros(len(rows), np.int64), 1
    for feature, cells in counted:
        features.append(replace(feature, coefficient=slots))
        slot += cells * slots
        slots *= feature.size()
    some = slice(None, None, 1 + len(rows) // 10_000)
    for feature, cells in hashed:
        tried = [1 + word % (MOST_SLOTS - 1) for word in stream.words(f"slot {feature.key}", _COEFFICIENTS_TRIED)]
        best = min(tried, key=lambda by: round(crowding((slot[some] + cells[some] * by) % MOST_SLOTS, rows[some]), 12))
        features.append(replace(feature, coefficient=best))
        slot = (slot + cells * best) % MOST_SLOTS
    links = _links(MOST_SLOTS if hashed else slots, slot, counted, rows, pairs)
    links = dataclasses.replace(links, unlinked=_UNSEEN * sum(pairs.parted(cells) for _, cells in hashed))
    return Layout(
        tuple(sorted(features, key=lambda feature: str(feature.key))), slot, links, [c for _, c in (*counted, *hashed)]
    )


def crowding(slot: np.ndarray, rows: np.ndarray) -> float:
    """The chance that two rows share a slot."""
    return float(np.square(np.bincount(slot, rows) / rows.sum()).sum())


def _links(slots: int, slot: np.ndarray, counted: Sequence[Refined], rows: np.ndarray, pairs: ClosePairs) -> Links:
    if not len(pairs.share):
        return Links.none(slots)
    unseen_share = _UNSEEN * pairs.share * np.isnan(pairs.crowd_score)  # Any sample shows where a crowd is.
    found = [(slot[pairs.left], slot[pairs.right], pairs.share - unseen_share)]
    # A small sample leaves most slots empty. A pair that crosses an edge in one slot might have done so in any.
    shape = [feature.size() for feature, _ in counted]
    grid = np.arange(math.prod(shape)).reshape(shape, order="F")
    if_independent = np.ones(())
    for size, (_, cells) in zip(shape, counted, strict=True):
        if_independent = np.multiply.outer(if_independent, np.bincount(cells, rows, size)) / rows.sum()
    mass = np.bincount(slot, rows, slots)[grid] / rows.sum() + if_independent + 1e-12
    for axis, (size, (_, cells)) in enumerate(zip(shape, counted, strict=True)):
        crossings = np.bincount(cells[pairs.left] * size + cells[pairs.right], unseen_share, size * size)
        a, b = np.divmod(np.flatnonzero(crossings), size)
        by_cell, mass_by_cell = (np.moveaxis(each, axis, 0).reshape(size, -1) for each in (grid, mass))
        where = np.sqrt(mass_by_cell[a] * mass_by_cell[b])
        unseen, in_all = crossings[a * size + b, None], where.sum(axis=1, keepdims=True)
        share = unseen * where / in_all
        found.append((by_cell[a].ravel(), by_cell[b].ravel(), share.ravel()))
    left, right, share = map(np.concatenate, zip(*found, strict=True))
    apart, crowd_score = left != right, np.append(pairs.crowd_score, np.full(len(left) - len(pairs.left), np.nan))
    return Links(slots, left[apart], right[apart], share[apart], crowd_score[apart], pairs.scores)
