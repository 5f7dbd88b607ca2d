"""The laws hold over plain seeds, and each feature's chance to agree is its closed form."""

import math

import numpy as np
import pyarrow as pa
import pytest

import spark_derand as sd
from spark_derand.core.rule.features import Exact
from tests.helpers import plain

pytestmark = pytest.mark.newest

SEEDS = 3000
FEATURES = [sd.Number("x", width=4.0), sd.Category("c", weight=0.3)]
ROWS = [
    {"x": x, "c": c, "score": score}
    for x, c, score in [
        (0, "a", 0.5),
        (0.4, "a", 0.5),
        (1, "b", 0.3),
        (2.5, "a", 0.9),
        (9, "b", 0),
        (None, "a", 1),
        (0, "a", 0.6),
    ]
]
Q = np.array([row["score"] for row in ROWS])


def near(share, expected, seeds=SEEDS):
    return np.all(np.abs(share - expected) <= 4 * np.sqrt(expected * (1 - expected) / seeds) + 1e-12)


def decide_all(features, scheme="lsh"):
    policies = [plain(features, seed, scheme) for seed in range(SEEDS)]
    return np.array([[policy.decide(row) for row in ROWS] for policy in policies])


@pytest.fixture(scope="module")
def decisions():
    return decide_all(FEATURES)


@pytest.fixture(scope="module")
def d():
    return np.array([[plain(FEATURES, 0).distance(a, b) for b in ROWS] for a in ROWS])


def test_distance_is_the_product_of_closed_forms(d):
    assert d[0].tolist() == pytest.approx([0, 0.1, 1 - 0.75 * 0.7, 0.625, 1, 1, 0])


def test_mean_law(decisions):
    assert near(decisions.mean(axis=0), Q)


def test_pair_law_and_the_papers_bound(decisions, d):
    low, high = np.minimum.outer(Q, Q), np.maximum.outer(Q, Q)
    differs = (decisions[:, :, None] != decisions[:, None, :]).mean(axis=0)
    assert near(differs, (high - low) + 2 * low * (1 - high) * d)
    alpha = 1.0
    fair = high - low <= alpha * d
    assert (differs[fair] <= (alpha + 0.5) * d[fair]).all()


def test_variance_law(decisions, d):
    expected = np.mean((1 - d) * (np.minimum.outer(Q, Q) - np.outer(Q, Q)))
    assert decisions.mean(axis=1).var() == pytest.approx(expected, rel=0.08)


def test_near_twins_get_coins_under_pairwise_and_half_their_distance_under_lsh(decisions, d):
    pairwise, shared = (decide_all([Exact("x"), Exact("c", kind="text")], "pairwise"), decide_all([], "threshold"))
    assert near(np.mean(pairwise[:, 0] != pairwise[:, 1]), 0.5)
    assert near(np.mean(decisions[:, 0] != decisions[:, 1]), d[0, 1] / 2)
    assert (shared[:, 0] == shared[:, 1]).all()


class Sparse:
    """What a Spark ML sparse vector looks like from outside."""

    def __init__(self, size, indices, values):
        self.size, self.indices, self.values = size, np.array(indices, np.int32), np.array(values, float)

    def toArray(self):
        raise AssertionError("a sparse vector was made dense")


def stable(distance, width):
    """By numerical integration, not by the formula under test."""
    t = (np.arange(20_000) + 0.5) / 20_000 * width
    return np.mean(2 / distance * np.exp(-((t / distance) ** 2) / 2) / math.sqrt(2 * math.pi) * (1 - t / width)) * width


ANGLE = 1 - 0.3 / math.pi


@pytest.mark.parametrize(
    ("feature", "a", "b", "chance"),
    [
        (sd.Vector("v", bits=1, dimensions=3), [1.0, 0, 0], [math.cos(0.3), math.sin(0.3), 0], ANGLE),
        (sd.Vector("v", bits=20, dimensions=2), [5.0, 0], [math.cos(0.1), math.sin(0.1)], (1 - 0.1 / math.pi) ** 20),
        (sd.Vector("v", bits=2, dimensions=3), [0, 1e-30, 0], [0, 0, 1e30], 0.25),
        (sd.Vector("v", bits=3, dimensions=500), Sparse(500, [7], [2]), Sparse(500, [7, 400], [1, 1]), 0.75**3),
        (sd.Vector("v", bits=1, dimensions=2), [0.0, 0], [1.0, 0], 0),
        (sd.Vector("v", bits=8, dimensions=2), [0.0, 0], None, 1),
        (sd.Vector("v", metric="euclidean", width=4.0, hashes=2, dimensions=2), [0.0, 0], [1.0, 0], stable(1, 4) ** 2),
        (sd.Vector("v", metric="euclidean", width=2.0, hashes=1, dimensions=2), [90.0, 5], [93.0, 9], stable(5, 2)),
        (sd.Set("v", hashes=1, kind="integers"), list(range(20)), list(range(10, 30)), 1 / 3),
        (sd.Set("v", hashes=3), ["a", "b", "c", "c"], ["d", "c", "b", "a"], 0.75**3),
        (sd.Set("v", hashes=1), [], ["a"], 0),
        (sd.Set("v", hashes=4), [], None, 1),
        (sd.Category("v", weight=0.4, kind="number"), 2**62, 2**62 + 1, 0.6),
        (sd.Category("v", weight=0.4), "", None, 1),
        (sd.Number("v", width=10.0), -3, 4, 0.3),
    ],
)
def test_chance_to_agree(feature, a, b, chance):
    from spark_derand.core.values.arrow_values import to_arrow

    table, seeds = pa.table({"v": to_arrow([a, b], "v"), "score": [0.5, 0.5]}), 1000
    buckets = np.array(
        [plain([feature], seed).label(table, details=True)["bucket"].to_pylist() for seed in range(seeds)]
    )
    assert near(np.mean(buckets[:, 0] == buckets[:, 1]), chance, seeds)
    assert 1 - plain([feature], 0).distance({"v": a}, {"v": b}) == pytest.approx(chance, abs=1e-6)
