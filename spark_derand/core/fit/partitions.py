"""Rates as sums over items: rows, or bundles of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_MOST_JOINT_CODES = 64
_MOST_MARKS = 1 << 18
_LEAST_SPREAD = 0.05  # Where little is left to chance, coins are so exact that matching them is not worth the splits.


class Codes(NamedTuple):
    """Which of some rates each item counts for. See `Partition`."""

    by_item: np.ndarray
    rates: int
    members: np.ndarray | None = None


@dataclass(frozen=True)
class Partition:
    """Rates that share no rows. The code one past the last is for rows in none of them.

    With `members`, a rate has the items of several codes, so rates may overlap.
    """

    codes: np.ndarray
    rows: np.ndarray  # How many rows of the table each item stands for.
    scale: np.ndarray  # By rate: what an error of one decision counts for.
    members: np.ndarray | None = None  # By rate and code: 1 or 0.

    @property
    def _code_count(self) -> int:
        return len(self.scale) + 1 if self.members is None else self.members.shape[1]

    def _by_rate(self, by_code: np.ndarray) -> np.ndarray:
        return by_code[:-1] if self.members is None else self.members @ by_code

    def total(self, by_item: np.ndarray | float) -> np.ndarray:
        if isinstance(by_item, float):
            return self._by_rate(np.bincount(self.codes, self.rows, self._code_count)) * by_item
        return self._by_rate(np.bincount(self.codes, self.rows * by_item, self._code_count))

    def by_slot(self, slot: np.ndarray, amounts: np.ndarray, slots: int) -> np.ndarray:
        """By rate and slot, the sum of the items' amounts."""
        cells = self.codes * slots
        cells += slot
        return self._by_rate(np.bincount(cells, amounts, self._code_count * slots).reshape(-1, slots))

    def noise(self, score: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """Each sum's variance under coins, or under those of the average row: a rate near 0 needs no finer care."""
        spread = score * (1 - score)
        usual = max(np.average(spread, weights=self.rows), _LEAST_SPREAD) * weight
        return np.maximum(np.maximum(self.total(spread * weight), self.total(usual)), 1)


def joined(partitions: Sequence[Codes]) -> list[Codes]:
    """The same rates in the same order, in fewer partitions. Each costs a pass over the items, for every digit."""
    found: list[Codes] = []
    for by_item, rates, _ in partitions:
        if found and found[-1].members is not None:
            last, joint = found[-1], found[-1].by_item * (rates + 1) + by_item
            is_used = np.bincount(joint) > 0
            if is_used.sum() <= _MOST_JOINT_CODES:
                earlier, own = np.divmod(np.flatnonzero(is_used), rates + 1)
                members = np.vstack([found[-1].members[:, earlier], np.eye(rates, rates + 1)[:, own]])
                found[-1] = Codes((np.cumsum(is_used) - 1).take(joint), last.rates + rates, members)
                continue
        found.append(Codes(by_item, rates, np.eye(rates, rates + 1) if rates < _MOST_JOINT_CODES else None))
    return found


def many_totals(partitions: Sequence[Partition], amounts: np.ndarray) -> list[np.ndarray]:
    """For each partition, by trial and rate, the sums of `amounts`, which is by trial and item."""
    starts = np.cumsum([0, *(part._code_count for part in partitions)])
    found, step = np.zeros((len(amounts), starts[-1])), max(256, _MOST_MARKS // max(starts[-1], 1))
    for first in range(0, amounts.shape[1] if partitions else 0, step):
        some = slice(first, first + step)
        codes = np.column_stack([part.codes[some] for part in partitions]) + starts[:-1]
        marks = np.zeros((len(codes), starts[-1]))
        np.put_along_axis(marks, codes, 1.0, axis=1)
        found += amounts[:, some] @ marks
    return [
        part._by_rate(found[:, start:end].T).T for part, start, end in zip(partitions, starts, starts[1:], strict=False)
    ]
