"""From a table and a few names to a policy's definition."""

import re
import secrets
import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, cast, get_args

import numpy as np
from msgspec.structs import replace

from spark_derand.core.fit.balancing import balance
from spark_derand.core.fit.measuring import measure_balanced, measure_plain
from spark_derand.core.fit.neighbours import close_pairs
from spark_derand.core.fit.pairs import NO_PAIRS
from spark_derand.core.fit.sampling import Roles, Sample, ready_to_sample, take_sample
from spark_derand.core.fit.search import Search
from spark_derand.core.fit.slots import MOST_SLOTS
from spark_derand.core.fit.watched import Watched
from spark_derand.core.fit.whole_table import whole_table_tallies
from spark_derand.core.fit.width import finest_width
from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.policy.definition import FORMAT_VERSION, MAX_FEATURES, SCHEMES, Balanced, Definition
from spark_derand.core.rates.direction import opposite_ways
from spark_derand.core.rule.features import AnyFeature, Exact, Feature
from spark_derand.core.rule.rule import TABLE_STEPS
from spark_derand.core.rule.seeds import Stream
from spark_derand.core.tables.rows import Rows
from spark_derand.core.tables.twins import refuse_own_twins
from spark_derand.core.values.kinds import WORDS, check_kind, score_columns
from spark_derand.errors import SchemaError, SettingsError, require_choice

PLAIN_WIDTH = 2.0
MAX_DRAWS = 100_000
MAX_BUCKET = 0.03
_FEW_COPIES = 1.5


def check_number(setting: str, value: Any, low: float, high: float, *, whole: bool = False) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real) or not low <= float(value) <= high:
        raise SettingsError(f"{setting} is {value!r}; give a {'whole ' * whole}number from {low:g} to {high:g}.")


def check_settings(
    scheme: str, width: float | None, draws: int, tolerance: float, max_bucket: float = MAX_BUCKET
) -> None:
    require_choice("scheme", scheme, SCHEMES)
    check_number("draws", draws, 1, MAX_DRAWS, whole=True)
    check_number("tolerance", tolerance, 0, 0.5)
    check_number("max_bucket", max_bucket, 0.005, 1)
    if width is not None:
        check_number("width", width, 1e-3, 1e3)
        if scheme != "lsh":
            raise SettingsError(f'width belongs to scheme="lsh", not to "{scheme}". Leave it out.')


def typed_features(rows: Rows, specs: Sequence[str | Feature], scheme: str = "lsh") -> list[Feature]:
    """Each feature with its column's name and kind. A bare name gets the spec that suits the column."""
    if len(specs) > MAX_FEATURES:
        raise SettingsError(f"There are {len(specs):,} features, and the limit is {MAX_FEATURES:,}.")
    features: dict[str, Feature] = {}
    for spec in specs:
        if not isinstance(spec, str | Feature):
            raise SettingsError(f"A feature is {spec!r}; give a column's name, or a spec such as Number(name).")
        name = rows.resolve(spec if isinstance(spec, str) else spec.name)
        found = rows.kind(name, default=None if isinstance(spec, str) else spec.kind or spec.kinds[0])
        if isinstance(spec, str):
            spec = next(option for option in get_args(AnyFeature) if found in option.kinds)(name)
        kind = spec.kind or (found if found in spec.kinds else spec.kinds[0])
        if kind not in spec.kinds:
            raise SchemaError(f'{type(spec).__name__} "{name}" cannot read {WORDS.get(kind, kind)}.')
        check_kind(name, found, kind)
        if name in features:
            raise SettingsError(f'"{name}" is among the features twice. Name it once.')
        features[name] = replace(Exact(name) if scheme == "pairwise" else spec, name=name, kind=kind, key=name.lower())
    # The order in which features are named must not matter, and it enters the sample's hash.
    return sorted(features.values(), key=lambda feature: str(feature.key))


def resolved_roles(
    rows: Rows, score: str | Sequence[str], groups: Sequence[str], outcome: str | None, weight: str | None
) -> Roles:
    """With the columns as the table spells them."""
    columns = tuple(map(rows.resolve, score_columns(score)))
    return Roles(
        score=columns if len(columns) > 1 else columns[0],
        classes=rows.classes(columns),
        groups=tuple(dict.fromkeys(map(rows.resolve, groups))),
        outcome=outcome and rows.resolve(outcome),
        weight=weight and rows.resolve(weight),
    )


def fit_definition(
    rows: Rows,
    roles: Roles,
    specs: Sequence[str | Feature],
    *,
    scheme: str,
    seed: int | str | None,
    width: float | None,
    draws: int,
    tolerance: float,
    max_bucket: float,
    allow_group_features: bool,
) -> Definition:
    check_settings(scheme, width, draws, tolerance, max_bucket)
    seed = secrets.token_hex(16) if seed is None else str(seed)
    features = [] if scheme == "threshold" else typed_features(rows, specs, scheme)
    _check_features(features, roles, scheme, allow_group_features)
    paths = [rows.path(name) for name in (*roles.score_columns, *(feature.name for feature in features))]
    rows = ready_to_sample(rows, features, roles)
    sample = take_sample(rows, features, roles, seed)
    _check_sample(sample, features, roles, scheme)
    spreads = [feature.spread(column, sample.rows) for feature, column in zip(features, sample.columns, strict=True)]

    def at_width(width: float) -> tuple[Any, ...]:
        return tuple(feature.at_width(width, spread) for feature, spread in spreads)

    if scheme == "lsh":
        width = float(width or (PLAIN_WIDTH if draws == 1 else finest_width(at_width, sample, seed, max_bucket)))
    plain = Definition(
        version=FORMAT_VERSION,
        scheme=cast(Any, scheme),
        features=at_width(width or 1.0),
        seed=seed,
        width=width,
        given=tuple(str(f.key) for f, coarse in zip(at_width(0.5), at_width(8), strict=True) if width and f == coarse),
        struct_fields=tuple(path for path in paths if len(path) > 1),
        **roles._asdict(),
    )
    if draws == 1:
        return plain
    pairs = close_pairs(at_width, sample, seed) if scheme == "lsh" else NO_PAIRS
    search = Search(
        Watched(sample, features, plain.score_columns[-1]), pairs, seed, float(tolerance), float(max_bucket)
    )
    copies = np.bincount(sample.distinct, sample.copies)
    if scheme == "pairwise" and np.average(copies, weights=copies) <= _FEW_COPIES:
        # Nearly everybody has a coin of their own. Balancing would only add this table's noise to other rows' rates.
        bucket = plain.metric.buckets(sample.columns, len(sample))
        return replace(plain, measured=measure_plain(search, plain.rule.threshold(ArrayOps(), bucket)))
    return _balanced(plain, rows, roles, search, int(draws))


def _balanced(plain: Definition, rows: Rows, roles: Roles, search: Search, draws: int) -> Definition:
    """The plain draw's buckets, merged, with balanced thresholds."""
    if plain.scheme == "lsh":
        tried = search.rehearse_merges(plain.metric, draws)
    else:
        tried = search.rehearse([search.fixed_layout(plain.metric, MOST_SLOTS if plain.features else 1)], draws)
    chosen = search.chosen(tried)
    layout, features = chosen.layout, cast(Any, chosen.layout.features)
    tallies = whole_table_tallies(rows, roles, replace(plain.rule, features=features), layout, search.watched)
    table = balance(tallies.all, layout.links, Stream(plain.seed, "thresholds"), rehearsal=False).table
    return replace(
        plain,
        balanced=Balanced(features=features, table=tuple(table.tolist())),
        measured=measure_balanced(search, tried, chosen, tallies, table / TABLE_STEPS),
    )


def _check_features(features: Sequence[Feature], roles: Roles, scheme: str, allow_groups: bool) -> None:
    if not features and scheme != "threshold":
        raise SettingsError(f'scheme="{scheme}" needs features: name the columns that make two people alike.')
    for name in (feature.name for feature in features):
        if name == roles.outcome:
            raise SettingsError(f'The outcome "{name}" is unknown when a decision is made. Drop it from features.')
        if name in roles.groups and not allow_groups:
            raise SettingsError(
                f'"{name}" is both a group and a feature, so people who differ only in it could get '
                "different thresholds. Drop it from features, or insist with allow_group_features."
            )


def _check_sample(sample: Sample, features: Sequence[Feature], roles: Roles, scheme: str) -> None:
    if roles.outcome and roles.classes == 2:
        zeros, ones = ((sample.outcomes[sample.stratum] == flag) * sample.copies for flag in (0, 1))
        name = roles.score_columns[-1]
        if warning := opposite_ways(
            zeros.sum(), zeros @ sample.score, ones.sum(), ones @ sample.score, name, roles.outcome
        ):
            warnings.warn(warning, stacklevel=4)
    if scheme == "lsh":
        _warn_of_ids(features, sample)
        for feature, stored in zip(features, sample.segment_columns, strict=True):
            if feature.kind == "text":
                refuse_own_twins(feature.name, stored)


def _warn_of_ids(features: Sequence[Feature], sample: Sample) -> None:
    for feature, column in zip(features, sample.columns, strict=True):
        if feature.form == "array" or len(column) < 50 or len(np.unique(column)) < 0.99 * sample.copies.sum():
            continue
        named_so = re.search(r"(?i:(^|[_\W])(id|key|uuid|no)$)|[a-z]I[Dd]$", feature.name)
        counts_rows = (
            feature.form == "real" and (np.floor(column) == column).all() and np.ptp(column) < 2 * sample.table_rows
        )
        if feature.form == "digest" or named_so or (counts_rows and feature.kind == "number"):
            warnings.warn(
                f'The feature "{feature.name}" looks like an id: nearly every row has its own value. It makes '
                "people who are alike look different. Drop it from features.",
                stacklevel=5,
            )
