"""An audit as a list of figures: the rows of a history table, and the flat metrics."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from spark_derand.core.audit.alternatives import METHODS
from spark_derand.core.audit.findings import Findings
from spark_derand.core.audit.gates.base import Gate
from spark_derand.core.audit.pairs.estimates import Estimate
from spark_derand.core.rates.groups import EVERYBODY

_ESTIMATES = (
    "close_pairs disagreement forced expected coins limit needless needless_by_person across_groups alpha "
    "score_violations"
)


class Figure(NamedTuple):
    """What is unknown, or does not apply, is None."""

    metric: str
    attribute: str | None
    group_name: str | None
    outcome: int | None
    rows: int
    value: float | None
    low: float | None
    high: float | None
    expected: float | None
    passed: bool | None


def figures_of(found: Findings, gates: Mapping[str, Gate]) -> list[Figure]:
    def figure(metric: str, **known: Any) -> Figure:
        types = {"outcome": int, "rows": int, "passed": bool, "attribute": str, "group_name": str}
        given = {name: types.get(name, float)(value) for name, value in known.items() if not pd.isna(value)}
        return Figure._make(({"metric": metric, "rows": found.rows} | given).get(name) for name in Figure._fields)

    def rate(metric: str, row: Any, **names: Any) -> Figure:
        interval = Estimate(row.rate, row.low, row.high)._asdict()
        metric = "weighted_" * row.weighted + metric + f"_class_{row.decided}" * (found.classes > 2)
        return figure(metric, **names, **interval, rows=row.rows, expected=row.mean_score, passed=row.passed)

    ways = found.alternatives.set_index("method")
    model, ours = (ways.loc[[METHODS[name]]].itertuples() for name in ("score", "decision"))
    return [
        *(figure(f"gate_{n}", passed={"passed": True, "failed": False}.get(g.status)) for n, g in gates.items()),
        *(figure(name, **getattr(found, name)._asdict()) for name in _ESTIMATES.split()),
        figure("radius", value=found.radius),
        figure("overridden", value=found.overridden),
        *(
            rate("rate", row, attribute=row.attribute, group_name=row.group, outcome=row.outcome)
            for row in found.groups.itertuples()
        ),
        *(
            rate("worst_segment", row, attribute=row.column, group_name=row.segment)
            for row in found.segments.head(1).itertuples()
        ),
        *(
            figure(
                "impact_ratio",
                **Estimate(row.ratio, row.ratio_low, row.ratio_high)._asdict(),
                attribute=row.attribute,
                group_name=row.group,
                rows=row.rows,
                expected=row.model_ratio,
            )
            for row in found.impact.itertuples()
        ),
        *(
            figure(gap, attribute=decided.attribute, value=getattr(decided, gap), expected=getattr(intended, gap))
            for intended, decided in zip(model, ours, strict=True)
            for gap in ("parity_gap", "odds_gap")
        ),
    ]


def metrics_of(found: Findings, figures: list[Figure]) -> dict[str, float]:
    """Names hold only what MLflow accepts. What is unknown is left out."""
    flat = {"rows": found.rows, "undecided": found.undecided, "altered": found.altered, "pockets": len(found.pockets)}
    metrics = {name: float(value) for name, value in flat.items()}
    for figure in figures:
        if "worst_segment" in figure.metric:
            metrics["worst_segment_error"] = float(found.segments["error"].abs().max())
        elif figure.metric.startswith("gate_") and figure.passed is not None:
            metrics[figure.metric] = float(figure.passed)
        elif figure.value is not None:
            outcome = None if figure.outcome is None else f"outcome_{figure.outcome}"
            parts = [p for p in (figure.metric, figure.attribute, figure.group_name, outcome) if p and p != EVERYBODY]
            name = ".".join("".join(c if c.isalnum() or c in "-_" else "_" for c in part[:60]) for part in parts)
            while name in metrics:  # Two groups may differ only in signs that a name cannot hold.
                name += "_"
            metrics[name] = figure.value
    return metrics
