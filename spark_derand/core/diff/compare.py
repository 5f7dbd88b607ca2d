"""Who flipped between two tables of decisions, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from spark_derand.core.diff.causes import CAUSES, cause_of_flip, possible_causes
from spark_derand.core.diff.sides import Side
from spark_derand.core.ops.base import Value
from spark_derand.core.policy.definition import Definition
from spark_derand.core.rates.scoring import split_chances
from spark_derand.core.rates.totals import collect_strata, fraction_sums, stratum_keys, subgroup_means, total
from spark_derand.core.tables.keys import require_unique_ids
from spark_derand.core.tables.labelling import BUCKET, FINGERPRINT, OVERRIDE_REASON, REASON, check_join
from spark_derand.core.tables.rows import Rows
from spark_derand.core.threads import together
from spark_derand.core.values.kinds import score_columns


@dataclass(frozen=True, repr=False, eq=False)
class Churn:
    rows: int  # Decided in both tables.
    classes: int  # The groups' rates before and after are the top class's.
    only_before: int
    only_after: int
    flipped: int
    gained: int  # To a higher class.
    lost: int
    causes: dict[str, int]
    least_flips: float  # The sum of |new score - old score|: no rule that honours both scores flips fewer on average.
    coin_flips: float  # What fresh independent coins would flip on average.
    groups: pd.DataFrame


def compare(before: Side, after: Side, policy: Definition | None, ids: Sequence[str], groups: Sequence[str]) -> Churn:
    policy_check = replace(before, rows=before.rows.for_another_thread()).require_policy
    _, old_size, new_size, both = together(
        lambda: policy and policy_check(policy),
        lambda: require_unique_ids(before.everyone, ids),
        lambda: require_unique_ids(after.everyone, ids),
        # Spark only plans it here, so a repeated id is refused before it can multiply the rows.
        lambda: _joined(before, after, policy, ids, groups),
        in_process=before.rows.in_process,
    )
    strata = _changes(both, groups, before.scoring.classes)
    shared = int(total(strata, "rows").sum())
    alone = before.unmatched(old_size, shared), after.unmatched(new_size, shared)
    return _summary(strata, groups, possible_causes(both), before.scoring.classes, *alone)


def _changes(both: Rows, groups: Sequence[str], classes: int) -> pa.Table:
    was, now = both["old_decision"], both["decision"]
    old, new = ([both[f"{side}{at}"] for at in range(classes - 1)] for side in ("old_chance", "chance"))
    # Each sum costs a step for every row. One key for all that a row can be counted as costs one.
    cause = both.ops.where(was == now, 0, cause_of_flip(both, old, new, was, now))
    keys = {"change": (was * classes + now) * len(CAUSES) + cause}
    keys |= {f"group{at}": both.raw(f"group{at}") for at in range(len(groups))}
    least, coins = split_chances(both.ops, old, new)
    changes = both.group(keys, fraction_sums(both.ops, least=least, coins=coins))
    return collect_strata(changes, groups, classes**2 * len(CAUSES))


def _joined(before: Side, after: Side, policy: Definition | None, ids: Sequence[str], groups: Sequence[str]) -> Rows:
    """A few numbers for each id. Those of the first table start with old_."""
    check_join(before.rows, after.rows, tuple(ids))
    old, new = before.narrow(), after.narrow() | stratum_keys(after.rows, groups, None)
    if (threshold := before.threshold_under(policy)) is None:
        threshold = before.stored_threshold()
    if threshold is None:
        old["others"], new["others"] = _digests_of_other_columns(before, after, ids)
    else:
        old["threshold"] = threshold
    if (moved := after.threshold_under(policy)) is not None:
        new["moved_threshold"] = moved
    return before.rows.join(after.rows, ids, {f"old_{name}": value for name, value in old.items()}, new)


def _digests_of_other_columns(before: Side, after: Side, ids: Sequence[str]) -> list[Value]:
    """Any of them may be a feature."""
    scores = score_columns(before.scoring.score)
    ours = {name.lower() for name in (*ids, *scores, before.decision, BUCKET, REASON, FINGERPRINT, OVERRIDE_REASON)}
    sides = before.rows, after.rows
    others = [
        name
        for name in before.rows.columns
        if name.lower() not in ours and all(rows.has_kind(name) and not rows.noted_fingerprint(name) for rows in sides)
    ]
    return [rows.digest([*ids, *others]) for rows in sides]


def _summary(
    strata: pa.Table, groups: Sequence[str], causes: Sequence[str], classes: int, only_before: int, only_after: int
) -> Churn:
    rows, (pair, cause) = total(strata, "rows"), divmod(total(strata, "change"), len(CAUSES))
    was, now = divmod(pair, classes)
    counted = {"before": was == classes - 1, "after": now == classes - 1, "flipped": was != now, "gained": now > was}
    counted |= {f"by_{name}": (was != now) & (cause == at) for at, name in enumerate(causes)}
    for name, holds in counted.items():
        strata = strata.append_column(name, [rows * holds])
    names = [*counted, "least", "coins"]
    sums = {name: total(strata, name).sum().item() for name in ("rows", *names)}
    return Churn(
        rows=sums["rows"],
        classes=classes,
        only_before=only_before,
        only_after=only_after,
        flipped=sums["flipped"],
        gained=sums["gained"],
        lost=sums["flipped"] - sums["gained"],
        causes={name: sums[f"by_{name}"] for name in causes},
        least_flips=sums["least"],
        coin_flips=sums["coins"],
        groups=subgroup_means(strata, groups, names).drop(columns="outcome"),
    )
