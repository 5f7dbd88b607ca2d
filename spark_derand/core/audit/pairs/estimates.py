"""From the rounds' sums to estimates over all pairs, with their 95% intervals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from spark_derand.core.audit.pairs.comparison import COIN_SETS, RATIOS, SIMILAR_BANDS, Found

_T_95 = 2.131  # Student's t for the fewest rounds, 16.
_ALPHA_SHARE = 0.95


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.value != self.value:
            return "unknown"
        return f"{self.value:.2%}" + (f" ({self.low:.2%} to {self.high:.2%})" if self.low < self.high else "")


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def _margin(by_round: np.ndarray) -> float:
    """Of the mean. Pairs share rows and buckets, so no binomial law applies; but rounds are independent.

    A single round is one that compared every pair.
    """
    return _T_95 * float(by_round.std(ddof=1)) / len(by_round) ** 0.5 if len(by_round) > 1 else 0.0


def ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """Of two sums, from each round's estimate of them."""
    if not below.sum() > 0:
        return UNKNOWN
    value = float(above.sum() / below.sum())
    margin = _margin(above - value * below) / float(below.mean())
    return Estimate(value, value - margin, value + margin)


class Band:
    """Each round's sums over the pairs in a range of distances."""

    def __init__(self, sums: dict[str, np.ndarray]) -> None:
        self.sums, self.size = sums, int(sums["sampled"].sum())

    def count(self) -> Estimate:
        """Of such pairs in the whole table."""
        value, margin = float(self.sums["pairs"].mean()), _margin(self.sums["pairs"])
        return Estimate(value, max(value - margin, 0), value + margin)

    def mean(self, name: str, among: str = "pairs") -> Estimate:
        """Of a figure that lies from 0 to 1."""
        value, low, high = ratio(self.sums[name], self.sums[among])
        if name in ("observed", "split_across", "violations") and len(self.sums[name]) > 1 and value == value:
            low, high = self._with_wilson(Estimate(value, low, high), among)
        return Estimate(value, max(low, 0.0), min(high, 1.0))

    def _with_wilson(self, share: Estimate, among: str) -> tuple[float, float]:
        """Rounds cannot show the spread of an event that they seldom see. Wilson's interval can."""
        effective_pairs = self.sums["pairs"].sum() * self.sums[among].sum() / self.sums["squared_weights"].sum()
        z, p = _T_95**2 / float(effective_pairs), min(share.value, 1.0)
        middle, half = (p + z / 2) / (1 + z), (z * p * (1 - p) + z * z / 4) ** 0.5 / (1 + z)
        return min(share.low, middle - half), max(share.high, middle + half)

    def needless(self) -> Estimate:
        """0 for one shared threshold, and 1 for independent coins."""
        return ratio(self.sums["observed"] - self.sums["forced"], self.sums["coins"] - self.sums["forced"])

    def parted(self) -> Estimate:
        """The share in different buckets of the policy, each pair counting for what coins would add to its splits."""
        return ratio(self.sums["parted"], self.sums["coins"] - self.sums["forced"])

    def excess(self, limit: float | None) -> Estimate:
        """Disagreement above the user's limit, or else the default one."""
        allowed = self.sums["limit"] if limit is None else limit * self.sums["pairs"]
        return ratio(self.sums["observed"] - allowed, self.sums["pairs"])


class Tally:
    """What all the parts found, added up by round."""

    def __init__(self, found: Sequence[Found], rounds: int, edges: np.ndarray) -> None:
        self.edges, self.compared = edges, sum(part.compared for part in found)
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((rounds, len(edges))))
        self._ratios, coin_splits = np.zeros((rounds, len(RATIOS))), np.zeros((COIN_SETS, 2))
        by_person = np.zeros((2, 2, rounds))
        for part in found:
            for name, by_band in part.sums.items():
                self._sums[name][part.round] += by_band
            self._ratios[part.round] += part.ratios
            coin_splits += part.coin_splits
            by_person[..., part.round] += part.by_person
        self.similar, apart = self._band(slice(SIMILAR_BANDS)), self._band(slice(1, SIMILAR_BANDS))
        # Any hash of the features keeps identical rows together, so the others are the test, if there are any.
        self.apart = apart if apart.size else self.similar
        self._coin_splits = coin_splits[:, 1 if apart.size else 0]
        self.needless_by_person = ratio(*by_person[:, 1 if apart.size else 0])

    def _band(self, bands: slice) -> Band:
        none = np.zeros(len(self._ratios))
        return Band(defaultdict(lambda: none, {name: sums[:, bands].sum(axis=1) for name, sums in self._sums.items()}))

    def coins_spread(self) -> float:
        """The standard deviation of `needless` when real coin flips decide the pairs of `apart`."""
        forced, coins = (self.apart.sums[name].sum() for name in ("forced", "coins"))
        return (
            float(np.sqrt(np.mean((self._coin_splits - coins) ** 2)) / (coins - forced)) if coins > forced else np.nan
        )

    def alpha(self) -> Estimate:
        """The least alpha for which |f - f'| <= alpha d holds on 95% of the similar pairs with d > 0."""
        if not self._ratios.any():
            return UNKNOWN
        below = np.cumsum(self._ratios, axis=1)
        reached = below.sum(axis=0) / below[:, -1].sum()

        def quantile(level: float) -> int:
            return int(np.searchsorted(reached, min(level, 1 - 1e-12)))

        # Woodruff's interval: that of the share below the quantile, read back through the distribution.
        share = ratio(below[:, quantile(_ALPHA_SHARE)], below[:, -1])
        return Estimate(*(float(RATIOS[quantile(_ALPHA_SHARE + edge - share.value)]) for edge in share))

    def band_table(self, alpha: float) -> pd.DataFrame:
        """Identical rows, five bands within the radius, and three beyond it. The paper's bound uses this alpha."""
        found = []
        for at in np.unique(self.edges, return_index=True)[1]:
            band = self._band(slice(at, at + 1))
            means = {name: band.mean(name) for name in ("distance", "observed", "forced", "expected", "coins", "limit")}
            bound = Estimate(*np.minimum((alpha + 0.5) * np.array(means["distance"]), 1))
            row = {"above": self.edges[at - 1] if at else np.nan, "up_to": self.edges[at], "sampled": band.size}
            for name, estimate in {"pairs": band.count(), **means, "paper_bound": bound}.items():
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
            found.append(row)
        return pd.DataFrame(found)
