"""The bounded, weighted sample that `fit` works on. Two passes, whatever the table's size or partitioning.

Rows are taken by a hash of their values, which takes all copies of a row or none. Rows with many copies are the
heavy buckets that balancing must see, so the first pass finds where they hide: it counts rows in bins of
that hash, and a bin well above the others holds one. The second pass takes a row with a chance in proportion
to its copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_derand.core.ops.array import ArrayOps, xxhash64
from spark_derand.core.ops.base import Value
from spark_derand.core.rates.groups import MAX_STRATA, Subgroups, check_strata, group_labels
from spark_derand.core.rates.segments import segment_column
from spark_derand.core.rule import hashing
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.features.base import fitted_setting
from spark_derand.core.rule.seeds import Stream
from spark_derand.core.tables.arrow_rows import ArrowRows, canonical_columns
from spark_derand.core.tables.rows import NO_FLAG, Rows
from spark_derand.core.values.arrow_values import whole
from spark_derand.core.values.kinds import score_columns
from spark_derand.core.values.ragged import row_digests
from spark_derand.errors import SchemaError

MOST_ROWS = 120_000
_LEAST_ROWS = 2_000
_MOST_VALUES = 6_000_000
_WHOLE_SAMPLES = 2
_BIN_BITS = 9


@dataclass(frozen=True)
class Sample:
    """Rows that differ in their features, score or stratum, in order of stratum and hash."""

    table_rows: int
    columns: list[Value]  # Canonical values, one column a feature.
    segment_columns: list[pa.Array | None]  # See `segment_column`.
    chances: np.ndarray  # By class from 1 up, and row.
    weight: np.ndarray | None  # With a mean of 1.
    copies: np.ndarray
    rows: np.ndarray  # How many rows of the table each one stands for, its copies included.
    distinct: np.ndarray  # Equal for rows with equal features: from 0 up, in random order.
    stratum: np.ndarray  # Positions in `strata`.
    strata: np.ndarray  # Sorted digests of the groups and the outcome.
    stratum_in_table: Value  # That digest, for every row of the table.
    outcomes: np.ndarray  # By stratum.
    subgroups: Subgroups

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_whole(self) -> bool:
        return int(self.copies.sum()) == self.table_rows

    @property
    def score(self) -> np.ndarray:
        """With several classes, the highest one's."""
        return self.chances[-1]

    @property
    def spread(self) -> np.ndarray:
        """The variance of each row's coin."""
        return (self.chances * (1 - self.chances)).mean(axis=0)

    @cached_property
    def distinct_rows(self) -> np.ndarray:
        """One row for each set of equal features."""
        return np.unique(self.distinct, return_index=True)[1]

    @cached_property
    def distinct_weights(self) -> np.ndarray:
        return np.bincount(self.distinct, self.rows)

    def total(self, by_row: np.ndarray) -> np.ndarray:
        """Each subgroup's sum."""
        return self.subgroups.total(np.bincount(self.stratum, by_row))


class Roles(NamedTuple):
    """The columns of a fit, but for the features."""

    score: str | tuple[str, ...]
    classes: int = 2
    groups: tuple[str, ...] = ()
    outcome: str | None = None
    weight: str | None = None

    @property
    def score_columns(self) -> tuple[str, ...]:
        return score_columns(self.score)


def row_budget(rows: Rows, features: Sequence[Feature], most: int) -> int:
    """Fewer rows where they are wide, so that a sample fits a small driver."""
    sizes = [
        min(getattr(feature, "dimensions", None) or rows.vector_size(feature.name), 4096)
        if feature.kind == "vector" and feature.form == "array"
        else (64 if feature.form == "array" else 1)
        for feature in features
    ]
    return min(most, max(_LEAST_ROWS, _MOST_VALUES // max(sum(sizes), 1)))


def ready_to_sample(rows: Rows, features: Sequence[Feature], roles: Roles) -> Rows:
    """A table that is little larger than its sample crosses to the driver sooner than a cluster plans three passes."""
    others = filter(None, (*roles.score_columns, *roles.groups, roles.outcome, roles.weight))
    most_rows = _WHOLE_SAMPLES * min(MOST_ROWS, _MOST_VALUES // max(len(features), 1))
    return rows.brought_here([*(feature.name for feature in features), *others], most_rows)


def take_sample(rows: Rows, features: Sequence[Feature], roles: Roles, seed: str) -> Sample:
    ops, stream, groups = rows.ops, Stream(seed), roles.groups
    reals = {f"chance{at}": ops.share(each) for at, each in enumerate(rows.chances(roles.score, roles.classes))}
    reals |= {"weight": ops.share(rows.weight(roles.weight))} if roles.weight else {}
    zero = reals["chance0"] * 0.0
    values = {f"feature{at}": rows.feature(feature) for at, feature in enumerate(features)} | reals
    values["outcome"] = rows.flag(roles.outcome, roles.classes) if roles.outcome else ops.floor(zero) + NO_FLAG
    stratum = rows.for_several_passes(ops.hash(values["outcome"], *([rows.digest(groups)] if groups else [])))
    words = [
        ops.hashable(rows.feature(f)) if f.form == "real" else rows.value(f.name, fitted_setting(f.kind), "digest")
        for f in features
    ]
    identity = rows.for_several_passes(hashing.combine(ops, [*words, *map(ops.hashable, reals.values()), stratum]))
    hash_bin = ops.bits(identity, 0, _BIN_BITS)

    counts = rows.group({"stratum": stratum, "hash_bin": hash_bin}).collect(limit=(MAX_STRATA << _BIN_BITS) + 1)
    strata, stratum_of = np.unique(counts["stratum"].to_numpy(), return_inverse=True)
    check_strata(len(strata), groups)
    if not len(strata):
        raise SchemaError("The table has no rows, so there is nothing to fit on.")
    sizes = np.bincount(stratum_of, counts["rows"].to_numpy())
    rates = _stratum_rates(sizes, row_budget(rows, features, MOST_ROWS))
    in_bin = np.bincount(counts["hash_bin"].to_numpy(), counts["rows"].to_numpy(), 1 << _BIN_BITS)
    heavy, usual_copies = _heavy_bins(in_bin)

    rate = zero + float(rates.min())
    for boosted in np.unique(rates)[1:]:
        rate = ops.where(ops.is_in(stratum, strata[rates == boosted].tolist()), float(boosted), rate)
    # Copies count up to a cap, which bounds the rows that must be grouped to learn their copies.
    cap = ops.where(ops.is_in(hash_bin, heavy), float(sizes.sum()), float(usual_copies))
    needed = hashing.uniform(ops, identity, stream.word("sample")) / rate
    labels = {f"group{at}": rows.raw(name) for at, name in enumerate(groups)}
    for at, feature in enumerate(features):
        if feature.form != "real" and (stored := segment_column(rows, feature)) is not None:
            labels[f"stored{at}"] = stored
    carried = {**values, **labels, "stratum": stratum, "rate": rate, "cap": cap, "needed": needed}
    distinct: Rows
    if usual_copies == 1 and in_bin[heavy].sum() <= rates @ sizes:  # So few are grouped sooner here than by Spark.
        candidates = rows.collect({"identity": identity, **carried}, needed < cap)
        distinct = ArrowRows(ArrowRows.grouped(candidates, ["identity"], [], list(carried)))
    else:
        distinct = rows.group({"identity": identity}, carried=carried, where=needed < cap)
    table = distinct.collect(where=distinct["needed"] < distinct["rows"])
    if not len(table):
        raise SchemaError("The table changed while it was being read. Fit on a fixed version of it.")
    table = table.sort_by([("stratum", "ascending"), ("identity", "ascending")])
    return _weighed(table, int(sizes.sum()), features, roles, stratum)


def _stratum_rates(sizes: np.ndarray, budget: int) -> np.ndarray:
    """One rate for all, doubled for a small stratum until it has its share of rows."""
    base = budget / sizes.sum()
    doublings = np.frexp(budget / (4 * len(sizes)) / (sizes * base))[1].clip(min=0)
    return np.minimum(1.0, np.ldexp(base, doublings))


def _heavy_bins(counts: np.ndarray) -> tuple[list[int], int]:
    """The bins that stand out, and the usual number of copies, which is the counts' variance over their mean."""
    middle = np.median(counts)
    spread = 1.4826 * np.median(np.abs(counts - middle))
    return np.flatnonzero(counts > middle + 4 * spread).tolist(), max(1, round(spread**2 / max(middle, 1)))


def _weighed(
    table: pa.Table, table_rows: int, features: Sequence[Feature], roles: Roles, stratum_in_table: Value
) -> Sample:
    digests, copies, rate, cap, outcome = canonical_columns(table, ["stratum", "rows", "rate", "cap", "outcome"])
    strata, starts, stratum = np.unique(digests, return_index=True, return_inverse=True)
    columns = canonical_columns(table, [f"feature{at}" for at in range(len(features))])
    words = [
        row_digests(column, str(f.kind))
        if f.form == "array"
        else ArrayOps().hashable(column)
        if f.form == "real"
        else column
        for f, column in zip(features, columns, strict=True)
    ]
    stored = (f"feature{at}" if f.form == "real" else f"stored{at}" for at, f in enumerate(features))
    rows = copies / np.minimum(1, rate * np.minimum(copies, cap))
    return Sample(
        table_rows=table_rows,
        columns=columns,
        segment_columns=[whole(table[name]) if table.schema.get_field_index(name) >= 0 else None for name in stored],
        chances=np.clip(canonical_columns(table, [f"chance{at}" for at in range(roles.classes - 1)]), 0, 1),
        weight=_relative(canonical_columns(table, ["weight"])[0], rows, roles.weight) if roles.weight else None,
        copies=copies,
        rows=rows,
        distinct=np.unique(xxhash64(copies * 0, *words), return_inverse=True)[1],
        stratum=stratum,
        strata=strata,
        stratum_in_table=stratum_in_table,
        outcomes=outcome[starts],
        subgroups=Subgroups(group_labels(table.take(starts), roles.groups), outcome[starts].tolist(), table_rows),
    )


def _relative(weight: np.ndarray, rows: np.ndarray, column: str) -> np.ndarray:
    if not weight.any():
        raise SchemaError(f'The weight "{column}" is 0 in every row that was read. Name another, or none.')
    return weight / np.average(weight, weights=rows)
