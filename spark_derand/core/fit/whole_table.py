"""The watched rates summed over the whole table, in one pass, so that a sample's noise does not stay in the policy."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_derand.core.fit.partitions import Partition
from spark_derand.core.fit.sampling import Roles, Sample
from spark_derand.core.fit.slots import Layout
from spark_derand.core.fit.tallies import Tallies, Tally
from spark_derand.core.fit.watched import Watched
from spark_derand.core.ops.base import Value
from spark_derand.core.rates.segments import segment_codes
from spark_derand.core.rates.totals import fraction_sums, total
from spark_derand.core.rule.rule import Rule
from spark_derand.core.tables.packing import CodeColumns, Sizes
from spark_derand.core.tables.rows import Rows

_BINS, _FEWEST_BINS = 128, 32
_BUNDLES, _MOST_BUNDLES, _MOST_VALUES, _MOST_SEGMENTS = 600_000, 3_000_000, 40_000_000, 72


class _Bundles(NamedTuple):
    """The rows of one slot, stratum and bin of scores count as if each had their mean score.

    For the first digits of the thresholds, that is exact.
    """

    table: pa.Table
    slot: np.ndarray
    stratum: np.ndarray
    rows: np.ndarray
    score: np.ndarray

    def groups(self, like: Tally, watched: Watched, rows: np.ndarray, score: np.ndarray) -> Tally:
        partitions = zip(like.partitions, watched.group_rates, strict=True)
        return Tally(self.slot, score, [replace(p, codes=r.by_stratum[self.stratum], rows=rows) for p, r in partitions])

    def segments(self, like: Partition, at: int) -> Tally:
        counts = [total(self.table, f"in{at}_{code}") for code in range(1, len(like.scale))]
        by_code = np.stack([self.rows - sum(counts), *counts])
        code, bundle = np.nonzero(by_code)
        return Tally(self.slot[bundle], self.score[bundle], [replace(like, codes=code, rows=by_code[code, bundle])])


def whole_table_tallies(rows: Rows, roles: Roles, rule: Rule, layout: Layout, watched: Watched) -> Tallies:
    """`Watched.tallies`, with the groups and as many segments as a small driver can take summed over all rows."""
    sample, in_sample = watched.sample, watched.tallies(layout)
    pairings = len(np.unique(layout.slot * len(sample.strata) + sample.stratum))
    bins = min(_BINS, max(_FEWEST_BINS, 2 ** ((_BUNDLES // pairings).bit_length() - 1)))
    most_bundles = min(pairings * bins, sample.table_rows)
    # One pass can bin only one class's chances.
    if sample.is_whole or most_bundles > _MOST_BUNDLES or roles.classes > 2:
        return in_sample

    ops = rows.ops
    score = ops.share(rows.chances(roles.score)[0])
    sums = fraction_sums(ops, score=score)
    codes = _segment_codes(rows, score, watched, _MOST_VALUES // most_bundles)
    if roles.weight:
        weight = ops.share(rows.weight(roles.weight))
        sums |= {"weight": weight, "weighted": weight * score}
    keys = {
        "slot": ops.pick(np.arange(layout.links.slots), rule.bucket(rows)),
        "stratum": sample.stratum_in_table,
        "bin": ops.floor(score * float(bins)),
    }
    bundle = (layout.slot * len(sample.strata) + sample.stratum) * (bins + 1) + (sample.score * bins).astype(np.int64)
    largest = np.bincount(np.unique(bundle, return_inverse=True)[1], sample.rows).max()
    bundles = _bundled(rows.tally(keys, sums, codes, Sizes(sample.table_rows, int(2 * largest))), sample)

    groups = [bundles.groups(in_sample.groups[-1], watched, bundles.rows, bundles.score)]
    if roles.weight:
        weights, weighted = total(bundles.table, "weight"), total(bundles.table, "weighted")
        mean = (weighted / np.maximum(weights, 1e-300)).clip(0, 1).round(9)
        groups.insert(
            0, bundles.groups(in_sample.groups[0], watched, weights * bundles.rows.sum() / weights.sum(), mean)
        )
    *segments, by_head = in_sample.segments
    for is_summed, run in groupby(enumerate(by_head.partitions), lambda each: f"in{each[0]}" in codes):
        if is_summed:
            segments += [bundles.segments(part, at) for at, part in run]
        else:
            segments.append(replace(by_head, partitions=[part for _, part in run]))
    return Tallies(groups, segments, in_sample.others)


def _segment_codes(rows: Rows, score: Value, watched: Watched, most: int) -> CodeColumns:
    found, room = {}, min(most, _MOST_SEGMENTS)
    for at, segments in enumerate(watched.segments):
        if segments.size() - 1 <= room:
            room -= segments.size() - 1
            codes = segments.cell(rows.ops, score) if segments.key is None else segment_codes(rows, segments)
            found[f"in{at}"] = codes, segments.size()
    return found


def _bundled(table: pa.Table, sample: Sample) -> _Bundles:
    if not (is_known := np.isin(table["stratum"].to_numpy(), sample.strata)).all():
        table = table.filter(is_known)
    stratum, rows = np.searchsorted(sample.strata, table["stratum"].to_numpy()), total(table, "rows").astype(float)
    return _Bundles(
        table, table["slot"].to_numpy().astype(np.int64), stratum, rows, (total(table, "score") / rows).clip(0, 1)
    )
