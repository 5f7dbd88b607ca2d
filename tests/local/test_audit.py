import json
import re

import numpy as np
import pandas as pd
import pytest

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES, synthetic_applications
from tests.helpers import golden, plain

pytestmark = pytest.mark.newest


def statuses(found):
    return {name: gate.status for name, gate in found.gates.items()}


@pytest.mark.parametrize("score", ["score_lr", "score_to"])
def test_group_figures_equal_fairlearns(real_table, score):
    from fairlearn import metrics

    table, features = real_table("adult")
    policy = sd.fit(table, score, features, ["group", "race"], "outcome", seed=0, draws=1)
    table = policy.label(table)
    found = sd.audit(table, policy, id="id", intersections=True, max_pairs=1000)
    overall = found.groups[found.groups.outcome.isna()].set_index(["attribute", "group"])
    both = metrics.MetricFrame(
        metrics=metrics.selection_rate,
        y_true=table.outcome,
        y_pred=table.decision,
        sensitive_features=table[["group", "race"]],
    )
    assert overall.rate["group & race"].to_dict() == pytest.approx({" & ".join(k): v for k, v in both.by_group.items()})
    assert overall.mean_score["race"].to_dict() == pytest.approx(
        table.groupby("race")[score].mean().to_dict(), abs=1e-8
    )
    for method, decisions in (("these decisions", table.decision), ("cut at 0.5", (table[score] >= 0.5).astype(int))):
        ours, given = (
            found.alternatives.set_index(["attribute", "method"]).loc["race", method],
            (table.outcome, decisions),
        )
        assert ours.parity_gap == pytest.approx(
            metrics.demographic_parity_difference(*given, sensitive_features=table.race)
        )
        assert ours.odds_gap == pytest.approx(metrics.equalized_odds_difference(*given, sensitive_features=table.race))
        assert ours.accuracy == pytest.approx((decisions == table.outcome).mean())


@pytest.mark.oldest
def test_sound_tables_pass(policy):
    tables = [synthetic_applications(rows, seed) for seed, rows in enumerate([600, 1200, 3000, 8000] * 2, 1)]
    assert {sd.audit(policy.label(table), policy, id="id").verdict for table in tables} == {"passed"}


@pytest.mark.parametrize("scale", [1, 0.15], ids=["usual rate", "low rate"])
def test_coin_flips_never_pass(loans, scale):
    for seed, rows in enumerate([60, 300, 1000, 4000]):
        table = loans.head(rows).assign(score=loans.score * scale)
        coins = table.assign(decision=np.random.default_rng(seed + 9).random(rows) < table.score)
        found = sd.audit(coins, id="id", features=FEATURES, groups="sex", limit=1)
        assert found.gates["pairs"].status != "passed" and not found.passed
    assert statuses(found) == {"replay": "skipped", "rates": "passed", "segments": "passed", "pairs": "failed"}
    assert found.needless.value == pytest.approx(1, abs=3 * found.coins_spread)


def test_scores_that_leave_nothing_to_chance_are_inconclusive(loans, policy):
    found = sd.audit(policy.label(loans.assign(score=loans.score.round())), policy, id="id")
    assert found.verdict == "inconclusive" and "coins would do the same" in found.gates["pairs"].detail


def test_a_policy_cannot_pass_by_calling_nobody_similar(loans):
    tiny = [sd.Number("income", width=0.01), sd.Number("age", width=0.01), sd.Number("debt_ratio", width=1e-4)]
    for policy in (
        sd.fit(loans, "score", tiny, draws=1, seed=0),
        sd.fit(loans, "score", FEATURES, scheme="pairwise", draws=1, seed=0),
    ):
        assert sd.audit(policy.label(loans), policy, id="id").gates["pairs"].status == "failed"


def test_copies_do_not_hide_a_hash_of_the_features(loans):
    features = ["age", "housing", "purpose"]
    hashed, balanced = (sd.fit(loans, "score", features, seed=0, **s) for s in ({"scheme": "pairwise", "draws": 1}, {}))
    found, sound = (sd.audit(policy.label(loans), policy, id="id") for policy in (hashed, balanced))
    assert loans.duplicated(features).mean() > 0.8 and found.radius > 0
    assert found.gates["pairs"].status == "failed" and sound.gates["pairs"].status == "passed"


def test_one_crowd_does_not_hide_coin_flips_for_everybody_else():
    rows = 12_000
    random, in_crowd = np.random.default_rng(0), np.arange(rows) < rows / 40
    table = pd.DataFrame(random.normal(size=(rows, 3)) * np.where(in_crowd, 1e-3, 1)[:, None]).add_prefix("x")
    features, table = list(table), table.assign(id=range(rows), score=0.5)
    found = sd.audit(table.assign(decision=in_crowd | (random.random(rows) < 0.5)), id="id", features=features)
    assert found.needless.high < 0.6 and found.gates["pairs"].status == "failed"
    # Half of the rows have a neighbour, and a twentieth of those are in the crowd.
    assert found.needless_by_person.value == pytest.approx(0.95, abs=3 / (rows / 2) ** 0.5)
    assert "counting each person once" in found.gates["pairs"].detail


def test_many_independent_features_have_neighbours():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 16))).add_prefix("x")
    features, table = list(table), table.assign(id=range(5000), score=0.5, decision=table.x0 > 0)
    assert sd.audit(table, id="id", features=features).gates["pairs"].status == "passed"


def test_width_keeps_the_policys_own_specs(loans):
    table = loans.assign(v=list(loans[["age", "years_employed"]].to_numpy(float)))
    specs = [sd.Number("income", width=777.0), sd.Category("age"), sd.Category("housing", weight=0.9), "debt_ratio"]
    policy = sd.fit(table, "score", [*specs, sd.Vector("v", metric="euclidean")], draws=1, seed=0)
    metric = sd.audit(policy.label(table), policy, id="id", width=8).metric
    own = {feature.name: feature.describe() for feature in policy.features}
    assert [name for name in own if metric[name] == own[name]] == ["housing", "income"]
    assert "two different values" in metric["age"] and "projections" in metric["v"]


def test_one_altered_decision_fails_the_replay(decided, policy):
    found = sd.audit(decided.assign(decision=decided.decision ^ (decided.id == 1234)), policy, id="id")
    assert [name for name, status in statuses(found).items() if status != "passed"] == ["replay"]
    assert "1 of 4,000" in found.gates["replay"].detail and "1234" in found.gates["replay"].detail


@pytest.mark.oldest
def test_overrides_are_honoured_and_counted_by_group(decided, policy):
    appealed = (decided.sex == "female") & (decided.decision == 0)
    table = decided.assign(
        decision=decided.decision.mask(appealed, 1),
        score=decided.score.mask(appealed),
        override_reason=np.where(appealed, "appeal", None),
    )
    found = sd.audit(table, policy, id="id")
    assert (found.rows, found.overridden, found.gates["replay"].status) == (4000, appealed.sum(), "passed")
    assert found.overrides.set_index("group").to_1.to_dict() == dict.fromkeys(["(everybody)", "female"], appealed.sum())
    assert found.impact.set_index("group").rate["female"] == 1 and "<h3>Overrides" in found.to_html()
    assert found.groups.rows[0] == 4000 - appealed.sum()
    assert sd.audit(decided.assign(override_reason=None), policy, id="id").overridden == 0


def test_a_tenth_that_is_ten_points_off_is_named():
    table, chance = synthetic_applications(30_000), np.random.default_rng(9).random(30_000)

    def audit(where):
        decided = table.assign(decision=chance < table.score - 0.1 * table.eval(where))
        return sd.audit(decided, id="id", features=FEATURES, max_pairs=1000), table.query(where)

    found, students = audit("purpose == 'education'")
    worst = found.segments.iloc[0]
    assert found.gates["segments"].status == "failed" and "is purpose: education" in found.gates["segments"].detail
    assert (worst.rows, worst.mean_score, worst.passed) == (len(students), pytest.approx(students.score.mean()), False)
    assert "age: from 46 up to 50" in audit("46 <= age < 50")[0].flags[0]


def test_adverse_impact_and_a_lopsided_draw_stand_beside_a_pass(loans):
    table = loans.assign(score=np.where(loans.sex == "female", 0.32, loans.score > 0.45))
    policy = sd.fit(table, "score", FEATURES, "sex", seed=0)
    decided = policy.label(table)
    found, rates = sd.audit(decided, policy, id="id"), decided.groupby("sex").decision.agg(["mean", "sum", "size"])
    women, spread = found.impact.iloc[0], np.sqrt((1 / rates["sum"] - 1 / rates["size"]).sum())
    assert women.ratio == pytest.approx(rates["mean"].female / rates["mean"].male)
    assert (women.ratio_low, women.ratio_high) == pytest.approx(women.ratio * np.exp([-1.96 * spread, 1.96 * spread]))
    assert found.gates["rates"].status == "passed"
    assert "Adverse impact: sex = female" in str(found) and "100.0% of sex = female" in found.to_html()


def test_the_price_is_that_of_a_cut_with_as_many_ones(decided, policy):
    table = decided.assign(score=decided.score + decided.id * 1e-12)
    price = sd.audit(table, policy, id="id").price
    by_cut = table.score.rank(ascending=False) <= table.decision.sum()
    assert price.changed == pytest.approx((by_cut != table.decision).mean())
    assert price.cut_accuracy == pytest.approx((by_cut == table.repaid).mean())
    assert price.cut_parity_gap == pytest.approx(np.ptp(by_cut.groupby(table.sex).mean().to_numpy()))


def test_it_claims_no_groups_and_warns_of_a_reversed_score(decided, policy):
    found = sd.audit(decided, policy, id="id", groups=[], outcome=1 - decided.repaid.rename("defaulted"))
    assert "No groups were named" in str(found) and "run opposite ways" in found.flags[0]
    (only_flag,) = sd.audit(decided, policy, id="id").flags
    assert "only large faults" in only_flag
    with pytest.raises(sd.DerandError, match=r'"income" looks continuous.*bands'):
        sd.audit(decided, policy, id="id", groups="income")


def test_a_certified_policy_of_format_1_is_told_to_be_refitted():
    policy, table, _ = golden("scalars")
    found = sd.audit(policy.label(table), policy, id="id")
    assert "segments" in found.flags[0] and "should be refitted" in found.to_html()


def test_metrics_are_flat_numbers_and_the_json_keeps_its_keys(decided, policy):
    found = sd.audit(decided, policy, id="id")
    metrics = found.metrics()
    assert all(type(v) is float and np.isfinite(v) and re.fullmatch(r"[\w.-]+", k) for k, v in metrics.items())
    assert metrics["needless"] == found.needless.value and metrics["gate_segments"] == 1
    assert metrics["rate.sex.female"] == pytest.approx(decided.decision[decided.sex == "female"].mean())
    released = (
        "version passed verdict policy_fingerprint rows undecided radius tolerance metric gates sampled_pairs "
        "close_pairs disagreement forced expected coins limit across_groups alpha stated_alpha stated_beta "
        "score_violations bands groups alternatives buckets worst_pairs lookalikes"
    )
    assert set(released.split()) <= set(found.to_dict())


def test_a_drifted_group_fails_the_rates_gate(loans, policy):
    drifted = loans.copy()
    drifted.loc[loans.sex == "female", [*FEATURES, "score"]] = [*loans.loc[0, FEATURES], 0.5]
    found = sd.audit(policy.label(drifted), policy, id="id")
    assert (
        found.gates["replay"].status == "passed" and "sex = female" in found.gates["rates"].detail and not found.passed
    )


def test_a_users_limit_is_held_as_given(decided, policy):
    value = sd.audit(decided, policy, id="id").disagreement.value
    assert sd.audit(decided, policy, id="id", limit=value).passed
    assert not sd.audit(decided, policy, id="id", limit=value / 2).passed


@pytest.mark.oldest
def test_order_does_not_matter_and_outcomes_may_be_late(decided, policy):
    found, shuffled = (sd.audit(table, policy, id="id").to_dict() for table in (decided, decided.sample(frac=1)))
    assert shuffled | {"audited_at": found["audited_at"]} == json.loads(json.dumps(found, allow_nan=False))
    early = sd.audit(decided.drop(columns="repaid"), policy, id="id")
    assert early.passed and len(early.groups) == 3 and early.alternatives.odds_gap.isna().all()


def test_heaviest_buckets_lottery_and_worst_pairs(loans, policy):
    table = policy.label(loans.assign(score=loans.score.mask(loans.id % 4 == 0, 1.0)), details=True)
    found = sd.audit(table, policy, id="id", features=policy.features)
    assert found.buckets.rows.tolist() == table.bucket.value_counts().head(10).tolist()
    assert found.groups.lottery[0] == 0.75
    for pair in pd.concat([found.worst_pairs, found.lookalikes]).itertuples():
        a, b = table.loc[int(pair.id)], table.loc[int(pair.other_id)]
        assert a.decision != b.decision and pair.distance == pytest.approx(policy.distance(a, b))
        assert pair.differs_in == ", ".join(name for name in sorted(FEATURES) if a[name] != b[name])
    assert len(found.lookalikes) and (found.lookalikes.groups != found.lookalikes.other_groups).all()
    assert " / " in sd.audit(table, policy, id="id", show_values=True).worst_pairs.differs_in[0]


def test_alpha_of_scores_with_a_known_slope():
    policy, x = plain([sd.Number("x", width=10.0)], 0), np.linspace(0, 5, 500)
    table = policy.label(pd.DataFrame({"id": range(500), "x": x, "score": x / 5}))
    found = sd.audit(table, id="id", features=policy.features, radius=0.25, alpha=1.9)
    assert found.alpha.value == pytest.approx(2) and found.score_violations.value == 1
    assert sd.audit(table, id="id", features=policy.features, radius=0.25, beta=0.3).score_violations.value == 0


def test_bad_ids_and_decisions_are_named(decided, policy):
    for change, message in (
        ({"id": decided.id.replace(8, 7)}, "more than once, such as 7"),
        ({"id": decided.id.mask(decided.id < 3)}, "null or empty in 3 rows"),
        ({"decision": decided.decision * 2}, "must be 0, 1 or null"),
    ):
        with pytest.raises(sd.DerandError, match=message):
            sd.audit(decided.assign(**change), policy, id="id")


def test_a_row_that_label_let_through_does_not_stop_the_audit(loans):
    """A balanced policy reads only some of its features, so an infinite value in another gets a decision."""
    table = loans[:1500].assign(**{f"x{at}": np.random.default_rng(at).normal(size=1500) for at in range(12)})
    policy = sd.fit(table, features=[f"x{at}" for at in range(12)], groups="sex", seed=1, max_bucket=0.2, draws=2)
    unread = policy.explain(table.iloc[0].to_dict())["unused_features"][0]
    table.loc[:3, unread] = [np.inf, np.inf, -np.inf, 1e300]
    found = sd.audit(policy.label(table), policy, id="id")
    assert found.rows == 1500 and found.gates["replay"].status == "passed" and np.isfinite(found.needless.value)


def test_undecided_rows_are_counted(loans, policy):
    table = policy.label(loans.assign(score=loans.score.mask(loans.id < 5)), on_invalid="null")
    found = sd.audit(table, policy, id="id")
    assert (found.rows, found.undecided, found.passed) == (3995, 5, True)


def test_a_pass_on_few_rows_says_how_large_a_fault_it_would_miss():
    def flagged(rows):
        table = pd.DataFrame({"id": np.arange(rows), "x": np.arange(rows), "score": 0.5})
        found = sd.audit(table.assign(decision=table.id % 2), id="id", features=["x"], max_pairs=16)
        assert found.gates["segments"].status == "passed"
        return [flag for flag in found.flags if "only large faults" in flag], found.segments.allowed.max()

    (flag,), allowed = flagged(400)
    assert f"could be {100 * allowed:.0f} points" in flag and not flagged(20_000)[0]
