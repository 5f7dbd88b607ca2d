"""The search for pairs, against brute force."""

import numpy as np
import pandas as pd
import pytest

import spark_derand as sd
from benchmarks.audit_power import most_crowded
from spark_derand.api.synthetic import FEATURES, synthetic_applications
from spark_derand.core.audit.pairs import search
from tests.helpers import plain


def all_distances(table, policy):
    """From the closed forms."""
    agree = np.ones((len(table),) * 2)
    for feature in policy.features:
        x = table[feature.name].to_numpy()
        if isinstance(feature, sd.Number):
            agree *= np.maximum(0, 1 - np.abs(x[:, None] - x) / feature.width)
        else:
            codes = pd.factorize(x)[0]
            agree *= np.where(codes[:, None] == codes, 1, 1 - feature.weight)
    return (1 - agree).round(12)


def brute_force(table, policy):
    a, b = np.nonzero(np.triu(all_distances(table, policy) <= 0.25, 1))
    decision, f = table.decision.to_numpy(), table[policy.definition.score].to_numpy()
    split, forced, coins = (
        np.mean(decision[a] != decision[b]),
        np.abs(f[a] - f[b]).mean(),
        f[a] + f[b] - 2 * f[a] * f[b],
    )
    needless = (split - forced) / (coins.mean() - forced)
    return {"close_pairs": len(a), "disagreement": split, "forced": forced, "needless": needless}


def audit(table, policy, **settings):
    return sd.audit(table, policy, id="id", features=policy.features, radius=0.25, **settings)


def assert_calibrated(table, policy, seeds):
    audits = [audit(table, policy, seed=seed, max_pairs=32_000) for seed in range(seeds)]
    for name, truth in brute_force(table, policy).items():
        value, low, high = np.array([getattr(found, name) for found in audits]).T
        assert abs(value.mean() - truth) <= 3.5 * value.std() / seeds**0.5 + 0.01 * abs(truth), name
        assert np.mean((low <= truth) & (truth <= high)) >= 0.85, name


@pytest.fixture(scope="module")
def wide(loans):
    return sd.fit(loans, "score", FEATURES, seed=0, width=4, draws=1)


def test_a_small_table_gets_every_pair_exactly(loans, wide):
    table = wide.label(loans.head(1200))
    found = audit(table, wide)
    assert found.every_pair and found.compared_pairs == 1200 * 1199 / 2
    for name, truth in brute_force(table, wide).items():
        assert getattr(found, name) == pytest.approx((truth,) * 3)

    decision, f, needless, by_coins = table.decision.to_numpy(), table.score.to_numpy(), 0, 0
    for row, distance in enumerate(all_distances(table, wide)):
        if (near := (distance > 0) & (distance <= 0.25)).any():
            forced = np.abs(f[near] - f[row])
            needless += np.mean((decision[near] != decision[row]) - forced)
            by_coins += np.mean(f[near] + f[row] - 2 * f[near] * f[row] - forced)
    assert found.needless_by_person == pytest.approx((needless / by_coins,) * 3)


@pytest.mark.newest
def test_estimates_against_brute_force(loans, wide):
    assert_calibrated(wide.label(loans.head(2000)), wide, 40)


@pytest.mark.parametrize("case", ["pairs thinned", "rows thinned", "heavy duplicates"])
def test_intervals_cover_on_real_data(real_table, monkeypatch, case):
    table, features = real_table("adult")
    table = table.head(3000).assign(id=np.arange(3000))
    policy = sd.fit(table, "score_lr", features, seed=0, width=4, draws=1)
    if case == "heavy duplicates":
        table = table.iloc[np.where(table.id < 1500, table.id % 3, table.id)].assign(id=np.arange(3000))
    if case == "rows thinned":
        monkeypatch.setattr(search, "_LEAST_ROWS_DEALT", 16_000)
    assert_calibrated(policy.label(table), policy, 40)


def test_rare_twins_in_a_large_table_are_found_by_sampling_buckets(monkeypatch):
    monkeypatch.setattr(search, "_LEAST_ROWS_DEALT", 10_000)
    ids = np.arange(200_000)
    table = pd.DataFrame({"id": ids, "x": ids // 2 * 10.0, "score": 0.5, "decision": (ids % 8 == 0).astype(int)})
    found = sd.audit(table, id="id", features=[sd.Number("x", width=1.0)], max_pairs=50_000)
    assert found.sampled_pairs > 500
    assert found.close_pairs.value == pytest.approx(100_000, rel=0.15)
    assert found.disagreement.value == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(
    ("x", "close"),
    [
        (np.maximum(np.arange(100_000.0) - 89_999, 0) * 9, 90_000 * 89_999 / 2),
        (np.arange(5000.0) * 9, 0),
        ([1.0], 0),
        ([], 0),
    ],
    ids=["90% identical", "far apart", "one row", "no rows"],
)
def test_skew_is_bounded_and_true(x, close):
    policy = plain([sd.Number("x", width=1.0)], 0)
    table = policy.label(pd.DataFrame({"id": np.arange(len(x)), "x": np.array(x), "score": 0.5}))
    found = audit(table, policy, max_pairs=50_000)
    assert found.compared_pairs <= 50_000 and found.close_pairs.value == pytest.approx(close, rel=0.02)
    assert found.gates["pairs"].status == ("passed" if close else "inconclusive")
    assert found.verdict.title() in str(found) and found.verdict.title() in found.to_html()


@pytest.mark.newest
def test_a_pocket_is_told_from_the_edges_of_buckets(wide):
    table = wide.label(synthetic_applications(100_000))
    inside = table.eval(
        "38 <= age <= 42 and 38000 <= income <= 45000 and 0.2 <= debt_ratio <= 0.26 and housing == 'rent'"
    )
    coins = np.random.default_rng(9).random(len(table)) < table.score
    tables = table, table.assign(decision=np.where(inside, coins, table.decision))
    sound, unfair = (sd.audit(each, id="id", features=FEATURES, max_pairs=3_000_000) for each in tables)
    assert inside.mean() < 0.002 and sound.pockets.empty
    ranges = dict(part.split(" ", 1) for part in unfair.pockets.ranges[0].split("; "))
    assert ranges["housing"] == "= rent" and "A pocket" in str(unfair)
    for name, middle, most in (("age", 40, 12), ("income", 41_500, 16_000), ("debt_ratio", 0.23, 0.16)):
        low, high = (float(end.replace(",", "")) for end in ranges[name].split(" to "))
        assert low < middle < high < low + most


def nearly_coins(rows, seed):
    """One threshold for a few people and coins for the rest, so that `needless` is close to the gate's line."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.arange(rows), "x": random.random(rows), "y": random.random(rows), "score": 0.5})
    return table.assign(decision=(table.x < 0.1) | (random.random(rows) < 0.5))


@pytest.mark.newest
def test_a_close_call_gets_more_pairs_unless_the_user_bounds_them():
    small, large = nearly_coins(4500, 4), nearly_coins(6000, 3)
    settings = {"id": "id", "features": ["x", "y"]}
    assert sd.audit(small, **settings).every_pair and not sd.audit(small, max_pairs=10**6, **settings).every_pair
    assert not sd.audit(small.assign(decision=1), **settings).every_pair

    first, closer, exact = (sd.audit(large, max_pairs=most, **settings) for most in (10**6, None, 18 * 10**6))
    assert exact.every_pair and closer.compared_pairs > 8 * first.compared_pairs
    assert closer.needless.high - closer.needless.low < 0.5 * (first.needless.high - first.needless.low)
    assert closer.needless.low < exact.needless.value < closer.needless.high
    assert closer.close_pairs.value == pytest.approx(exact.close_pairs.value, rel=0.03)


@pytest.mark.newest
def test_who_is_similar_hardly_depends_on_the_ids():
    """Rows differ widely in how near their neighbours are, so a few of them would give any median."""
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 3)) * np.exp(random.uniform(-7, 0, (3000, 1)))
    table = pd.DataFrame(points, columns=list("xyz")).assign(score=0.5, decision=1)
    audits = (
        sd.audit(table.assign(id=random.permutation(3000)), id="id", features=list("xyz"), width=1, max_pairs=16)
        for _ in range(5)
    )
    radii = [found.radius for found in audits]
    assert max(radii) < 1.35 * min(radii)


def test_a_search_does_not_let_a_crowd_into_the_count_by_person(real_table):
    """The most crowded accounts share one threshold, and everybody else flips a coin."""
    table, features = real_table("credit_default")
    table = table.head(5000).assign(id=np.arange(5000), score=0.5)
    table["decision"] = most_crowded(table, features, 0.1) | (np.random.default_rng(0).random(5000) < 0.5)
    exact = sd.audit(table, id="id", features=features, max_pairs=13_000_000)
    found = [sd.audit(table, id="id", features=features, max_pairs=400_000, seed=seed) for seed in range(4)]
    assert exact.every_pair and exact.needless.value < exact.needless_by_person.value - 0.2
    assert np.mean([each.needless_by_person.value for each in found]) == pytest.approx(
        exact.needless_by_person.value, abs=0.03
    )
