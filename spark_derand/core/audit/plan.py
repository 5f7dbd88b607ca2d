"""The audit's settings."""

from dataclasses import dataclass

from spark_derand.core.fit.fitting import check_number
from spark_derand.core.policy.definition import Definition
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.rule.features import Feature

LEAST_ROUNDS = 16  # Independent searches for pairs. Their spread gives the intervals.
USUAL_PAIRS, MOST_PAIRS = 1_000_000, 500_000_000
MOST_RADIUS = 0.9


@dataclass(frozen=True)
class Plan:
    policy: Definition | None
    features: tuple[Feature, ...]  # The yardstick's. Settings that are open come from the data.
    features_are_policys: bool
    width: float | None
    radius: float | None
    ids: tuple[str, ...]
    scoring: Scoring
    decision: str
    groups: tuple[str, ...]
    outcome: str | None
    max_pairs: int
    may_look_closer: bool  # With more pairs, since the user set no bound.
    seed: str
    tolerance: float
    limit: float | None
    alpha: float
    beta: float
    intersections: bool
    show_values: bool

    def __post_init__(self) -> None:
        for setting, low, high in (("width", 1e-3, 1e3), ("radius", 0, MOST_RADIUS), ("limit", 0, 1)):
            if (value := getattr(self, setting)) is not None:
                check_number(setting, value, low, high)
        check_number("max_pairs", self.max_pairs, LEAST_ROUNDS, MOST_PAIRS, whole=True)
        check_number("tolerance", self.tolerance, 0, 1)
        check_number("alpha", self.alpha, 0, 1e9)
        check_number("beta", self.beta, 0, 1)
