"""Why a decision flipped: the first change that brings it about, of the score, the features and the policy."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from spark_derand.core.diff.sides import UNNAMED
from spark_derand.core.ops.base import Value
from spark_derand.core.rule.rule import Rule
from spark_derand.core.tables.rows import Rows

CAUSES = ("score", "features", "policy", "unknown", "override")
_SCORE, _FEATURES, _POLICY, _UNKNOWN, _OVERRIDE = range(len(CAUSES))


def possible_causes(both: Rows) -> tuple[str, ...]:
    return CAUSES if _override_columns(both) else CAUSES[:_OVERRIDE]


def _override_columns(both: Rows) -> list[str]:
    return [name for name in ("old_overridden", "overridden") if both.has(name)]


def cause_of_flip(both: Rows, old: Sequence[Value], new: Sequence[Value], was: Value, now: Value) -> Value:
    """An index into `CAUSES`, for each row of the joined tables. `old` and `new` are its chances."""
    cause = _from_thresholds(both, new, now) if both.has("old_threshold") else _from_changes(both, old, new, was, now)
    for name in _override_columns(both):
        cause = both.ops.where(both[name] == 1, _OVERRIDE, cause)
    return cause


def _by_policies(both: Rows, if_same: Value, if_changed: Value) -> Value:
    """Two tables that name no policy need not share one."""
    old, new = both["old_fingerprint"], both["fingerprint"]
    return both.ops.where(
        (old == UNNAMED) | (new == UNNAMED), _UNKNOWN, both.ops.where(old == new, if_same, if_changed)
    )


def _from_thresholds(both: Rows, new: Sequence[Value], now: Value) -> Value:
    ops = both.ops
    if both.has("moved_threshold"):  # The old policy's, for the new features.
        rest = ops.where(Rule.decision(ops, new, both["moved_threshold"]) == now, _FEATURES, _POLICY)
    else:
        rest = _by_policies(both, _FEATURES, _POLICY)
    return ops.where(Rule.decision(ops, new, both["old_threshold"]) == now, _SCORE, rest)


def _from_changes(both: Rows, old: Sequence[Value], new: Sequence[Value], was: Value, now: Value) -> Value:
    """With no thresholds, only some flips can be placed: a score can push a decision only its own way."""
    where = both.ops.where
    pushed = reduce(or_, (((b > a) & (now > was)) | ((b < a) & (now < was)) for a, b in zip(old, new, strict=True)))
    unchanged = both["old_others"] == both["others"]
    if_same = where(unchanged, where(pushed, _SCORE, _UNKNOWN), where(pushed, _UNKNOWN, _FEATURES))
    return _by_policies(both, if_same, where(pushed, _UNKNOWN, _POLICY))
