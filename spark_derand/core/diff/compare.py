"""Who flipped between two tables of decisions, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from spark_derand.core.diff.causes import CAUSES, cause_of_flip, possible_causes
from spark_derand.core.diff.sides import Side
from spark_derand.core.ops.base import Value
from spark_derand.core.policy.definition import Definition
from spark_derand.core.rates.scoring import split_chances
from spark_derand.core.rates.totals import collect_strata, fraction_sums, stratum_keys, subgroup_means, total
from spark_derand.core.tables.labelling import BUCKET, FINGERPRINT, OVERRIDE_REASON, REASON, check_join
from spark_derand.core.tables.rows import NO_FLAG, Rows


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
    both = _joined(before, after, policy, ids, groups)
    ops, classes = both.ops, before.scoring.classes
    was, now = (ops.share(both.flag(name, classes)) for name in ("old_decision", "decision"))
    old, new = (
        [ops.share(ops.where(ops.is_missing(x), 0.0, x)) for x in (both[f"{side}{at}"] for at in range(classes - 1))]
        for side in ("old_chance", "chance")
    )
    # Each sum costs a step for every row. One key for all that a row can be counted as costs one.
    cause = ops.where(was == now, 0, cause_of_flip(both, old, new, was, now))
    keys = {"change": ((was - NO_FLAG) * (classes + 1) + (now - NO_FLAG)) * len(CAUSES) + cause}
    keys |= {f"group{at}": both.raw(f"group{at}") for at in range(len(groups))}
    least, coins = split_chances(ops, old, new)
    changes = both.group(keys, fraction_sums(ops, least=least, coins=coins))
    strata = collect_strata(changes, groups, (classes + 1) ** 2 * len(CAUSES))
    return _summary(strata, groups, possible_causes(both), classes)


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
    return before.rows.full_join(after.rows, ids, {f"old_{name}": value for name, value in old.items()}, new)


def _digests_of_other_columns(before: Side, after: Side, ids: Sequence[str]) -> list[Value]:
    """Any of them may be a feature."""
    scores = [score] if isinstance(score := before.scoring.score, str) else score
    ours = {name.lower() for name in (*ids, *scores, before.decision, BUCKET, REASON, FINGERPRINT, OVERRIDE_REASON)}
    sides = before.rows, after.rows
    others = [
        name
        for name in before.rows.columns
        if name.lower() not in ours and all(rows.has_kind(name) and not rows.noted_fingerprint(name) for rows in sides)
    ]
    return [rows.ops.bits(rows.digest([*ids, *others]), 12, 52) * 1.0 for rows in sides]


def _summary(strata: pa.Table, groups: Sequence[str], causes: Sequence[str], classes: int) -> Churn:
    rows, (pair, cause) = total(strata, "rows"), divmod(total(strata, "change"), len(CAUSES))
    was, now = (each + NO_FLAG for each in divmod(pair, classes + 1))
    counted = {"before": was == classes - 1, "after": now == classes - 1, "flipped": was != now, "gained": now > was}
    counted |= {f"by_{name}": (was != now) & (cause == at) for at, name in enumerate(causes)}
    for name, holds in counted.items():
        strata = strata.append_column(name, [rows * holds])
    shared, names = strata.filter((was != NO_FLAG) & (now != NO_FLAG)), [*counted, "least", "coins"]
    sums = {name: total(shared, name).sum().item() for name in ("rows", *names)}
    return Churn(
        rows=sums["rows"],
        classes=classes,
        only_before=int(rows[now == NO_FLAG].sum()),
        only_after=int(rows[was == NO_FLAG].sum()),
        flipped=sums["flipped"],
        gained=sums["gained"],
        lost=sums["flipped"] - sums["gained"],
        causes={name: sums[f"by_{name}"] for name in causes},
        least_flips=sums["least"],
        coin_flips=sums["coins"],
        groups=subgroup_means(shared, groups, names).drop(columns="outcome"),
    )
