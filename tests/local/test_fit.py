import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES, synthetic_applications
from spark_derand.api.tables import rows_of
from spark_derand.core.fit import sampling
from spark_derand.core.fit.fitting import typed_features


def worst_error(policy, table):
    result = policy.label(table)
    return (result.decision - result.score).groupby([result.sex, result.repaid]).mean().abs().max()


def worst_segment(policy, table):
    result = policy.label(table)
    quartiles = [pd.qcut(table[name], 4) for name in ("age", "income", "debt_ratio", "score")]
    by = [*quartiles, table.housing, table.purpose, [table.sex, table.housing == "rent"]]
    return max((result.decision - result.score).groupby(each, observed=True).mean().abs().max() for each in by)


@pytest.mark.newest
def test_unseen_rows_keep_their_rates_in_groups_and_segments():
    train, test = synthetic_applications(8_000, 1), synthetic_applications(30_000, 2)

    def errors(**settings):
        policies = [sd.fit(train, "score", FEATURES, "sex", "repaid", seed=seed, **settings) for seed in range(3)]
        return np.mean([[worst_error(policy, test), worst_segment(policy, test)] for policy in policies], axis=0)

    balanced, plain = errors(), errors(draws=1)
    assert balanced[0] < 0.025 < 0.05 < plain[0] and balanced[1] < 0.04 < 0.1 < plain[1]


def test_the_same_data_and_seed_give_the_same_policy(loans, policy):
    shuffled = pa.Table.from_pandas(loans.sample(frac=1, random_state=0).astype({"age": float}))
    assert sd.fit(shuffled, "score", FEATURES[::-1], "sex", "repaid", seed=1) == policy
    assert (
        sd.fit(loans, "score", FEATURES, draws=1).fingerprint != sd.fit(loans, "score", FEATURES, draws=1).fingerprint
    )


def test_what_a_policy_says_of_its_fit_is_true(loans, policy):
    measured, decided = policy.certificate, policy.label(loans, details=True)
    error = decided.decision - decided.score
    by_sex = error.groupby(decided.sex).mean().to_dict()
    assert {c.group: c.error for c in measured.cells[1:] if c.outcome is None} == pytest.approx(by_sex, abs=1e-6)
    housing = next(each for each in measured.segments if each.segments.name == "housing")
    by_housing = error.groupby(decided.housing).mean()
    assert housing.error[1:] == pytest.approx(by_housing[list(housing.segments.values)].tolist(), abs=1e-6)
    heaviest = decided.threshold.value_counts().max() / len(decided)
    assert measured.chosen.heaviest_bucket == pytest.approx(heaviest, abs=1e-3) and heaviest <= 0.03
    assert {"cut at 0.5", "single threshold", "hash of the features", "hash of the id"} < set(policy.tradeoff.method)
    assert "apart are split 1 time in 10" in str(policy) and "alpha + 1." in " ".join(str(policy).split())


def test_widths_are_kept_as_given(loans):
    specs = ["age", sd.Number("income", width=5_000)]
    age, income = sd.fit(loans, "score", specs, draws=1).features
    assert (age.width, income.width) == (pytest.approx(2 * loans.age.std(), rel=0.02), 5_000)
    policy = sd.fit(loans, "score", specs, width=0.25, seed=0)
    assert [f.width for f in policy.features] == [pytest.approx(loans.age.std() / 4, rel=0.02), 5_000]
    for metric, bands in zip(policy.features, policy.definition.rule.features, strict=True):
        steps = np.diff(bands.edges) / metric.width
        assert len(steps) and steps == pytest.approx(steps.round())
    with pytest.raises(sd.DerandError, match="give a smaller width"):
        sd.fit(loans, "score", ["age", "income"], width=3, seed=0)


def test_max_bucket_and_draws_bound_the_buckets_and_the_search(loans):
    policy = sd.fit(loans, "score", ["age", "income"], seed=0, max_bucket=0.008, draws=2)
    assert policy.label(loans, details=True).threshold.value_counts().max() <= 0.008 * len(loans)
    assert len(policy.certificate.tried) <= 2


@pytest.mark.parametrize(("sentinel", "every"), [(99_999_999, 50), (-9_999_999, 5)])
def test_sentinels_set_no_scale(loans, sentinel, every):
    table = loans.assign(income=loans.income.mask(loans.id % every == 0, sentinel))
    (income,) = sd.fit(table, "score", ["income"], draws=1).features
    assert income.width == pytest.approx(2 * loans.income.std(), rel=0.1)


def test_a_policy_lists_only_values_that_many_rows_share(loans):
    names = [f"person {at}" if at % 4 == 0 else f"shop {at % 9}" for at in loans.id]
    policy = sd.fit(loans.assign(employer=names), "score", ["employer", "age", "income"], seed=0)
    assert "shop" in policy.to_json() and "person" not in policy.to_json()


def test_text_with_no_common_values_is_hashed(loans):
    table = loans.assign(town=np.random.default_rng(0).integers(0, 1500, len(loans)).astype(str))
    policy = sd.fit(table, "score", ["town"], "sex", "repaid", seed=0)
    assert worst_error(policy, table) < 0.02 and policy.certificate.chosen.heaviest_bucket <= 0.03


def test_totals_over_the_whole_table_remove_the_samples_noise(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 2000)  # Alone, so few rows would leave errors of 2 points.
    table = synthetic_applications(150_000)
    policy = sd.fit(table, "score", FEATURES, "sex", "repaid", seed=0)
    assert policy.certificate.sampled_rows < 3000 and policy.certificate.cells[0].rows == len(table)
    assert worst_error(policy, table) < 0.005 and worst_segment(policy, table) < 0.03


def test_a_score_that_runs_against_the_outcome_is_reported(loans):
    with pytest.warns(UserWarning, match="run opposite ways"):
        sd.fit(loans.assign(score=1 - loans.score), "score", FEATURES, outcome="repaid", draws=1)


def test_awkward_columns(loans):
    random = np.random.default_rng(0)
    table = loans.assign(
        constant=5.0,
        empty=np.nan,
        holes=loans.age.mask(loans.id % 3 == 0),
        typo=loans.income.mask(loans.id == 0, 1e11),
        spike=np.where(loans.id % 50 == 0, 99_999, 0),
        rare=random.zipf(1.5, len(loans)).astype(str),
        town=random.integers(0, 400, len(loans)),
        score=loans.score.round(1),
    )
    policy = sd.fit(table, "score", ["constant", "empty", "holes", "typo", "spike", "rare"], "town", "repaid", seed=0)
    assert len(policy.certificate.cells) > 1000
    assert next(f.width for f in policy.features if f.name == "typo") < 5 * loans.income.std()
    assert sd.audit(policy.label(table), policy, id="id").gates["rates"].status == "passed"
    unseen = table.head(50).assign(rare="never seen", constant=1e6)
    assert [policy.decide(row) for row in unseen.to_dict("records")] == policy.label(unseen).decision.tolist()
    assert 0 < policy.label(unseen).decision.sum() < 50


def test_vectors_and_sets_are_balanced_beside_scalars(loans):
    random = np.random.default_rng(0)
    vectors = list(random.normal(size=(len(loans), 6)).astype(np.float32))
    table = loans.assign(v=vectors, e=vectors, s=[random.integers(0, 12, 4).tolist() for _ in vectors])
    for features in (["v"], [sd.Vector("e", metric="euclidean")], ["s"], ["v", "s", "age"]):
        policy = sd.fit(table, "score", features, "sex", "repaid", seed=0)
        assert worst_error(policy, table) < 0.04
        assert sd.audit(policy.label(table), policy, id="id", max_pairs=50_000).passed


def test_pairwise_is_balanced_only_where_rows_share_their_features(loans):
    by_id, by_age = (sd.fit(loans, "score", name, "sex", "repaid", scheme="pairwise", seed=0) for name in ("id", "age"))
    assert by_id.fingerprint == sd.fit(loans, "score", "id", scheme="pairwise", seed=0, draws=1).fingerprint
    assert by_id.certificate.cells[0].error == pytest.approx(
        (by_id.label(loans).decision - loans.score).mean(), abs=1e-6
    )
    plain = [sd.fit(loans, "score", "age", scheme="pairwise", seed=seed, draws=1) for seed in range(5)]
    assert worst_error(by_age, loans) < 0.02 < np.mean([worst_error(each, loans) for each in plain])


def test_a_few_distinct_rows_cannot_be_balanced():
    table = pd.DataFrame({"x": np.arange(30_000) % 2, "score": 0.3})
    with pytest.raises(sd.DerandError, match=r"No balanced policy exists.*holding 50%.*Ways out"):
        sd.fit(table, "score", ["x"], seed=0)


def test_it_says_when_a_cut_would_do(loans):
    assert "a cut at 0.5 keeps every rate" in str(
        sd.fit(loans.assign(score=loans.score.round()), "score", FEATURES, "sex")
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["age", "SEX"], "groups": "sex"}, "both a group and a feature"),
        ({"features": ["repaid"], "outcome": "repaid"}, "unknown when a decision is made"),
        ({"features": []}, "needs features"),
        ({"features": ["age", "Age"]}, "twice"),
        ({"features": ["age"] * 1001}, "limit is 1,000"),
        ({"features": [sd.Number("housing")]}, "holds text"),
        ({"features": ["age"], "outcome": "age"}, "unknown when"),
        ({"features": ["age"], "outcome": "income"}, "must be 0, 1 or null"),
        ({"features": ["age"], "scheme": "lhs"}, "use one of"),
        ({"features": ["age"], "max_bucket": 0}, "max_bucket is 0"),
        ({"features": ["age"], "draws": 0}, "draws is 0"),
        ({"features": ["age"], "width": float("nan")}, "width is nan"),
    ],
)
def test_refusals(loans, settings, message):
    with pytest.raises(sd.DerandError, match=message):
        sd.fit(loans, "score", **settings)


def test_too_many_groups_and_no_rows_are_refused(loans):
    with pytest.raises(sd.DerandError, match="over 10,000 combinations"):
        sd.fit(synthetic_applications(11_000), "score", ["age"], "id")
    with pytest.raises(sd.DerandError, match=r"no rows|no values"):
        sd.fit(loans.head(0), "score", ["age"])


def test_a_user_may_insist_and_is_told_of_ids(loans):
    assert len(sd.fit(loans, "score", ["age", "sex"], "sex", draws=1, allow_group_features=True).features) == 2
    with pytest.warns(UserWarning, match='"row" looks like an id'):
        sd.fit(loans.assign(row=loans.id), "score", ["age", "row"], draws=1)


@pytest.mark.parametrize("copies", [1, 25])
def test_the_sample_is_bounded_and_keeps_heavy_rows_and_small_groups(monkeypatch, copies):
    monkeypatch.setattr(sampling, "MOST_ROWS", 3000)
    x = np.concatenate([np.repeat(np.arange(70_000 // copies), copies), np.full(30_000, -1)]).astype(float)
    rows = rows_of(pd.DataFrame({"x": x, "score": 0.5, "g": (x >= 0) & (x < 300 / copies)}))
    for seed in "abc":
        sample = sampling.take_sample(rows, typed_features(rows, ["x"]), sampling.Roles("score", groups=("g",)), seed)
        mass = sample.rows
        assert len(mass) < 3500 and mass[sample.columns[0] == -1].tolist() == [30_000]
        assert mass.sum() == pytest.approx(100_000, rel=0.08)
        assert sample.total(sample.copies)[-1] == 300
