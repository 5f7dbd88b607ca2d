"""What is proved of the default policy holds over seeds, and the search for signs comes close to brute force."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest

import spark_derand as sd
from spark_derand.core.fit import pairs
from spark_derand.core.fit.balancing import balance
from spark_derand.core.fit.neighbours import _across_all_gaps
from spark_derand.core.fit.partitions import Partition
from spark_derand.core.fit.signs import cancelling_signs
from spark_derand.core.fit.slots import Links
from spark_derand.core.fit.tallies import Tally
from spark_derand.core.rule.rule import TABLE_STEPS
from spark_derand.core.rule.seeds import Stream

pytestmark = pytest.mark.newest

SEEDS = 240
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.normal(size=150), "y": RANDOM.normal(size=150), "g": RANDOM.integers(0, 2, 150)})
TABLE["score"] = 1 / (1 + np.exp(-1.5 * TABLE.x - TABLE.g))
FEATURES = [sd.Number("x", width=0.2), sd.Number("y", width=0.2)]
GAPS = np.repeat([0.0, 0.01, 0.04, 0.1], 10)
PLANTED = pd.DataFrame({"x": np.linspace(-1, 1, 40), "y": 0.3, "score": np.tile([0.5, 0.2], 20)})
TWINS = PLANTED.assign(x=PLANTED.x + GAPS, score=PLANTED.score + GAPS)


@pytest.fixture(scope="module")
def decisions():
    """By seed: of the fit's own rows, of planted rows, and of their near twins."""
    everybody = pd.concat([TABLE, PLANTED, TWINS])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        policies = [sd.fit(TABLE, "score", FEATURES, "g", seed=seed, draws=2) for seed in range(SEEDS)]
    assert all(policy.definition.balanced for policy in policies)
    return np.split(np.array([policy.label(everybody).decision for policy in policies]), [150, 190], axis=1)


def test_each_persons_chance_is_their_score(decisions):
    score = np.concatenate([TABLE.score, PLANTED.score])
    z = (np.hstack(decisions[:2]).mean(axis=0) - score) / np.sqrt(score * (1 - score) / SEEDS)
    assert np.abs(z).max() < 4 and np.mean(z**2) < 1.4


def test_the_rate_varies_far_less_than_under_coins(decisions):
    coins = np.sum(TABLE.score * (1 - TABLE.score))
    assert np.mean((decisions[0].sum(axis=1) - TABLE.score.sum()) ** 2) < 0.4 * coins


def test_planted_pairs_stay_within_the_bound(decisions):
    differs = (decisions[1] != decisions[2]).mean(axis=0).reshape(4, 10).mean(axis=1)
    gap = GAPS[::10]
    bound = gap + gap / 0.2  # |f - f'| + d
    assert differs[0] == 0 and (differs <= bound).all() and (differs >= gap - 0.02).all()


def test_every_slot_meets_every_threshold_over_all_coins():
    """Whatever the data chooses, each of the 16 sequences of coins puts a slot in another sixteenth."""
    random, slots = np.random.default_rng(1), 30
    rows = Partition(random.integers(0, 3, 500), np.ones(500), np.full(3, 100.0))
    tally = Tally(random.integers(0, slots, 500), random.random(500), [rows])

    def sixteenths(coins):
        class Loaded(Stream):
            def fractions(self, purpose, count):
                found = super().fractions(purpose, count)
                return np.concatenate([coins, found[4:]]) if purpose == "coins" else found

        return (balance([tally], Links.none(slots), Loaded("0"), rehearsal=False).table - 1) * 16 // TABLE_STEPS

    found = np.array([sixteenths(coins) for coins in itertools.product((0.25, 0.75), repeat=4)])
    assert (np.sort(found, axis=0) == np.arange(16)[:, None]).all()


@pytest.mark.parametrize("seed", range(5))
def test_signs_cancel_better_than_nearly_all_others(seed):
    random = np.random.default_rng(seed)
    effects = random.normal(size=(4, 14)) * random.random(14)
    signs = cancelling_signs(effects, Links.none(14).ties(np.zeros(14), 1, 1), random.random(14), thorough=True)
    others = np.square(np.array(list(itertools.product((-1, 1), repeat=14))) @ effects.T).sum(axis=1)
    assert np.square(effects @ signs).sum() <= np.quantile(others, 0.005)


def test_merging_never_parts_a_fine_bucket(loans):
    random = np.random.default_rng(0)
    table = loans.assign(v=list(random.normal(size=(len(loans), 2))), age=loans.age.mask(loans.id % 9 == 0))
    features = ["age", sd.Category("purpose", weight=0.5), sd.Vector("v", bits=12), "housing"]
    definition = sd.fit(table, "score", features, seed=1).definition
    fine = sd.Policy(type(definition)(scheme="lsh", score="score", features=definition.features, seed=definition.seed))
    merged = sd.Policy(definition).label(table, details=True).bucket.groupby(fine.label(table, details=True).bucket)
    assert merged.size().max() > 3 and merged.nunique().max() == 1


def test_the_sample_across_gaps_counts_every_pair_once_on_average():
    counts = np.zeros((11, 11))
    for seed in range(2000):
        left, right, weight = _across_all_gaps([np.arange(11)], Stream(str(seed)))
        np.add.at(counts, (left, right), weight / 2000)
    assert counts == pytest.approx(np.triu(np.ones((11, 11)), 1), abs=0.2)


def test_a_crowd_is_split_less_than_its_share_of_the_people_would_earn(monkeypatch):
    """A twentieth of the rows are nearly alike. They hold few of the nearest neighbours, and most close pairs."""
    random = np.random.default_rng(0)
    points = random.normal(size=(2000, 4))
    points[:100] *= 0.04
    table = pd.DataFrame(points, columns=list("wxyz")).assign(score=0.5)

    def crowd_split():
        policies = (sd.fit(table, "score", list("wxyz"), seed=seed, max_bucket=0.1, width=0.1) for seed in range(3))
        return np.mean([4 * policy.label(table[:100]).decision.var(ddof=0) for policy in policies])

    counted = crowd_split()
    monkeypatch.setattr(pairs, "_CROWD_SHARE", 0.0)
    assert counted < 0.6 * crowd_split()
