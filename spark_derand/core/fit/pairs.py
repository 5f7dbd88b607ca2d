"""The pairs of the sample's rows on which `fit` counts splits, and what each counts for."""

from typing import NamedTuple

import numpy as np

_CROWD_SHARE, _CROWD_PAIRS = 0.5, 4_000  # At most: where all close pairs lie in crowds.


class Pairs(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray

    def coin_splits(self, chances: np.ndarray) -> np.ndarray:
        """By class and pair, the chance that independent coins split it needlessly."""
        ends = np.stack([chances[:, self.left], chances[:, self.right]])
        return 2 * ends.min(axis=0) * (1 - ends.max(axis=0))

    def shares(self, chances: np.ndarray) -> np.ndarray:
        """The next model may leave other people to chance, so every pair counts for something."""
        stake = self.weight * (self.coin_splits(chances).mean(axis=0) + 0.002)
        return stake / stake.sum()

    def middles(self, chances: np.ndarray) -> np.ndarray:
        return (chances[:, self.left] + chances[:, self.right]) / 2


class ClosePairs(NamedTuple):
    """Nearest neighbours count each person once. A crowd has far more pairs than people, and the audit counts both."""

    left: np.ndarray
    right: np.ndarray
    share: np.ndarray  # Of the needless splits that independent coins would make.
    crowd_score: np.ndarray  # NaN for nearest neighbours, who stand for people elsewhere, with any of `scores`.
    coin_splits: float  # The share of nearest neighbours that coins would split needlessly.
    scores: np.ndarray  # Quantiles of theirs.

    @classmethod
    def of(cls, nearest: Pairs, all_close: Pairs, in_crowd: np.ndarray, chances: np.ndarray) -> "ClosePairs":
        """`in_crowd` marks some of `all_close`."""
        if not len(nearest.left):
            return NO_PAIRS
        times = np.diff(np.rint(np.cumsum(all_close.shares(chances) * in_crowd) * _CROWD_PAIRS), prepend=0)
        picked = np.flatnonzero(times)
        crowd = Pairs(all_close.left[picked], all_close.right[picked], times[picked] / _CROWD_PAIRS * _CROWD_SHARE)
        most_at_stake = crowd.middles(chances)[crowd.coin_splits(chances).argmax(axis=0), np.arange(len(picked))]
        return cls(
            left=np.append(nearest.left, crowd.left),
            right=np.append(nearest.right, crowd.right),
            share=np.append(nearest.shares(chances) * (1 - crowd.weight.sum()), crowd.weight),
            crowd_score=np.append(np.full(len(nearest.left), np.nan), most_at_stake.clip(0.001, 0.999)),
            coin_splits=float(np.average(nearest.coin_splits(chances).mean(axis=0), weights=nearest.weight)),
            scores=np.quantile(nearest.middles(chances), (np.arange(32) + 0.5) / 32).clip(0.02, 0.98),
        )

    def parted(self, cells: np.ndarray) -> float:
        return float(self.share[cells[self.left] != cells[self.right]].sum())


NO_PAIRS = ClosePairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0), 0.0, np.zeros(0))
