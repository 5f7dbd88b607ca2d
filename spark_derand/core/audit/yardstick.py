"""Who counts as similar. It comes from the features and the data, so no policy can pass by calling nobody similar."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from spark_derand.core.audit.nearest import nearest
from spark_derand.core.audit.plan import MOST_RADIUS, Plan
from spark_derand.core.audit.survey import Survey, feature_values
from spark_derand.core.ops.array import ArrayOps, xxhash64
from spark_derand.core.ops.base import Value
from spark_derand.core.policy.definition import Definition
from spark_derand.core.rule.features import Exact, Feature, Vector
from spark_derand.core.rule.features.base import EQUAL
from spark_derand.core.rule.lsh import distances
from spark_derand.core.threads import in_threads
from spark_derand.core.values.ragged import row_digests

# An ordinary row has a neighbour within the radius among this many rows. So "similar" means the same in large batches.
REFERENCE_ROWS = 20_000
_LEAST_DISTINCT = 200  # With fewer, light buckets hold only a few distinct rows each.
_USUAL_RADIUS = 0.25
_WIDTHS = [2 ** (step / 2) for step in range(-16, 29)]  # In standard deviations.
_SETTINGS = ("width", "weight", "bits", "hashes")

AtWidth = Callable[[float], tuple[Feature, ...]]


@dataclass(frozen=True)
class Yardstick:
    features: tuple[Feature, ...]
    radius: float
    is_users: bool  # The user set its scale.
    example: str  # How an ordinary similar pair differs.

    @property
    def reach(self) -> float:
        """Pairs are also compared this far out, for the chart."""
        return min(MOST_RADIUS, max(2 * self.radius, 0.1))

    def in_units(self) -> dict[str, str]:
        """How far two similar rows may differ in one feature, if they are equal in all others."""
        return {feature.name: feature.within(self.radius) if self.radius else EQUAL for feature in self.features}


def specs_of(policy: Definition) -> list[str | Feature]:
    """The policy's columns, read as it reads them, without the settings that shape its buckets."""

    def opened(feature: Feature) -> str | Feature:
        if isinstance(feature, Exact):
            return feature.name
        return replace(feature, **{name: None for name in _SETTINGS if name in feature.__struct_fields__})

    return list(map(opened, policy.features))


def fit_yardstick(survey: Survey, plan: Plan) -> Yardstick:
    columns = feature_values(survey.table.slice(0, REFERENCE_ROWS), plan.features)
    size = min(len(survey.table), REFERENCE_ROWS)
    spreads = in_threads(lambda each: _spread(*each), list(zip(plan.features, columns, strict=True)))
    if plan.width and plan.policy and plan.features_are_policys:
        spreads = [(_with_own_setting(*each, plan.policy), each[1]) for each in spreads]

    def at_width(width: float) -> tuple[Feature, ...]:
        return tuple(feature.at_width(width, spread) for feature, spread in spreads)

    # So wide that the distance is nearly a sum over standardised columns.
    wide = at_width(plan.width or max(8.0, len(columns)))
    is_users = bool(plan.width) or at_width(_WIDTHS[0]) == at_width(_WIDTHS[-1])
    rows, neighbours = nearest(wide, columns, size, only_a_few=is_users and plan.radius is not None)
    if not _median(distances(wide, columns, rows, neighbours).round(12)):
        rows, neighbours = _nearest_unlike(wide, at_width(_WIDTHS[-1]), columns) or (rows, neighbours)

    def gaps(width: float) -> np.ndarray:
        return distances(at_width(width), columns, rows, neighbours).round(12)

    width = plan.width or _width_for(lambda width: _median(gaps(width)))
    features, found = at_width(width), gaps(width)
    radius = min(_rounded_up(_median(found)), MOST_RADIUS) if plan.radius is None else plan.radius
    example = ""
    if (similar := np.flatnonzero(found <= radius)).size:
        at = similar[np.argsort(found[similar], kind="stable")[len(similar) // 2 :][:1]]
        example = _differences(features, [(column.take(rows[at]), column.take(neighbours[at])) for column in columns])
    return Yardstick(features, radius, is_users, example)


def _spread(feature: Feature, column: Value) -> tuple[Feature, float]:
    if isinstance(feature, Vector) and not len(column):
        return replace(feature, dimensions=feature.dimensions or 1), 1.0
    return feature.spread(column, np.ones(len(column)))


def _with_own_setting(feature: Feature, spread: float, policy: Definition) -> Feature:
    """As in `fit`, a width leaves alone what the user set."""
    own = next(each for each in policy.features if each.name.lower() == feature.name.lower())
    if policy.version > 1:
        return own if own.key in policy.given else feature
    # Format 1 does not record it. It is whatever the policy's width would not have given.
    usual = feature.at_width(policy.width or 1.0, spread)
    given = {}
    for name in _SETTINGS:
        # A width is a multiple of the spread, which differs a little from one table to the next.
        slack, value = 0.2 if name == "width" else 0.0, getattr(own, name, None)
        if value and not math.isclose(value, getattr(usual, name), rel_tol=slack):
            given[name] = value
    return replace(feature, **given)


def _nearest_unlike(
    features: tuple[Feature, ...], widest: tuple[Feature, ...], columns: Sequence[Value]
) -> tuple[np.ndarray, np.ndarray] | None:
    """`nearest` among distinct rows, for a table of copies. None if those are too few or far to be called similar."""
    distinct = np.sort(np.unique(xxhash64(*map(_digests, features, columns)), return_index=True)[1])
    # Among a few categories, a whole category is no small difference.
    if len(distinct) < _LEAST_DISTINCT or all(feature.form == "digest" for feature in features):
        return None
    rows, neighbours = (distinct[at] for at in nearest(features, [c.take(distinct) for c in columns], len(distinct)))
    return (rows, neighbours) if _median(distances(widest, columns, rows, neighbours)) <= 0.5 else None


def _digests(feature: Feature, column: Value) -> np.ndarray:
    if feature.form == "array":
        return row_digests(column, str(feature.kind))
    return ArrayOps().hashable(column) if feature.form == "real" else column


def _median(gaps: np.ndarray) -> float:
    return float(np.sort(gaps)[len(gaps) // 2]) if len(gaps) else 0.0


def _width_for(ordinary_gap: Callable[[float], float]) -> float:
    """The finest width at which an ordinary row's neighbour is within the usual radius.

    Vectors, sets and the user's own settings leave a distance that no width removes, so that comes on top.
    """
    floor = ordinary_gap(_WIDTHS[-1])
    if not 0 < floor < 1:
        return 2.0  # Most rows have an exact copy, or nobody near them at any width.
    wanted = floor + _USUAL_RADIUS * (1 - floor)
    return _WIDTHS[bisect_left(_WIDTHS, True, key=lambda width: ordinary_gap(width) <= wanted)]


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    digits = 1 - math.floor(math.log10(value)) if value else 0
    return round(math.ceil(value * 10**digits) / 10**digits, digits)


def _differences(features: Sequence[Feature], values: Sequence[tuple[Value, Value]]) -> str:
    """Of one pair, largest first. It gives gaps and no values, so it shows nobody."""
    gaps = [(1 - float(f.agreement(*pair)[0]), f, pair) for f, pair in zip(features, values, strict=True)]
    apart = [
        f"{f.name} by {f.amount(abs(a[0] - b[0]))}" if f.form == "real" and np.isfinite(a[0] - b[0]) else f.name
        for gap, f, (a, b) in sorted(gaps, key=lambda item: -item[0])
        if gap > 1e-7
    ]
    if not apart:
        return "is equal in every feature"
    rest = ", and is equal in the rest" * (len(apart) < len(features))
    return f"differs in {', '.join(apart[:6])}" + (f", and less in {len(apart) - 6} more" if len(apart) > 6 else rest)
