"""The one NumPy routine that compares pairs, wherever it runs. It gives back sums and the worst pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_derand.core.audit.pairs.examples import PairList, closest, distinct_worst
from spark_derand.core.audit.pairs.join import Candidates
from spark_derand.core.audit.pairs.people import People
from spark_derand.core.audit.survey import chances_in, feature_column, feature_values
from spark_derand.core.audit.yardstick import Yardstick
from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.rates.scoring import split_chances
from spark_derand.core.rule import hashing
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.lsh import distances
from spark_derand.core.rule.seeds import Stream

COIN_SETS = 32
SIMILAR_BANDS = 6  # Identical rows, and five bands up to the radius. Three more lie beyond it.
# Every ratio of two significant digits. The last one also takes all that are larger.
RATIOS = np.array([0.0, *(float(f"{digits}e{power}") for power in range(-4, 5) for digits in range(10, 100))])
JUMP = 0.25  # A gap in score, beyond the distance, that no smooth model gives.


class Found(NamedTuple):
    """Sums are weighted, so that one round's add up to those of all pairs in the table."""

    round: int
    compared: int
    similar: int
    sums: dict[str, np.ndarray]  # By band of distance.
    ratios: np.ndarray  # Similar pairs that are not identical, by gap in score over distance.
    # These two have a column for identical pairs, and one for the other similar ones.
    coin_splits: np.ndarray  # By set of real coin flips: the pairs that it splits.
    by_person: np.ndarray  # Needless splits, and coins', as each person's mean. Only their ratio has a meaning.
    worst: PairList
    lookalikes: PairList
    suspects: PairList


class _Compared(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray
    distance: np.ndarray
    forced: np.ndarray  # The chance of a split under one shared threshold. With two classes, the gap in score.
    by_coins: np.ndarray  # The chance that independent coins add to that.
    split: np.ndarray
    inverted: np.ndarray  # Split in a way that no shared threshold gives, such as a 1 for the lower score.
    across: np.ndarray  # From different groups.


@dataclass(frozen=True)
class Comparison:
    yardstick: Yardstick
    promise: tuple[Feature, ...] | None  # The metric of the default limit. Without one, only equal rows are bound.
    classes: int
    alpha: float
    beta: float
    seed: str
    suspects_a_pair: float

    @property
    def edges(self) -> np.ndarray:
        radius, reach = self.yardstick.radius, self.yardstick.reach
        return np.concatenate([np.linspace(0, radius, SIMILAR_BANDS), np.linspace(radius, reach, 4)[1:]]).round(12)

    def of(self, rows: pa.Table, candidates: Candidates, round_: int, draws: int, people: People) -> Found:
        """Calls on the same rows in one round share their `people`."""
        pairs = self._within_reach(rows, candidates, draws)
        band = np.searchsorted(self.edges, pairs.distance).clip(max=len(self.edges) - 1)
        sums = {name: np.bincount(band, x, len(self.edges)) for name, x in self._terms(rows, pairs).items()}
        similar = _Compared(*(figure[band < SIMILAR_BANDS] for figure in pairs))
        excuse = similar.distance + similar.forced

        def worst(among: np.ndarray) -> PairList:
            return distinct_worst(
                rows, similar.left[among], similar.right[among], similar.distance[among], excuse[among]
            )

        return Found(
            round=round_,
            compared=len(candidates.left),
            similar=len(similar.left),
            sums=sums,
            ratios=_ratio_weights(similar),
            coin_splits=self._coin_splits(rows, similar),
            by_person=people.add(
                np.stack([similar.left, similar.right]),
                similar.distance > 0,
                similar.weight,
                np.stack([similar.split - similar.forced, similar.by_coins]),
            ),
            worst=worst(similar.split),
            lookalikes=worst(similar.split & similar.across),
            suspects=self._suspects(rows, pairs, int(self.suspects_a_pair * len(candidates.left)) + 1),
        )

    def _within_reach(self, rows: pa.Table, candidates: Candidates, draws: int) -> _Compared:
        features, reach = self.yardstick.features, self.yardstick.reach
        distance = distances(features, feature_values(rows, features), *candidates[:2], reach + 1e-9).round(12)
        left, right, weight, distance = (figure[distance <= reach] for figure in (*candidates, distance))
        chances, decision, groups = (
            chances_in(rows, self.classes),
            rows["decision"].to_numpy(),
            rows["groups"].to_numpy(),
        )
        forced, coins = split_chances(ArrayOps(), *([chance[end] for chance in chances] for end in (left, right)))
        # The range of thresholds that gives each row its decision.
        bounds = np.array([np.ones(len(rows)), *chances, np.zeros(len(rows))])
        top, bottom = (bounds[decision + step, np.arange(len(rows))] for step in (0, 1))
        split = decision[left] != decision[right]
        lower_top, higher_bottom = np.minimum(top[left], top[right]), np.maximum(bottom[left], bottom[right])
        return _Compared(
            left=left,
            right=right,
            weight=weight / (1 - distance) ** draws,
            distance=distance,
            forced=forced,
            by_coins=coins - forced,
            split=split,
            inverted=split & (lower_top <= higher_bottom),
            across=groups[left] != groups[right],
        )

    def _terms(self, rows: pa.Table, pairs: _Compared) -> dict[str, np.ndarray]:
        if self.promise is None:
            promised = (pairs.distance > 0) * 1.0
        else:
            promised = distances(self.promise, feature_values(rows, self.promise), pairs.left, pairs.right).round(12)
        # Equal rows share their threshold under every seed, so for them the bound is exact.
        limit = np.where(
            promised > 0, np.minimum(pairs.forced + promised * (1 - 1 / self.classes), 1), pairs.split & ~pairs.inverted
        )
        bucket = rows["bucket"].to_numpy()
        figures = {
            "pairs": 1.0,
            "squared_weights": pairs.weight,
            "distance": pairs.distance,
            "observed": pairs.split,
            "forced": pairs.forced,
            "expected": pairs.forced + pairs.by_coins * promised,
            "coins": pairs.forced + pairs.by_coins,
            "limit": limit,
            "parted": pairs.by_coins * (bucket[pairs.left] != bucket[pairs.right]),
            "across": pairs.across,
            "split_across": pairs.split & pairs.across,
            "violations": pairs.forced > self.alpha * pairs.distance + self.beta + hashing.SCORE_SLACK,
        }
        return {"sampled": np.ones(len(limit))} | {name: pairs.weight * x for name, x in figures.items()}

    def _coin_splits(self, rows: pa.Table, similar: _Compared) -> np.ndarray:
        """Coins are keyed by the id, so a row has the same ones in every round and on every executor."""
        used, ends = np.unique(np.concatenate([similar.left, similar.right]), return_inverse=True)
        key, chances = rows["key"].to_numpy()[used], np.array(chances_in(rows, self.classes))[:, used]
        (left, right), apart = np.split(ends, 2), (similar.distance > 0) * 1
        salts = Stream(self.seed).words("coins", COIN_SETS)
        flips = ((chances > hashing.uniform(ArrayOps(), key, salt)).sum(axis=0, dtype=np.int8) for salt in salts)
        return np.array([np.bincount(apart, similar.weight * (heads[left] != heads[right]), 2) for heads in flips])

    def _suspects(self, rows: pa.Table, pairs: _Compared, most: int) -> PairList:
        """Splits that neither the policy's buckets, a category nor a smooth score explains: what pockets hold."""
        scalars = [feature for feature in self.yardstick.features if feature.form != "array"]
        suspect = pairs.inverted | (pairs.split & ~pairs.across & (pairs.forced > JUMP + pairs.distance))
        for name in ("bucket", *(feature_column(feature) for feature in scalars if feature.form == "digest")):
            column = rows[name].to_numpy()
            suspect &= column[pairs.left] == column[pairs.right]
        narrow = rows.select(["key", "score", *map(feature_column, scalars)])
        return closest(narrow, pairs.left[suspect], pairs.right[suspect], pairs.distance[suspect], most)


def _ratio_weights(similar: _Compared) -> np.ndarray:
    apart = similar.distance > 0
    ratio = similar.forced[apart] / similar.distance[apart] * (1 - 1e-6)  # Rounding must not lift 2 to 2.1.
    return np.bincount(np.searchsorted(RATIOS[:-1], ratio), similar.weight[apart], len(RATIOS))
