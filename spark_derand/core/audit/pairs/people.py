"""Needless splits with each person counted once.

A crowd of n alike people makes n^2 pairs, so a tenth of a real table often holds most of its similar pairs. A count by
pair then says little about everybody else.
"""

import numpy as np


class People:
    """Sums over each row's similar pairs. Identical partners are kept apart from the others."""

    def __init__(self, rows: int, share: float = 1.0) -> None:
        """`share` is a pair's chance to be among these rows."""
        self._sums, self._share = np.zeros((4, 2 * rows)), share

    def add(self, ends: np.ndarray, is_apart: np.ndarray, weight: np.ndarray, figures: np.ndarray) -> np.ndarray:
        """Gives what these pairs add to `_totals`. `ends` and `figures` each have two rows."""
        before, size, weight = self._totals(), self._sums.shape[1], weight * self._share
        for end in ends * 2 + is_apart:
            self._sums += [np.bincount(end, amount, size) for amount in (None, weight, *(weight * figures))]
        return self._totals() - before

    def _totals(self) -> np.ndarray:
        """By figure, and for identical and other partners: the sum over rows of each one's mean."""
        found, partners, *sums = self._sums
        # A search misses most of those who have few partners, so one that it finds stands for them too: given one
        # pair, the row's partners are that one and as many as its other pairs stand for.
        means = np.array(sums) / (1 + partners - partners / np.maximum(found, 1))
        return np.stack([means[:, 0::2].sum(axis=1), means[:, 1::2].sum(axis=1)], axis=1)
