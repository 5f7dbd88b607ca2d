"""A bounded sample of rows on the driver. It sets the yardstick, plans the search for pairs, and measures segments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh64_hexdigest

from spark_derand.core.audit.overrides import audited
from spark_derand.core.audit.plan import Plan
from spark_derand.core.fit.sampling import row_budget
from spark_derand.core.ops.base import Value
from spark_derand.core.rates.groups import group_labels
from spark_derand.core.rates.movement import watched_columns
from spark_derand.core.rates.segments import segment_column
from spark_derand.core.rates.totals import stratum_keys
from spark_derand.core.rule import hashing
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.seeds import Stream
from spark_derand.core.tables.arrow_rows import canonical_columns
from spark_derand.core.tables.rows import Rows
from spark_derand.core.values.kinds import ARRAY_KINDS

SURVEYED_ROWS = 100_000


@dataclass(frozen=True)
class Survey:
    table: pa.Table  # In the order of a hash of the id, so its first rows are a sample too.
    share: float  # Of the audited rows.
    most_rows: int  # Fewer than `SURVEYED_ROWS` where rows are wide.
    groups: dict[str, pd.Categorical]  # Each row's group, by attribute.

    def __getitem__(self, name: str) -> np.ndarray:
        return canonical_columns(self.table, [name])[0]

    def stored(self, feature: Feature) -> pa.Array | None:
        """A number's doubles, or a category's values as they are stored."""
        name = feature_column(feature) if feature.form == "real" else raw_column(feature)
        return self.table[name].combine_chunks() if self.table.schema.get_field_index(name) >= 0 else None


def feature_column(feature: Feature) -> str:
    """Named by a hash: a user's name may hold what Spark or Arrow would read as a path."""
    return f"{feature.form}_{xxh64_hexdigest(feature.name.lower().encode())}"


def chance_columns(classes: int) -> list[str]:
    return [*(f"chance{at}" for at in range(1, classes - 1)), "score"]


def chances_in(table: pa.Table, classes: int) -> list[np.ndarray]:
    return [table[name].to_numpy().clip(0, 1) for name in chance_columns(classes)]


def raw_column(feature: Feature) -> str:
    return f"raw_{feature_column(feature)}"


def feature_values(table: pa.Table, features: tuple[Feature, ...]) -> list[Value]:
    return canonical_columns(table, [feature_column(feature) for feature in features])


def row_chance(rows: Rows, plan: Plan, purpose: str) -> Value:
    """A number in [0, 1) for each row, from its id alone. So a filter on it passes below a lazy `label`."""
    return hashing.uniform(rows.ops, rows.digest(plan.ids), Stream(plan.seed).word(purpose))


def sampled(everyone: Rows, plan: Plan, purpose: str, share: float) -> Rows:
    return audited(everyone if share >= 1 else everyone.where(row_chance(everyone, plan, purpose) < share), plan)


def promised_features(rows: Rows, plan: Plan) -> tuple[Feature, ...] | None:
    """The policy's own metric, in which its pair bound is stated, if the table has its columns."""
    return plan.policy.features if plan.policy and all(rows.has(f.name) for f in plan.policy.features) else None


def pair_values(rows: Rows, plan: Plan) -> dict[str, Value]:
    """All that the search for pairs reads of a row."""
    key = rows.ops.share(rows.digest(plan.ids))
    return {
        "key": key,
        **dict(zip(chance_columns(plan.scoring.classes), plan.scoring.chances(rows), strict=True)),
        "decision": rows.flag(plan.decision, plan.scoring.classes),
        "groups": rows.digest(plan.groups) if plan.groups else key * 0,
        "bucket": key * 0 + plan.policy.rule.bucket(rows) if plan.policy else key * 0,
        **{f"id{at}": rows.raw(name) for at, name in enumerate(plan.ids)},
        **stratum_keys(rows, plan.groups, None),
        **{feature_column(f): rows.feature(f) for f in (*plan.features, *(promised_features(rows, plan) or ()))},
        **{raw_column(f): rows.raw(f.name) for f in plan.features if plan.show_values and f.kind not in ARRAY_KINDS},
    }


def take_survey(everyone: Rows, plan: Plan, table_rows: int) -> Survey:
    most_rows = row_budget(everyone, plan.features, SURVEYED_ROWS)
    # The search for pairs reads twice as many rows. If that is all of them, one pass serves both.
    share = 1.0 if table_rows <= 2 * most_rows else most_rows / table_rows
    rows = sampled(everyone, plan, "survey", share)
    values = pair_values(rows, plan)
    values |= stratum_keys(rows, plan.groups, plan.outcome, plan.scoring.classes)
    values |= watched_columns(rows, plan.policy, plan.scoring.models_chances(rows)[-1])
    values |= {"weight": rows.weight(plan.scoring.weight)} if plan.scoring.weight else {}
    for feature in plan.features:
        if feature.form != "real" and (column := segment_column(rows, feature)) is not None:
            values[raw_column(feature)] = column
    table = rows.collect(values).sort_by("key")
    groups = {name: pd.Categorical(labels) for name, labels in group_labels(table, plan.groups).items()}
    return Survey(table, share, most_rows, groups)
