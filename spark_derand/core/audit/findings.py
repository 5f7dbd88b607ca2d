"""What an audit measured. The gates judge it, and the report shows it."""

from dataclasses import dataclass

import pandas as pd

from spark_derand.core.audit.impact import Price
from spark_derand.core.audit.pairs.estimates import Estimate


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Subject:
    """What was audited, and when."""

    audited_at: str  # In UTC, as ISO 8601.
    input: str | None
    input_version: int | None
    model: str | None
    policy_fingerprint: str | None
    score_columns: tuple[str, ...]  # One, or one for each class.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RateFindings:
    rows: int  # With a decision, overridden or not.
    undecided: int
    classes: int  # Figures that name no class are the top one's.
    weight: str | None
    odds: float  # A budget's factor on the odds of every score, which all figures include.
    overridden: int
    altered: int
    some_altered: list[str]
    tolerance: float
    segment_tolerance: float
    surveyed_rows: int  # Segments and the price are measured on these.
    groups: pd.DataFrame
    segments: pd.DataFrame
    ranges: pd.DataFrame
    impact: pd.DataFrame
    overrides: pd.DataFrame
    price: Price
    alternatives: pd.DataFrame
    buckets: pd.DataFrame
    flags: list[str]  # What a reviewer must know, whatever the verdict.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PairFindings:
    radius: float
    metric: dict[str, str]  # Each feature's effect on the distance.
    similar: dict[str, str]  # How far similar rows may differ in each feature.
    example_pair: str
    every_pair: bool  # All were compared, so there is no sampling error.
    compared_pairs: int
    sampled_pairs: int  # Those of them that are similar.
    close_pairs: Estimate
    disagreement: Estimate
    forced: Estimate
    expected: Estimate
    coins: Estimate
    limit: Estimate
    stated_limit: float | None
    excess: Estimate  # Disagreement minus the limit that holds.
    needless: Estimate
    needless_apart: Estimate  # This and the next three leave out identical pairs, unless there are no others.
    needless_by_person: Estimate  # Each person counts once, however many are similar to them.
    parted: Estimate  # The share in different buckets, which `needless` is on average. Unknown with no policy.
    coins_spread: float  # The standard deviation of `needless` under real coin flips.
    across_groups: Estimate
    alpha: Estimate
    stated_alpha: float
    stated_beta: float
    score_violations: Estimate
    bands: pd.DataFrame
    worst_pairs: pd.DataFrame
    lookalikes: pd.DataFrame
    pockets: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Findings(PairFindings, RateFindings, Subject):
    pass
