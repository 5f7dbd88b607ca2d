"""The nearest neighbours of enough rows to know how far off an ordinary row's is."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.ops.base import Value
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.lsh import Lsh, cost_of_distance, distances
from spark_derand.core.threads import in_threads

_FIRST_ROWS, _MOST_ROWS, _ROWS_AT_ONCE = 96, 3072, 12
_MOST_VALUES = 100_000  # Of the rows that are asked.
_PRECISE = 1.3  # The ratio of the ends of the median's 95% interval.
_SHORTLIST, _SHORTLIST_DRAWS = 200, 24


def nearest(
    features: tuple[Feature, ...], columns: Sequence[Value], size: int, *, only_a_few: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The first rows, and the nearest other row to each.

    Where rows differ much in that distance, more are asked. Or the ids, which order the rows, would set the yardstick.
    """
    neighbours, row_cost = np.zeros(0, np.int64), cost_of_distance(features)
    most = min(size, _MOST_ROWS, max(_FIRST_ROWS, _MOST_VALUES // max(row_cost, 1))) if size > 1 else 0
    draws = _SHORTLIST_DRAWS if most and any(feature.form == "array" for feature in features) else 0
    buckets = [Lsh(features, "yardstick", draw).buckets(columns, size, ArrayOps({})) for draw in range(draws)]
    while len(neighbours) < most:
        asked = np.arange(len(neighbours), min(max(2 * len(neighbours), _FIRST_ROWS), most))
        batches = np.array_split(asked, math.ceil(len(asked) / _ROWS_AT_ONCE))
        found = in_threads(partial(_nearest_to, features, columns, size, buckets), batches)
        neighbours = np.concatenate([neighbours, *found])
        gaps = distances(features, columns, np.arange(len(neighbours)), neighbours).round(12)
        if only_a_few or _has_precise_median(gaps):
            break
    return np.arange(len(neighbours)), neighbours


def _has_precise_median(gaps: np.ndarray) -> bool:
    margin = min(len(gaps) ** -0.5, 0.5)
    low, high = np.quantile(gaps, [0.5 - margin, 0.5 + margin])
    return bool(high <= _PRECISE * low)


def _nearest_to(
    features: tuple[Feature, ...], columns: Sequence[Value], size: int, buckets: Sequence[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    others = np.array([np.delete(np.arange(size), row) for row in rows])

    def gaps(used: int, among: np.ndarray, limit: np.ndarray | float = 1.0) -> np.ndarray:
        own = np.repeat(rows, among.shape[1])
        return distances(features[:used], columns[:used], own, among.ravel(), limit).reshape(among.shape)

    def least(figures: np.ndarray, most: int) -> np.ndarray:
        return np.take_along_axis(others, np.argsort(figures, kind="stable")[:, :most], 1)

    bound: np.ndarray | float = 1.0
    if buckets:
        # Vectors and sets are slow to compare, so only the rows that most often share a bucket are.
        others = least(sum((each[others] != each[rows, None] for each in buckets), np.zeros(1, np.uint8)), _SHORTLIST)
    else:
        # Those nearest in a few features give a bound, past which most of the others need no more work.
        likely = least(gaps(few, others), 100) if (few := len(features) // 48) else others[:, :500]
        bound = np.repeat(gaps(len(features), likely).min(axis=1) + 1e-9, size - 1)
    return others[np.arange(len(rows)), gaps(len(features), others, bound).argmin(axis=1)]
