"""`sd.audit`."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from spark_derand.api.policy import Policy
from spark_derand.api.tables import Names, column_name, is_name_list, listed, rows_of, with_column
from spark_derand.core.audit.figures import Figure, figures_of, metrics_of
from spark_derand.core.audit.findings import Findings
from spark_derand.core.audit.gates import CHECKS, verdict_of
from spark_derand.core.audit.gates.base import Gate
from spark_derand.core.audit.plan import USUAL_PAIRS, Plan
from spark_derand.core.audit.run import run
from spark_derand.core.audit.yardstick import specs_of
from spark_derand.core.fit.fitting import typed_features
from spark_derand.core.plain import plain
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.rule.features import Feature
from spark_derand.core.tables.labelling import DECISION
from spark_derand.errors import SettingsError
from spark_derand.report import in_notebook, text

JSON_VERSION = 1  # Keys are only ever added.
_USUAL_TOLERANCE = 0.01


class Audit(Findings):
    """The figures, and the gates that judge them. It prints as a summary, and shows as the report in a notebook."""

    @cached_property
    def gates(self) -> dict[str, Gate]:
        return {name: check.judge(self) for name, check in CHECKS.items()}

    @property
    def verdict(self) -> str:
        """One of "passed", "failed" and "inconclusive"."""
        return verdict_of(self.gates)

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def figures(self) -> list[Figure]:
        """The rows that the audit adds to a history table."""
        return figures_of(self, self.gates)

    def metrics(self) -> dict[str, float]:
        """A flat dict of numbers, for MLflow and the like."""
        return {"passed": float(self.passed)} | metrics_of(self, self.figures())

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON takes. What is unknown is None."""
        verdict = {"version": JSON_VERSION, "passed": self.passed, "verdict": self.verdict, "gates": self.gates}
        return plain(verdict) | plain(self)

    def to_html(self) -> str:
        """One self-contained page for a reviewer."""
        from spark_derand.report import pages

        return pages.audit_page(self, self.gates)

    def _repr_html_(self) -> str | None:
        return in_notebook(self.to_html)

    def __repr__(self) -> str:
        return text.audit_text(self, self.gates)


def audit(
    decided: Any,
    policy: Policy | None = None,
    *,
    id: Names,
    radius: float | None = None,
    max_pairs: int | None = None,
    seed: int = 0,
    score: Any = None,
    decision: str = DECISION,
    groups: Names = None,
    outcome: Any = None,
    weight: Any = None,
    features: Iterable[str | Feature] | None = None,
    width: float | None = None,
    tolerance: float | None = None,
    limit: float | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    intersections: bool = False,
    show_values: bool = False,
    model: str | None = None,
    input_name: str | None = None,
    input_version: int | None = None,
) -> Audit:
    """Check that the decisions match the model, and measure how they treat similar rows and each group.

    The score, groups, outcome, weight, tolerance and features are the policy's unless given. For decisions made by
    something else, give `features` and no policy. Who is similar comes from the data, or from `width` and `radius`.
    `limit` is the most disagreement allowed among similar pairs. Scores are checked against
    |f - f'| <= `alpha` d + `beta`. Individuals' feature values appear only with `show_values`. `model`, `input_name`
    and `input_version` are for the report.
    """
    definition = policy.definition if policy else None
    if not is_name_list(score):
        decided, score = with_column(decided, score, "score")
    decided, weight = with_column(decided, weight, "weight")
    decided, outcome = with_column(decided, outcome, "outcome")
    everyone = rows_of(decided, listed(id))
    everyone.require_kind(decision := column_name(decision, "decision"), "flag")
    specs = given = list(listed(features))
    if definition:
        specs = specs or specs_of(definition)
        groups = definition.groups if groups is None else groups
        tolerance = definition.tolerance if tolerance is None else tolerance
        if outcome is None and definition.outcome and everyone.has(definition.outcome):
            outcome = definition.outcome  # Outcomes arrive long after decisions, so they may be absent.
        if weight is None and definition.weight and everyone.has(definition.weight):
            weight = definition.weight
    elif not specs:
        raise SettingsError("Give a policy, or `features`: the columns that make two people alike.")
    plan = Plan(
        policy=definition,
        features=tuple(typed_features(everyone, specs)),
        features_are_policys=not given,
        width=width,
        radius=radius,
        ids=listed(id),
        scoring=Scoring.of(definition, score, weight) if definition else Scoring.found_in(everyone, score, weight),
        decision=decision,
        groups=tuple(dict.fromkeys(map(everyone.resolve, listed(groups)))),
        outcome=outcome,
        max_pairs=USUAL_PAIRS if max_pairs is None else max_pairs,
        may_look_closer=max_pairs is None,
        seed=f"audit/{seed}",
        tolerance=_USUAL_TOLERANCE if tolerance is None else tolerance,
        limit=limit,
        alpha=alpha,
        beta=beta,
        intersections=intersections,
        show_values=show_values,
    )
    rates, pairs = run(everyone, plan)
    return Audit(
        audited_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        input=input_name,
        input_version=input_version,
        model=model,
        policy_fingerprint=policy.fingerprint if policy else None,
        score_columns=listed(plan.scoring.score),
        **vars(rates),
        **vars(pairs),
    )
