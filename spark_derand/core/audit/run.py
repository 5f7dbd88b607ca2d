"""The audit's passes over a table: the ids, a survey, the totals, and the search for pairs."""

import numpy as np

from spark_derand.core.audit.alternatives import alternatives
from spark_derand.core.audit.census import take_census
from spark_derand.core.audit.findings import PairFindings, RateFindings
from spark_derand.core.audit.gates.pairs import is_close_call
from spark_derand.core.audit.impact import group_impact, impact_flags, price_of_randomising
from spark_derand.core.audit.overrides import audited, count_overrides
from spark_derand.core.audit.pairs.comparison import Comparison
from spark_derand.core.audit.pairs.estimates import UNKNOWN, Tally
from spark_derand.core.audit.pairs.examples import worst_pairs
from spark_derand.core.audit.pairs.pockets import find_pockets
from spark_derand.core.audit.pairs.search import find_more_pairs, find_pairs
from spark_derand.core.audit.plan import Plan
from spark_derand.core.audit.segment_rates import (
    SEGMENT_TOLERANCE,
    coarseness_flag,
    range_flag,
    range_rates,
    segment_rates,
)
from spark_derand.core.audit.survey import Survey, promised_features, take_survey
from spark_derand.core.audit.yardstick import fit_yardstick
from spark_derand.core.rates.allowance import Allowance
from spark_derand.core.rates.movement import narrowing, segment_movements
from spark_derand.core.tables.keys import require_unique_ids
from spark_derand.core.tables.rows import Rows
from spark_derand.core.threads import together

_SUSPECTS_A_PAIR = 1 / 200
_MOST_SUSPECT_VALUES = 1_000_000  # They come to the driver.


def run(everyone: Rows, plan: Plan) -> tuple[RateFindings, PairFindings]:
    table_rows = require_unique_ids(everyone, plan.ids)
    survey = take_survey(everyone, plan, table_rows)
    rates, pairs = together(
        lambda: _rate_findings(everyone.for_another_thread(), plan, survey, table_rows),
        lambda: _pair_findings(everyone, plan, survey),
        in_process=everyone.in_process,
    )
    return rates, pairs


def _rate_findings(everyone: Rows, plan: Plan, survey: Survey, table_rows: int) -> RateFindings:
    census, overrides = take_census(audited(everyone, plan), plan, survey), count_overrides(everyone, plan)
    allowance = Allowance(plan.tolerance, plan.policy, narrowing(segment_movements(plan.policy, survey.table)))
    overridden = int(overrides["rows"].iloc[0]) if len(overrides) else 0
    decided, impact = int(census.means["rows"].iloc[0]) + overridden, group_impact(census.means, overrides)
    top, rates = plan.scoring.top, plan.scoring.rates(census.means)
    segments, ranges = segment_rates(survey, plan, allowance), range_rates(survey, plan, allowance)
    flags = [
        census.direction_warning(plan),
        plan.policy.refit_advice if plan.policy else "",
        *impact_flags(impact, top),
        range_flag(ranges),
        coarseness_flag(segments, decided),
    ]
    return RateFindings(
        rows=decided,
        undecided=table_rows - decided,
        classes=plan.scoring.classes,
        weight=plan.scoring.weight,
        odds=plan.policy.odds if plan.policy else 1.0,
        overridden=overridden,
        altered=census.altered,
        some_altered=census.some_altered,
        tolerance=plan.tolerance,
        segment_tolerance=plan.tolerance + SEGMENT_TOLERANCE,
        surveyed_rows=len(survey.table),
        groups=allowance.judge_subgroups(rates).join(rates[["lottery", "cut", "id_hash"]]),
        segments=segments,
        ranges=ranges,
        impact=impact,
        overrides=overrides,
        price=price_of_randomising(survey, plan),
        alternatives=alternatives(census.means, census.strata, top),
        buckets=census.heaviest_buckets(),
        flags=[flag for flag in flags if flag],
    )


def _pair_findings(everyone: Rows, plan: Plan, survey: Survey) -> PairFindings:
    yardstick, promise = fit_yardstick(survey, plan), promised_features(everyone, plan)
    if promise is None and yardstick.is_users:
        promise = yardstick.features
    suspects = min(_SUSPECTS_A_PAIR, _MOST_SUSPECT_VALUES / max(len(plan.features), 10) / plan.max_pairs)
    comparison = Comparison(yardstick, promise, plan.scoring.classes, plan.alpha, plan.beta, plan.seed, suspects)
    found, rounds = find_pairs(everyone, plan, survey, comparison)
    tally, suspect_pairs = Tally(found, rounds, comparison.edges), [part.suspects for part in found]
    if plan.may_look_closer and survey.share == 1 and rounds > 1 and is_close_call(tally, has_policy=bool(plan.policy)):
        found, rounds = find_more_pairs(found, plan, survey, comparison)
        tally = Tally(found, rounds, comparison.edges)
    similar, alpha = tally.similar, tally.alpha()
    return PairFindings(
        radius=yardstick.radius,
        metric={feature.name: feature.describe() for feature in yardstick.features},
        similar=yardstick.in_units(),
        example_pair=yardstick.example,
        every_pair=rounds == 1,
        compared_pairs=tally.compared,
        sampled_pairs=similar.size,
        close_pairs=similar.count(),
        disagreement=similar.mean("observed"),
        forced=similar.mean("forced"),
        expected=similar.mean("expected"),
        coins=similar.mean("coins"),
        limit=similar.mean("limit"),
        stated_limit=plan.limit,
        excess=similar.excess(plan.limit),
        needless=similar.needless(),
        needless_apart=tally.apart.needless(),
        needless_by_person=tally.needless_by_person,
        parted=tally.apart.parted() if plan.policy else UNKNOWN,
        coins_spread=tally.coins_spread(),
        across_groups=similar.mean("split_across", among="across"),
        alpha=alpha,
        stated_alpha=plan.alpha,
        stated_beta=plan.beta,
        score_violations=similar.mean("violations"),
        # The paper's bound needs an alpha that the scores meet.
        bands=tally.band_table(max(plan.alpha, np.nan_to_num(alpha.value))),
        worst_pairs=worst_pairs([part.worst for part in found], yardstick.features, plan),
        lookalikes=worst_pairs([part.lookalikes for part in found], yardstick.features, plan),
        pockets=find_pockets(suspect_pairs, survey, yardstick.features),
    )
