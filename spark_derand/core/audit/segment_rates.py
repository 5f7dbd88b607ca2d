"""Each large segment's rate against its mean score, among everybody and within each large group."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_derand.core.audit.plan import Plan
from spark_derand.core.audit.survey import Survey, chances_in
from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.rates.allowance import Allowance, rate_words
from spark_derand.core.rates.groups import EVERYBODY, subgroup_name
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.rates.segments import quantile_bands, sample_codes, segment_names, segments_of
from spark_derand.core.rates.totals import total
from spark_derand.core.rule.features import Feature, Number
from spark_derand.core.rule.features.bands import range_words

SEGMENT_TOLERANCE = 0.04  # On top of that of the groups.
_LEAST_SHARE = 0.05  # Of everybody, or of the group.
_LEAST_ROWS = 30
_PLAIN_FAULT = 0.1  # In a segment of a tenth of the rows, the gate is meant to catch this.
_TWENTIETHS = np.arange(1, 20) / 20
_COLUMNS = "segment column attribute group decided weighted rows sampled mean_score rate low high error allowed passed"


class _Cuts(NamedTuple):
    """Segments of one column, each a union of its cells."""

    column: str
    cell: np.ndarray  # Of each surveyed row.
    names: Sequence[str]
    members: np.ndarray  # Segments by cells.


class _Population(NamedTuple):
    attribute: str
    code: np.ndarray  # Of each row's group. Small groups share the code after the last.
    groups: Sequence[str]


def segment_rates(survey: Survey, plan: Plan, allowance: Allowance) -> pd.DataFrame:
    return _judged(_segments(survey, plan), _large_groups(survey), survey, plan.scoring, allowance)


def range_rates(survey: Survey, plan: Plan, allowance: Allowance) -> pd.DataFrame:
    """Narrower than the segments that a fit balances. One may hold only a few buckets, so no gate judges them."""
    numbers = (feature for feature in plan.features if feature.form == "real" and len(survey.table))
    return _judged(
        (_tenths(feature, survey.stored(feature)) for feature in numbers), (), survey, plan.scoring, allowance
    )


def range_flag(ranges: pd.DataFrame) -> str:
    if ranges["passed"].all():
        return ""
    worst = ranges.iloc[0]
    return f"A range that is narrower than the segments strayed. It is {rate_words(worst['segment'], worst)}"


def coarseness_flag(segments: pd.DataFrame, rows: int) -> str:
    """A pass on a small table must not read like one on a large table."""
    large = segments[(segments["attribute"] == EVERYBODY) & (segments["rows"] >= rows / 10)]
    if not large["allowed"].max() > _PLAIN_FAULT:
        return ""
    widest = large.loc[large["allowed"].idxmax()]
    return (
        f"With so few rows, here or in the fit, only large faults show. The rate of {widest['segment']} "
        f"({widest['rows']:,} rows) could be {100 * widest['allowed']:.0f} points from its mean score and still pass."
    )


def _judged(
    all_cuts: Iterable[_Cuts], groups: Iterable[_Population], survey: Survey, scoring: Scoring, allowance: Allowance
) -> pd.DataFrame:
    """Those that use most of their allowance come first."""
    size, weight = len(survey.table), survey["weight"] if scoring.weight else None
    terms = pa.table(scoring.sums(ArrayOps(), chances_in(survey.table, scoring.classes), survey["decision"], weight))
    figures = {"rows": np.ones(size)} | {name: total(terms, name) for name in scoring.sum_names}
    populations = [_Population(EVERYBODY, np.zeros(size, np.int64), [EVERYBODY]), *groups]
    parts = [
        _totals(cuts, population, figures)
        for cuts in all_cuts
        for population in populations
        if population.attribute != cuts.column
    ]
    if not any(part["segment"] for part in parts):
        return pd.DataFrame(columns=_COLUMNS.split())
    found = pd.DataFrame({name: [each for part in parts for each in part[name]] for name in parts[0]})
    found = found.drop_duplicates("segment")
    found[scoring.sum_names] = found[scoring.sum_names].div(found["rows"], axis=0)
    found = scoring.rates(found.astype({"rows": int}))
    wider = replace(allowance, tolerance=allowance.tolerance + SEGMENT_TOLERANCE)
    judged = wider.judge(found, found["rows"].to_numpy() / size)
    judged = judged.assign(sampled=judged["rows"], rows=(judged["rows"] / survey.share).round().astype(int))
    order = np.argsort(-(judged["error"].abs() / judged["allowed"]).to_numpy().round(9), kind="stable")
    return found[_COLUMNS.split()[:4]].join(judged).iloc[order].reset_index(drop=True)[_COLUMNS.split()]


def _large_groups(survey: Survey) -> Iterator[_Population]:
    for attribute, labels in survey.groups.items():
        code, groups = labels.codes, labels.categories
        large = np.bincount(code, minlength=len(groups)) >= max(_LEAST_SHARE * len(code), 2 * _LEAST_ROWS)
        if len(groups) > 1:
            yield _Population(attribute, np.where(large, np.cumsum(large) - 1, large.sum())[code], list(groups[large]))


def _totals(cuts: _Cuts, population: _Population, figures: dict[str, np.ndarray]) -> dict[str, list]:
    cells, groups = cuts.members.shape[1], len(population.groups)
    place = population.code * cells + cuts.cell
    by_cell = {
        name: np.bincount(place, x, (groups + 1) * cells).reshape(-1, cells)[:groups] for name, x in figures.items()
    }
    sums = {name: x @ cuts.members.T for name, x in by_cell.items()}
    everyone = by_cell["rows"].sum(axis=1, keepdims=True)
    large = (sums["rows"] >= np.maximum(_LEAST_SHARE * everyone, _LEAST_ROWS)) & (sums["rows"] < everyone)
    group, segment = (index.tolist() for index in np.nonzero(large))
    within = [f" ({subgroup_name(population.attribute, name)})" * (name != EVERYBODY) for name in population.groups]
    return {
        "segment": [cuts.names[s] + within[g] for g, s in zip(group, segment, strict=True)],
        "column": [cuts.column] * len(group),
        "attribute": [population.attribute] * len(group),
        "group": [population.groups[g] for g in group],
        **{name: x[group, segment].tolist() for name, x in sums.items()},
    }


def _segments(survey: Survey, plan: Plan) -> Iterator[_Cuts]:
    score = Number(plan.scoring.name, kind="number"), pa.array(survey["score"])
    for feature, column in (score, *((feature, survey.stored(feature)) for feature in plan.features)):
        if column is not None and len(column) and (segments := segments_of(feature, column, np.ones(len(column)))):
            yield _Cuts(feature.name, sample_codes(segments, column), segment_names(segments), np.eye(segments.size()))


def _tenths(feature: Feature, column: pa.Array) -> _Cuts:
    """Ranges of about a tenth of the rows, which overlap by half. A quartile would dilute a fault in one of them."""
    bands = quantile_bands(feature, column.to_numpy(zero_copy_only=False), np.ones(len(column)), _TWENTIETHS.tolist())
    cell, ends = sample_codes(bands, column), (None, *bands.edges, None)
    below = np.concatenate([[0], np.cumsum(np.bincount(cell, minlength=bands.size())[: len(ends) - 1])])
    spans = [(first, int(np.searchsorted(below, below[first] + 0.085 * len(cell)))) for first in range(len(ends) - 1)]
    spans = [(first, last) for first, last in spans if last < len(ends)]
    names = [f"{feature.name}: {range_words(ends[first], ends[last], feature.kind)}" for first, last in spans]
    members = [[first <= at < last for at in range(bands.size())] for first, last in spans]
    return _Cuts(feature.name, cell, names, np.array(members, float).reshape(len(spans), bands.size()))
