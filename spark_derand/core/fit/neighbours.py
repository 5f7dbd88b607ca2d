"""Finding close pairs: the closer half of each row's few nearest neighbours, and a sample of all that are as close."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from spark_derand.core.fit.pairs import ClosePairs, Pairs
from spark_derand.core.fit.sampling import Sample
from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.lsh import Lsh, cost_of_distance, distances
from spark_derand.core.rule.seeds import Stream

AtWidth = Callable[[float], tuple[Feature, ...]]

_SORTS = 3
_NESTED_WIDTHS = (0.5, 1.5, 4.0, 12.0)
_YARDSTICK_WIDTH = 32.0  # So wide that d is nearly the L1 distance on standardised columns.
_NEIGHBOURS, _FOLLOWED, _ROUNDS = 4, 8, 4
_FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES = 1_000, 16_000, 250_000


def close_pairs(at_width: AtWidth, sample: Sample, seed: str) -> ClosePairs:
    """Approximate: sorting by ever finer buckets puts a row among near ones, and theirs are often nearer still."""
    yardstick = at_width(_YARDSTICK_WIDTH)
    row_cost = cost_of_distance(yardstick)
    some = sample.distinct_rows[: min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // row_cost))]
    columns, size = [column.take(some) for column in sample.columns], len(some)

    orders = [
        np.lexsort(
            [Lsh(at_width(w), f"{seed}/neighbours", draw).buckets(columns, size, ArrayOps({})) for w in _NESTED_WIDTHS]
        )
        for draw in range(_SORTS)
    ]
    candidates = [(order[:-step], order[step:]) for order in orders for step in (1, 2, 3)]
    seen = nearest = np.zeros(0, np.int64)  # A pair is its lower row times `size`, plus its higher one.
    d = np.zeros(0)
    for _ in range(_ROUNDS):
        new = _unseen(np.concatenate([np.minimum(a, b) * size + np.maximum(a, b) for a, b in candidates]), seen)
        seen = np.sort(np.concatenate([seen, new]))
        nearest = np.concatenate([nearest, new])
        d = np.concatenate([d, distances(yardstick, columns, *np.divmod(new, size)).round(12)])
        order = np.argsort(d, kind="stable")[np.count_nonzero(d == 0) : np.count_nonzero(d < 1)]
        order = order[_ranks(*np.divmod(nearest[order], size)).min(axis=1) < _FOLLOWED]
        nearest, d = nearest[order], d[order]
        candidates = _with_one_neighbour(nearest // size, nearest % size, size)

    left, right = np.divmod(nearest, size)
    rank = _ranks(left, right).min(axis=1)
    kept = np.flatnonzero(rank < _NEIGHBOURS)
    kept = kept[: (len(kept) + 1) // 2]
    neighbours = Pairs(some[left[kept]], some[right[kept]], 1 / (1 + rank[kept]) ** 2)

    to_nearest = np.ones(size)
    np.minimum.at(to_nearest, np.append(left, right), np.append(d, d))
    radius = min(np.median(to_nearest), d[kept].max(initial=0))
    a, b, weight = _across_all_gaps(orders, Stream(seed))
    is_close = distances(yardstick, columns, a, b, radius + 1e-9).round(12) <= radius
    a, b, copies = a[is_close], b[is_close], sample.distinct_weights
    all_close = Pairs(some[a], some[b], weight[is_close] * copies[a] * copies[b])
    is_crowded = np.bincount(np.append(left[d <= radius], right[d <= radius]), minlength=size) >= _FOLLOWED
    return ClosePairs.of(neighbours, all_close, is_crowded[a] & is_crowded[b], sample.chances)


def _across_all_gaps(orders: Sequence[np.ndarray], stream: Stream) -> Pairs:
    """A fair sample of all pairs, rich in close ones: a row meets one of the next 1, one of the 2 after, of 4, ..."""
    size = len(orders[0])
    span = 1 << np.arange(size.bit_length())[:, None]
    dice = stream.fractions("gaps", len(span) * size).reshape(-1, size)
    later = np.arange(size) + span + (dice * span).astype(np.int64)
    octave, first = np.nonzero(later < size)
    left, right = (np.concatenate([order[at] for order in orders]) for at in (first, later[octave, first]))
    return Pairs(left, right, np.tile(2.0**octave, len(orders)))


def _unseen(pairs: np.ndarray, seen: np.ndarray) -> np.ndarray:
    pairs = np.sort(pairs)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs[np.append(seen, -1)[np.searchsorted(seen, pairs)] != pairs]


def _with_one_neighbour(left: np.ndarray, right: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each two of each row's nearest, from pairs in order of distance."""
    ranks, nearest = _ranks(left, right), np.full((_FOLLOWED + 1, size), -1)
    for rank, row, other in ((ranks[:, 0], left, right), (ranks[:, 1], right, left)):
        nearest[np.minimum(rank, _FOLLOWED), row] = other
    return [(a[b >= 0], b[b >= 0]) for a, b in combinations(nearest[:-1], 2)]


def _ranks(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each pair and end: how many earlier pairs have that row."""
    ends = np.stack([left, right], axis=1).ravel()
    order = np.argsort(ends.astype(np.min_scalar_type(_MOST_ROWS)), kind="stable")  # 16 bits get a radix sort.
    counts = np.bincount(ends)
    rank = np.empty(len(ends), np.int64)
    rank[order] = np.arange(len(ends)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank.reshape(-1, 2)
