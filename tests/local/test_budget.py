"""Budgets, and fits with several classes or with weights."""

import numpy as np
import pandas as pd
import pytest

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES, synthetic_applications
from spark_derand.core.fit import budget

CLASSES = ["decline", "refer", "approve"]


def winners(policy, table):
    return set(np.flatnonzero(policy.label(table).decision))


@pytest.mark.parametrize("most_kinds", [100_000, 2], ids=["two passes", "narrowed"])
def test_a_budget_goes_to_the_best_odds_against_the_threshold(loans, policy, monkeypatch, most_kinds):
    monkeypatch.setattr(budget, "_MOST_KINDS", most_kinds * 40)
    monkeypatch.setattr(budget, "_BINS", 16 if most_kinds == 2 else budget._BINS)
    table = loans.assign(score=np.random.default_rng(0).random(len(loans)))
    threshold = policy.label(table, details=True).threshold
    order = np.argsort((threshold / (1 - threshold) * (1 - table.score) / table.score).to_numpy())
    for places in (0, 1, 1000, 1001, 3999, 4000):
        limited = sd.Policy.from_json(policy.with_budget(table, places).to_json())
        assert winners(limited, table) == set(order[:places])
        assert limited.label(table, details=True).threshold.equals(threshold)
    assert [limited.decide(row) for row in table.head(5).to_dict("records")] == [1] * 5


def test_a_budget_is_a_new_policy_and_replaces_an_earlier_one(loans, policy):
    small = policy.with_budget(loans, 500)
    assert small.fingerprint != policy.fingerprint and "budget" in str(small)
    assert small.with_budget(loans, 900) == policy.with_budget(loans, 900)
    assert "to meet a budget" in str(small.explain(loans.iloc[0]))


def test_ties_and_certain_rows(loans, policy):
    triplets = pd.concat([loans.head(300)] * 3)
    with pytest.warns(UserWarning, match="fills 99 of it: the next rows are tied"):
        assert len(winners(policy.with_budget(triplets, 101), triplets)) == 99
    certain = loans.assign(score=np.select([loans.id < 50, loans.id < 100], [1.0, 0.5], 0.0))
    with pytest.raises(sd.DerandError, match="50 rows have a score of 1"):
        policy.with_budget(certain, 49)
    assert winners(policy.with_budget(certain, 50), certain) == set(range(50))
    with pytest.warns(UserWarning, match="fills 100 of it: no other row"):
        assert winners(policy.with_budget(certain, 200), certain) == set(range(100))
    for places, table, message in ((-1, loans, "budget is -1"), (0.5, loans, "whole"), (1, loans.head(0), "no rows")):
        with pytest.raises(sd.DerandError, match=message):
            policy.with_budget(table, places)


def with_classes(table):
    refer = (1 - table.score) * table.debt_ratio
    return table.assign(decline=1 - table.score - refer, refer=refer, approve=table.score)


@pytest.mark.newest
def test_every_class_keeps_its_rate_on_unseen_rows():
    train, test = with_classes(synthetic_applications(6000, 1)), with_classes(synthetic_applications(3000, 2))
    policy = sd.fit(train, CLASSES, FEATURES, "sex", seed=0)
    for table, allowed in ((train, 0.008), (test, 0.04)):
        decided = pd.get_dummies([policy.decide(row) for row in table.to_dict("records")]).to_numpy(float)
        assert (decided - table[CLASSES]).groupby(table.sex).mean().abs().max().max() < allowed
    as_array = sd.fit(train.assign(p=list(train[CLASSES].to_numpy())), "p", FEATURES, "sex", seed=0)
    assert as_array.fingerprint == policy.fingerprint
    with pytest.raises(sd.DerandError, match="has 3 classes"):
        policy.with_budget(train, 10)


@pytest.mark.newest
def test_each_class_has_its_probability_over_seeds():
    table = pd.DataFrame({"x": np.arange(60) ** 0.5, "a": 0.2, "b": 0.0, "c": 0.3, "d": 0.5})
    row = table.iloc[7].to_dict()
    found = [sd.fit(table, list("abcd"), "x", seed=seed, draws=2).decide(row) for seed in range(150)]
    assert np.bincount(found) / 150 == pytest.approx([0.2, 0, 0.3, 0.5], abs=0.12) and 1 not in found


def test_two_columns_decide_as_the_second_does(loans, policy):
    two = sd.fit(loans.assign(no=1 - loans.score), ["no", "score"], FEATURES, "sex", "repaid", seed=1)
    assert two.fingerprint == policy.fingerprint
    with pytest.raises(sd.DerandError, match=r"has a sum of 0\.9.*must sum to 1"):
        two.decide(loans.iloc[0].to_dict() | {"no": 0.4, "score": 0.5})


@pytest.mark.newest
def test_weights_keep_the_money_as_well_as_the_heads(loans):
    table = loans.assign(amount=np.random.default_rng(0).lognormal(0, 1.5, len(loans)))

    def errors(**settings):
        found = []
        for seed in range(3):
            error = sd.fit(table, "score", FEATURES, "sex", seed=seed, **settings).label(table).eval("decision - score")
            by_amount = (error * table.amount).groupby(table.sex).sum() / table.amount.groupby(table.sex).sum()
            found.append([by_amount.abs().max(), error.groupby(table.sex).mean().abs().max()])
        return np.mean(found, axis=0)

    weighted = errors(weight="amount")
    assert weighted[0] < errors()[0] / 2 and weighted[1] < 0.006
    for bad, message in ((-1.0, r"is -1\.0; a weight must"), (np.nan, "is null or NaN; a weight")):
        with pytest.raises(sd.DerandError, match=message):
            sd.fit(table.assign(amount=table.amount.mask(table.id == 3, bad)), "score", FEATURES, weight="amount")
