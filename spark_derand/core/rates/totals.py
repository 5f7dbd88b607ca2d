"""Exact sums over all rows, and each subgroup's mean of them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_derand.core.ops.base import TableOps, Value
from spark_derand.core.rates.groups import MAX_STRATA, Subgroups, check_strata, group_labels
from spark_derand.core.tables.rows import NO_FLAG, Rows

# Fractions are summed as integers, so that the order of summation cannot matter. It holds 34 billion rows.
UNIT = 2.0**28
_IN_UNITS = "_in_units"


def fraction_sums(ops: TableOps, **fractions: Value) -> dict[str, Value]:
    """Values from 0 to 1, to be summed exactly. `total` reads them back."""
    return {name + _IN_UNITS: ops.floor(value * UNIT + 0.5) for name, value in fractions.items()}


def total(strata: pa.Table, name: str) -> np.ndarray:
    """Each stratum's sum."""
    return strata[name].to_numpy() if name in strata.column_names else strata[name + _IN_UNITS].to_numpy() / UNIT


def stratum_keys(rows: Rows, groups: Sequence[str], outcome: str | None, classes: int = 2) -> dict[str, Value]:
    keys = {f"group{at}": rows.raw(name) for at, name in enumerate(groups)}
    return keys | ({"outcome": rows.flag(outcome, classes)} if outcome else {})


def collect_strata(grouped: Rows, groups: Sequence[str], per_stratum: int = 1) -> pa.Table:
    """A stratum may have up to `per_stratum` rows in `grouped`."""
    table = grouped.collect(limit=MAX_STRATA * per_stratum + 1)
    if len(table) > MAX_STRATA:
        keys = [name for name in table.column_names if re.fullmatch(r"group\d+|outcome", name)]
        check_strata(len(table.group_by(keys).aggregate([])), groups)
    return table


def outcomes(strata: pa.Table) -> np.ndarray:
    return strata["outcome"].to_numpy() if "outcome" in strata.column_names else np.full(len(strata), NO_FLAG)


def subgroup_means(
    strata: pa.Table, groups: Sequence[str], sums: Sequence[str], intersections: bool = False
) -> pd.DataFrame:
    """One row a subgroup, everybody first: its name, `rows`, and the mean of each sum."""
    rows, labels = total(strata, "rows"), group_labels(strata, groups)
    subgroups = Subgroups(labels, outcomes(strata).tolist(), int(rows.sum()), intersections=intersections)
    sizes = subgroups.total(rows)
    divisor = np.where(sizes > 0, sizes, np.nan)
    means = {name: subgroups.total(total(strata, name)) / divisor for name in sums}
    return pd.DataFrame(subgroups.names).astype({"outcome": "Int64"}).assign(rows=sizes.astype(np.int64), **means)
