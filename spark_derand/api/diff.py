"""`sd.diff`."""

from collections.abc import Sequence
from typing import Any

from spark_derand.api.policy import Policy
from spark_derand.api.tables import Names, column_name, is_name_list, listed, on_spark, rows_of
from spark_derand.core.diff.compare import Churn, compare
from spark_derand.core.diff.sides import Side
from spark_derand.core.plain import plain
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.tables.labelling import DECISION
from spark_derand.report import in_notebook, text


class Diff(Churn):
    """Who flipped, and why."""

    def to_dict(self) -> dict[str, Any]:
        return plain(self)

    def to_html(self) -> str:
        from spark_derand.report import pages

        return pages.diff_page(self)

    def _repr_html_(self) -> str | None:
        return in_notebook(self.to_html)

    def __repr__(self) -> str:
        return text.diff_text(self)


def diff(
    before: Any,
    after: Any,
    *,
    id: Names,
    policy: Policy | None = None,
    groups: Names = None,
    score: str | Sequence[str] | None = None,
    decision: str = DECISION,
) -> Diff:
    """Count the decisions that differ between two labelled tables, and put each down to a cause.

    `policy` is the one that decided `before`. With it, or with the thresholds of `details=True`, every flip gets
    a cause. Without, a row whose score and other columns both changed is "unknown".
    """
    on_spark(before, after)
    ids, definition = listed(id), policy.definition if policy else None
    score = score if is_name_list(score) else column_name(score, "score")
    tables, decision = [rows_of(table, ids) for table in (before, after)], column_name(decision, "decision")
    scoring = Scoring.of(definition, score) if definition else Scoring.found_in(tables[0], score)
    old, new = (Side(rows, rows.where_present(decision), scoring, decision) for rows in tables)
    groups = listed(definition.groups if definition and groups is None else groups)
    return Diff(**vars(compare(old, new, definition, ids, groups)))
