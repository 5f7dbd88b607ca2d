import json

import numpy as np
import pandas as pd
import pytest

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES


def changed(loans):
    """A third of the rows get a new score, and another third new features."""
    return loans.assign(
        score=loans.score.mask(loans.id % 3 == 0, loans.score**1.3),
        income=loans.income.mask(loans.id % 3 == 1, loans.income * 2),
    )


@pytest.mark.parametrize("knowledge", ["policy", "details", "nothing"])
def test_flips_are_put_down_to_their_causes(loans, policy, knowledge):
    before, after = (policy.label(t, details=knowledge == "details") for t in (loans, changed(loans)))
    found = sd.diff(
        before.iloc[10:], after.iloc[-21::-1], id="id", policy=policy if knowledge == "policy" else None, groups="sex"
    )
    flips = (before.decision != after.decision).iloc[10:-20]
    assert (found.rows, found.only_before, found.only_after, found.flipped) == (3970, 20, 10, flips.sum())
    by_third = flips.groupby(loans.id % 3).sum()
    assert found.causes == {"score": by_third[0], "features": by_third[1], "policy": 0, "unknown": 0}
    assert found.least_flips == pytest.approx((before.score - after.score).abs().iloc[10:-20].sum())
    assert found.groups.flipped[1:].tolist() == pytest.approx(flips.groupby(loans.sex).mean().tolist())
    assert "flipped" in found.to_html() and json.dumps(found.to_dict(), allow_nan=False)


def test_rows_that_only_one_table_decides(decided, policy):
    undecided = decided.assign(decision=decided.decision.mask(decided.id < 3))
    for before, after, expected in (
        (undecided, decided, (3997, 0, 3)),
        (decided, undecided.iloc[::-1], (3997, 3, 0)),
        (decided.head(10), decided.tail(20), (0, 10, 20)),
        (decided.head(0), decided, (0, 0, 4000)),
    ):
        found = sd.diff(before, after, id="id", policy=policy)
        assert (found.rows, found.only_before, found.only_after, found.flipped) == (*expected, 0)
        assert str(found) and found.to_html()
    with pytest.raises(sd.InvalidRowError, match='id=0: column "decision" is 7'):
        sd.diff(decided.assign(decision=decided.decision.mask(decided.id == 0, 7)), decided.tail(20), id="id")


def test_keeping_the_policy_keeps_churn_near_the_least(loans, policy, decided):
    noise = np.random.default_rng(0).normal(0, 0.03, len(loans))
    refreshed = loans.assign(score=(loans.score + noise).clip(0, 1))
    kept = sd.diff(decided, policy.label(refreshed), id="id", policy=policy)
    rotated = sd.diff(decided, sd.fit(refreshed, "score", FEATURES, seed=2).label(refreshed), id="id", policy=policy)
    assert kept.flipped == kept.causes["score"] < 1.4 * kept.least_flips
    assert rotated.causes["policy"] > 8 * kept.flipped
    old, new = loans.score, refreshed.score
    assert rotated.coin_flips == pytest.approx((old * (1 - new) + new * (1 - old)).sum())


def test_the_wrong_policy_and_repeated_ids_are_refused(loans, policy, decided):
    with pytest.raises(sd.DerandError, match="4,000 rows of the first table were decided by another policy"):
        sd.diff(decided, decided, id="id", policy=sd.fit(loans, "score", FEATURES, draws=1))
    mixed = decided.assign(policy_fingerprint=np.where(decided.id < 7, "another", policy.fingerprint))
    with pytest.raises(sd.DerandError, match=r"^7 rows of the first table"):
        sd.diff(mixed, decided, id="id", policy=policy)
    assert sd.diff(mixed.iloc[7:], decided, id="id", policy=policy).flipped == 0
    with pytest.raises(sd.DerandError, match="more than once"):
        sd.diff(decided, decided.assign(id=1), id="id")


def test_a_column_named_threshold_must_earn_trust(loans, policy):
    before, after = (policy.label(t.assign(threshold=0.5)) for t in (loans, changed(loans)))
    found, flips = sd.diff(before, after, id="id"), (before.decision != after.decision).groupby(loans.id % 3).sum()
    assert found.causes == {"score": flips[0], "features": flips[1], "policy": 0, "unknown": 0}


def test_two_policies_columns_in_one_frame(loans, policy):
    other = sd.fit(loans, "score", FEATURES, draws=1, seed=5)
    before, after = (other.label(policy.label(t), output="other") for t in (loans, changed(loans)))
    for column, own, wrong in (("decision", policy, other), ("other", other, policy)):
        found = sd.diff(before, after, id="id", policy=own, decision=column)
        assert (
            found.flipped == found.causes["score"] + found.causes["features"] == (before[column] != after[column]).sum()
        )
        # Its ids are repeated too, which only the later steps would notice.
        with pytest.raises(sd.DerandError, match="decided by another policy"):
            sd.diff(before, after.assign(id=1), id="id", policy=wrong, decision=column)


def test_overrides_and_unnamed_policies_are_not_blamed_on_the_data(loans, policy, decided):
    appealed = decided.assign(decision=decided.decision ^ (decided.id < 5))
    appealed["override_reason"] = np.where(decided.id < 5, "appeal", None)
    found = sd.diff(decided, appealed, id="id", policy=policy)
    assert found.flipped == found.causes["override"] == 5 and "By override" in found.to_html()
    tables = [pd.DataFrame(dict(policy.label(t).items())) for t in (loans, changed(loans))]
    for table in tables:
        table.attrs = {}
    found = sd.diff(*tables, id="id")
    assert found.causes["unknown"] == found.flipped > 0


def test_groups_are_counted_against_the_stated_limit():
    def changed(groups):
        before = pd.DataFrame({"id": np.arange(2 * groups), "score": 0.5, "decision": np.arange(2 * groups) % 2})
        return sd.diff(before, before.assign(branch="b" + (before.id // 2).astype(str)), id="id", groups="branch")

    assert len(changed(10_000).groups) == 10_001
    with pytest.raises(sd.SettingsError, match="over 10,000 combinations"):
        changed(10_001)
