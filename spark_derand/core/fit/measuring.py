"""What a policy says of its own fit. It is worked out after the thresholds are final, and changes nothing."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from spark_derand.core.fit.partitions import Partition, many_totals
from spark_derand.core.fit.search import Rehearsal, Search
from spark_derand.core.fit.slots import Layout, Links
from spark_derand.core.fit.tallies import Tallies, Tally
from spark_derand.core.fit.watched import worst_segment
from spark_derand.core.policy.measured import Measured, RateAtFit, SegmentsAtFit, Step
from spark_derand.core.rates.allowance import allowed_error
from spark_derand.core.rule.seeds import Stream

CUT, ONE_THRESHOLD, FEATURE_HASH, ID_HASH = ("cut at 0.5", "single threshold", "hash of the features", "hash of the id")
_TRIALS = 16


def measure_balanced(
    search: Search, tried: Sequence[Rehearsal], chosen: Rehearsal, tallies: Tallies, thresholds: np.ndarray
) -> Measured:
    """`thresholds` is by slot."""
    steps = tuple(_step(search, each) for each in tried)
    return _measure(search, _step(search, chosen), steps, tallies, thresholds, chosen.layout.slot)


def measure_plain(search: Search, thresholds: np.ndarray) -> Measured:
    """For a hash of the features. `thresholds` is by row of the sample."""
    sample, slot = search.sample, np.arange(len(search.sample))
    hashed = next(step for step in _alternatives(search) if step.method == FEATURE_HASH)
    buckets = round(len(sample.distinct_rows) * sample.table_rows / sample.copies.sum())
    chosen = replace(hashed, buckets=buckets, heaviest_bucket=0.0, pairs_split=None, needless_splits=None)
    tallies = search.watched.tallies(Layout((), slot, Links.none(len(slot))))
    return _measure(search, chosen, (chosen,), tallies, thresholds, slot)


def _measure(
    search: Search, chosen: Step, tried: tuple[Step, ...], tallies: Tallies, thresholds: np.ndarray, slot: np.ndarray
) -> Measured:
    watched, sample = search.watched, search.sample
    decided = (sample.score >= thresholds[slot]) - sample.score
    spread = sample.score * (1 - sample.score)
    figures = _figures(*(sample.total(sample.rows * each) for each in (1.0, sample.score, decided, spread)))
    groups, segments = (
        [_totals(tally, part, thresholds[tally.slot]) for tally in each for part in tally.partitions]
        for each in (tallies.groups, tallies.segments)
    )
    # The last of each are the head counts of the highest class.
    for rates, found in zip(watched.group_rates, groups[-len(watched.group_rates) :], strict=True):
        figures[:, rates.subgroups] = found
    weight = np.ones(len(sample)) if sample.weight is None else sample.weight
    return Measured(
        tolerance=search.tolerance,
        max_bucket=search.max_bucket,
        rows=sample.table_rows,
        effective_rows=round(float(sample.table_rows / np.average(weight**2, weights=sample.rows)), 1),
        sampled_rows=int(sample.copies.sum()),
        close_pairs=len(search.pairs.share),
        chosen=chosen,
        tried=tried,
        alternatives=_alternatives(search) if len(search.pairs.share) else (),
        cells=tuple(
            RateAtFit(*name, round(rows), *map(figure, rest))
            for name, (rows, *rest) in zip(sample.subgroups.names, figures.T.tolist(), strict=True)
        ),
        segments=tuple(
            SegmentsAtFit(column, tuple(map(round, rows.tolist())), *(tuple(map(figure, each)) for each in rest))
            for column, (rows, *rest) in zip(
                watched.segments, segments[len(segments) - len(watched.segments) :], strict=True
            )
        ),
    )


def _totals(tally: Tally, part: Partition, thresholds: np.ndarray) -> np.ndarray:
    score = tally.score
    return _figures(part.total(1.0), *map(part.total, (score, (score >= thresholds) - score, score * (1 - score))))


def _figures(rows: np.ndarray, score: np.ndarray, error: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """From sums to rows, mean score, error and the noise of coins."""
    return np.stack([rows, *(each / np.maximum(rows, 1e-9) for each in (score, error, np.sqrt(variance)))])


def _step(search: Search, rehearsal: Rehearsal) -> Step:
    pairs, slot = search.pairs, rehearsal.layout.slot
    buckets, has_pairs = int(np.count_nonzero(np.bincount(slot))), len(pairs.share) > 0
    return Step(
        method=f"{buckets:,} buckets",
        buckets=buckets,
        heaviest_bucket=figure(rehearsal.heaviest),
        passed=bool(rehearsal.passed),
        error=figure(rehearsal.errors.max()),
        segment_error=figure(rehearsal.segment_error),
        pairs_split=figure(pairs.parted(slot)) if has_pairs else None,
        needless_splits=figure(rehearsal.needless * pairs.coin_splits) if has_pairs else None,
    )


def _alternatives(search: Search) -> tuple[Step, ...]:
    """Simpler ways to decide."""
    sample, watched, coin_splits = search.sample, search.watched, figure(search.pairs.coin_splits)
    rows, spread = sample.total(sample.rows), sample.rows * sample.score * (1 - sample.score)
    allowed = allowed_error(search.tolerance, sample.total(spread) / rows**2, rows)
    view = watched.views[-1]

    def decided(thresholds: np.ndarray | float) -> np.ndarray:
        """Each row's decision minus its score, times the rows that it stands for."""
        return ((sample.score >= thresholds) - sample.score) * sample.rows

    dice = Stream(search.seed).fractions("alternatives", _TRIALS * len(sample.score)).reshape(_TRIALS, -1)
    # A row of the sample stands for many, whose coins would partly cancel.
    by_id, by_features = np.sqrt(1 / sample.rows), np.sqrt(sample.copies / sample.rows)
    trials = [(CUT, decided(0.5)), *((ONE_THRESHOLD, decided((at + 0.5) / _TRIALS)) for at in range(_TRIALS))]
    trials += [(FEATURE_HASH, decided(each[sample.distinct]) * by_features) for each in dice]
    trials += [(ID_HASH, decided(each) * by_id) for each in dice]
    methods, errors = map(np.array, zip(*trials, strict=True))
    of_groups, of_segments = np.array(list(map(sample.total, errors))), many_totals(view.segments, errors)

    def step(method: str, splits: float) -> Step:
        groups, *segments = (np.square(each[methods == method]).mean(axis=0) for each in (of_groups, *of_segments))
        groups = np.sqrt(groups) / rows
        worst = figure(groups.max()), figure(worst_segment(view, segments))
        return Step(method, None, None, bool((groups <= allowed).all()), *worst, float(splits > 0), splits)

    return step(CUT, 0.0), step(ONE_THRESHOLD, 0.0), step(FEATURE_HASH, coin_splits), step(ID_HASH, coin_splits)


def figure(value: float) -> float:
    return round(float(value), 6) + 0.0
