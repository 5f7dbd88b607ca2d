"""The check, the audit and diff with several classes, weights and a budget, against brute force."""

import numpy as np
import pytest

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES, synthetic_applications
from spark_derand.api.tables import rows_of
from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.rates import drift
from spark_derand.core.rates.scoring import Scoring, split_chances

CLASSES = ["decline", "refer", "approve"]


def with_classes(table):
    f = table.score
    return table.assign(decline=(1 - f) ** 2, refer=2 * f * (1 - f), approve=f**2).drop(columns="score")


def by_coins(table, seed):
    chance = np.random.default_rng(100 + seed).random(len(table))
    return table.assign(decision=(chance < table.approve) * 1 + (chance < table.approve + table.refer))


@pytest.fixture(scope="module")
def three(loans):
    return sd.fit(with_classes(loans), CLASSES, FEATURES, "sex", seed=1, weight="income")


def test_split_chances_against_a_grid_of_thresholds():
    p, q = np.random.default_rng(0).dirichlet(np.ones(4), (2, 50))
    a, b = (np.cumsum(each[:, ::-1], axis=1)[:, -2::-1].T for each in (p, q))
    grid = np.linspace(0, 1, 20_001)[:, None, None]
    forced, coins = split_chances(ArrayOps(), list(a), list(b))
    assert forced == pytest.approx(((a >= grid).sum(axis=1) != (b >= grid).sum(axis=1)).mean(axis=0), abs=1e-3)
    assert coins == pytest.approx(1 - (p * q).sum(axis=1))


def test_every_class_is_reported_by_head_and_by_weight(three):
    decided = three.label(with_classes(synthetic_applications(5000, 1)))
    found, women = sd.audit(decided, three, id="id"), decided[decided.sex == "female"]
    assert found.passed and found.needless.high < 0.6 and "class 1, by weight" in found.to_html()
    rates = found.groups.query("group == 'female'").set_index(["decided", "weighted"])
    for (at, weighted), row in rates.iterrows():
        w, p = women.income if weighted else women.income * 0 + 1, women[CLASSES[at]]
        assert (row.rate, row.mean_score) == pytest.approx(
            [np.average(x, weights=w) for x in (women.decision == at, p)]
        )
        assert row.high - row.rate == pytest.approx(1.96 * np.sqrt((w**2 * p * (1 - p)).sum()) / w.sum())
    assert len(rates) == 6 and found.metrics()["weighted_rate_class_1.sex.female"] == rates.rate[1, True]
    assert found.impact.rate[0] == pytest.approx((women.decision == 2).mean())


@pytest.mark.newest
def test_coins_keep_the_rates_and_never_pass(loans):
    for seed in range(4):
        table = by_coins(with_classes(loans), seed)
        table = table.assign(p=list(table[CLASSES].to_numpy()), amount=table.income**2)
        found = sd.audit(
            table, id="id", features=FEATURES, score=[CLASSES, "p"][seed % 2], groups="sex", weight="amount"
        )
        assert [gate.status for gate in found.gates.values()] == ["skipped", "passed", "passed", "failed"]
        assert found.needless.value == pytest.approx(1, abs=4 * found.coins_spread)


@pytest.mark.newest
def test_a_fault_in_a_lower_class_or_in_the_money_alone_is_caught(three):
    decided = three.label(with_classes(synthetic_applications(20_000, 1))).assign(amount=1.0)
    declined = decided.assign(decision=decided.decision.mask((decided.decision == 1) & (decided.id % 3 == 0), 0))
    favoured = decided.assign(amount=np.where(decided.decision == 2, 2.0, 1.0))
    for table, words in ((decided, None), (declined, " decided 0"), (favoured, "by weight")):
        rows, scoring = rows_of(table), Scoring.of(three.definition, weight="amount")
        said = drift.check(drift.measure(rows, scoring, ["sex"]), three.definition, 0.01, [rows])
        assert words in said if words else said is None
        assert sd.audit(table, three, id="id", weight="amount", max_pairs=99).groups.passed.all() == (not words)


def test_a_budget_is_judged_against_the_shifted_scores(loans, policy):
    tight = policy.with_budget(loans, 1500)
    decided, odds = tight.label(loans), tight.definition.odds * loans.score / (1 - loans.score)
    found = sd.audit(decided, tight, id="id")
    assert found.groups.mean_score[0] == pytest.approx((odds / (1 + odds)).mean())
    assert found.gates["replay"].status == found.gates["rates"].status == "passed" and "has a budget" in str(found)
    flips = sd.diff(decided, tight.label(loans.assign(score=loans.score**1.2)), id="id", policy=tight)
    assert flips.causes["score"] == flips.flipped > 0


@pytest.mark.parametrize("with_policy", [True, False])
def test_diff_counts_moves_up_and_down(loans, three, with_policy):
    moved = loans.assign(score=loans.score ** np.where(loans.id % 2, 0.7, 1.4))
    before, after = (three.label(with_classes(table)) for table in (loans, moved))
    found = sd.diff(before, after, id="id", **{"policy": three} if with_policy else {"score": CLASSES})
    assert (found.gained, found.lost) == (
        (after.decision > before.decision).sum(),
        (after.decision < before.decision).sum(),
    )
    assert found.causes["score"] == found.flipped and "to a higher class" in found.to_html()
