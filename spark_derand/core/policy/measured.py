"""What a balanced fit measured on its table. Rates and errors are shares of 1. It has no part in any decision.

Rates count heads. With several classes they are the highest one's.
"""

import msgspec

from spark_derand.core.rule.features import Bands, Listed


class RateAtFit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Everybody, a group, or a group with one outcome."""

    attribute: str
    group: str
    outcome: int | None
    rows: int
    mean_score: float
    error: float  # Rate minus mean score.
    noise: float  # The standard deviation of that under independent coins.


class SegmentsAtFit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One column's segments, with the same figures for each of them."""

    segments: Bands | Listed
    rows: tuple[int, ...]
    mean_score: tuple[float, ...]
    error: tuple[float, ...]
    noise: tuple[float, ...]


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One way to decide, rehearsed on the sample. Errors are the worst rate's: root mean square over rehearsals."""

    method: str
    buckets: int | None
    heaviest_bucket: float | None
    passed: bool
    error: float
    segment_error: float
    pairs_split: float | None  # The share of close pairs in different buckets, weighted as `fit` weighs them.
    needless_splits: float | None  # Their disagreement beyond what one shared threshold gives.


class Measured(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tolerance: float
    max_bucket: float
    rows: int
    effective_rows: float  # Under the weights: the square of their sum, over the sum of their squares.
    sampled_rows: int
    close_pairs: int
    chosen: Step
    tried: tuple[Step, ...]
    alternatives: tuple[Step, ...]
    cells: tuple[RateAtFit, ...]
    segments: tuple[SegmentsAtFit, ...]

    @property
    def options(self) -> tuple[Step, ...]:
        return (*self.tried, *self.alternatives)
