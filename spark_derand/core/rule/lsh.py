"""One draw of the locality-sensitive hash over several features, and the metric that it defines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from typing import Any

import numpy as np
import pyarrow as pa

from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.ops.base import Ops, Value
from spark_derand.core.rule import hashing
from spark_derand.core.rule.features.base import Cells, Feature, fitted_setting
from spark_derand.core.rule.seeds import Stream

ROWS_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class Lsh:
    """Buckets add up: the bucket of all features is the sum, modulo the prime, of those of any split of them."""

    features: tuple[Feature, ...]
    seed: str
    draw: int = 0

    def __repr__(self) -> str:
        return f"Lsh({self.features})"  # The seed stays out of logs.

    def __reduce__(self) -> tuple[Any, ...]:
        return Lsh, (self.features, self.seed, self.draw)  # Workers derive the rest.

    def stream(self, feature: Feature) -> Stream:
        return Stream(self.seed, fitted_setting(feature.key), self.draw)

    @cached_property
    def hashers(self) -> list[tuple[Cells, list[int]]]:
        return [
            (feature.hasher(self.stream(feature)), feature.coefficients(self.stream(feature)))
            for feature in self.features
        ]

    @cached_property
    def has_arrays(self) -> bool:
        return any(feature.form == "array" for feature in self.features)

    def bucket(self, ops: Ops, values: Sequence[Value]) -> Value:
        """From one canonical value a feature."""
        pairs = zip(self.hashers, values, strict=True)
        terms = (term for (cells, factors), value in pairs for term in map(mul, cells(ops, value), factors))
        return hashing.sum_terms(ops, terms)

    def buckets(self, columns: Sequence[Value], rows: int, ops: ArrayOps | None = None) -> np.ndarray:
        """`bucket` over whole canonical columns, a cacheful of rows at a time."""
        ops, found = ops or ArrayOps(), np.empty(rows, np.int64)
        with np.errstate(over="ignore", invalid="ignore"):  # Such rows are reported as invalid.
            for first in range(0, rows, ROWS_IN_CACHE):
                part = slice(first, first + ROWS_IN_CACHE)
                found[part] = self.bucket(ops.from_row(first), [column[part] for column in columns])
        return found

    def only(self, features: Sequence[Feature]) -> "Lsh":
        return Lsh(tuple(features), self.seed, self.draw)


def cost_of_distance(features: Sequence[Feature]) -> int:
    """Roughly, in single values. It bounds how many rows a search for neighbours takes."""
    return sum(256 if feature.form == "array" else 1 for feature in features)


def distances(
    features: Sequence[Feature], columns: Sequence[Value], left: np.ndarray, right: np.ndarray, limit: Value = 1.0
) -> np.ndarray:
    """d for pairs of rows: the chance that a draw splits them. Pairs found to be past `limit` get 1.

    `limit` is one number, or one for each pair.
    """
    result, least = np.ones(len(left)), np.broadcast_to(1 - limit, len(left))
    in_row = sum(column.nbytes // max(len(column), 1) for column in columns if isinstance(column, pa.Array))
    step = max(16, min(ROWS_IN_CACHE, (1 << 22) // max(in_row, 1)))
    for first in range(0, len(left), step):
        pairs = np.arange(first, min(first + step, len(left)))
        agree, a, b, bar = np.ones(len(pairs)), left[pairs], right[pairs], least[first : first + step]
        for feature, column in zip(features, columns, strict=True):
            agree *= feature.agreement(column.take(a), column.take(b))
            if np.count_nonzero(near := agree >= bar) < 0.7 * len(near):
                kept = np.flatnonzero(near)
                pairs, agree, a, b, bar = pairs[kept], agree[kept], a[kept], b[kept], bar[kept]
        result[pairs] = 1 - agree
    return result
