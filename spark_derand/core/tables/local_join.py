"""`Rows.join` in this process. Sorting is several times as fast as Arrow's hash join."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from spark_derand.core.ops.array import xxhash64
from spark_derand.core.ops.base import Value
from spark_derand.core.tables.rows import Rows
from spark_derand.core.threads import in_threads
from spark_derand.core.values.arrow_values import whole


def side_by_side(
    one: Rows, other: Rows, ids: Sequence[str], ours: Mapping[str, Value], theirs: Mapping[str, Value]
) -> pa.Table:
    left, right = (side.collect({**side.id_keys(ids), **values}) for side, values in ((one, ours), (other, theirs)))
    keys = left.column_names[: len(ids)]
    if left.select(keys) == right.select(keys):  # Two versions of a table often have the same rows in order.
        return pa.table({name: side[name] for side in (left, right) for name in side.column_names})
    partner = _partners(*in_threads(lambda side: xxhash64(*(side[key].to_numpy() for key in keys)), [left, right]))
    if not (is_matched := partner >= 0).all():
        left, partner = left.select(list(ours)).filter(is_matched), partner[is_matched]
    beside = in_threads(lambda name: whole(right[name]).take(partner), list(theirs))
    return pa.table([*left.columns, *beside], [*left.column_names, *theirs])


def _partners(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each of our distinct keys, its position among theirs, or -1."""
    found = np.full(len(ours), -1)
    if len(theirs):
        (ours, our_order), (theirs, their_order) = in_threads(_sorted, [ours, theirs])
        at = np.searchsorted(theirs, ours).clip(max=len(theirs) - 1)
        # With brackets for `take` and `put`, mypy spends half a minute on NumPy's overloads here.
        partners = np.where(theirs.take(at) == ours, their_order.take(at), -1)
        found.put(our_order, partners)
    return found


def _sorted(digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With where each came from. `sort` is far quicker than `argsort`, so the position rides in the low bits."""
    low_bits = (1 << len(digests).bit_length()) - 1
    order = digests & ~low_bits | np.arange(len(digests))
    order.sort()
    order &= low_bits
    digests = digests.take(order)
    nearly_in_order = np.argsort(digests, kind="stable")
    return digests.take(nearly_in_order), order.take(nearly_in_order)
