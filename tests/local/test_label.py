"""Labelling in process: pandas, Arrow and single rows."""

import itertools
import os
import pickle
import re
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spark_derand as sd
from spark_derand.core.rule.features import Exact
from spark_derand.core.rule.seeds import Stream
from tests.helpers import GOLDEN_POLICIES, ROOT, golden, plain
from tests.local.test_laws import Sparse


def buckets(policy, column):
    table = pa.table({"v": column, "score": np.full(len(column), 0.5)})
    return policy.label(table, details=True)["bucket"].to_pylist()


@pytest.mark.parametrize("name", GOLDEN_POLICIES)
def test_golden_decisions(name):
    policy, rows, expected = golden(name)
    assert policy.fingerprint == expected.pop("fingerprint")
    assert policy.label(rows, details=True).select(list(expected)).to_pydict() == expected
    frame = rows.to_pandas(integer_object_nulls=True)
    assert policy.label(frame, details=True)[list(expected)].to_dict("list") == expected
    assert [policy.explain(row)["threshold"] for row in rows.to_pylist()] == expected["threshold"]
    assert [policy.decide(row) for row in rows.to_pylist()] == expected["decision"]
    pieces = pa.concat_tables([rows.slice(at, 7) for at in range(0, len(rows), 7)])
    assert pickle.loads(pickle.dumps(policy)).label(pieces)["decision"].to_pylist() == expected["decision"]


def test_golden_files_cover_every_scheme_and_feature_kind():
    from typing import get_args

    from spark_derand.core.rule.features import AnyFeature, AnyMerged

    policies = [golden(name)[0] for name in GOLDEN_POLICIES]
    features = [feature for policy in policies for feature in policy.features]
    assert {policy.definition.scheme for policy in policies} == {"lsh", "pairwise", "threshold"}
    assert {(type(f), f.kind) for f in features} == {
        (spec, kind) for spec in get_args(AnyFeature) for kind in spec.kinds
    }
    merged = {type(feature) for policy in policies for feature in policy.definition.rule.features}
    assert merged >= set(get_args(AnyMerged))
    assert {f.metric for f in features if isinstance(f, sd.Vector)} == {"angular", "euclidean"}


@pytest.mark.parametrize(
    "feature", [sd.Number("v", width=0.5), sd.Category("v", weight=1.0, kind="number"), Exact("v")]
)
def test_equal_numbers_in_any_storage(feature):
    policy, values = plain([feature], 3), [7, 0, None, 100]
    expected = buckets(policy, pa.array(values))
    assert len(set(expected)) == 4
    for stored in (pa.int8(), pa.uint64(), pa.float32(), pa.float64(), pa.decimal128(30, 5)):
        assert buckets(policy, pa.array(values).cast(stored)) == expected
    assert buckets(policy, pa.array([7.0, -0.0, np.nan, 100.0]).dictionary_encode()) == expected
    for row in ([np.int16(7), Decimal("0.00"), pd.NA, np.float32(100)], [7.0, -0.0, np.nan, 100]):
        assert [policy.explain({"v": value, "score": 0.5})["bucket"] for value in row] == expected


def test_decimals_become_the_nearest_double():
    values = [Decimal(n) / 10**7 for n in np.random.default_rng(0).integers(0, 10**18, 500).tolist()]
    policy = plain([Exact("v")], 0)
    assert buckets(policy, pa.array(values)) == buckets(policy, pa.array(list(map(float, values))))


def test_equal_moments_in_any_storage():
    policy, midnight = plain([Exact("v", kind="time")], 0), datetime(1969, 7, 20)
    elsewhere = midnight.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=9)))
    columns = [pa.array([midnight], pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")]
    columns += [pa.array([elsewhere]), pa.array([date(1969, 7, 20)]), pa.array([date(1969, 7, 20)], pa.date64())]
    assert len({buckets(policy, column)[0] for column in columns}) == 1


def test_large_keys_keep_every_bit_or_are_refused():
    policy = plain([Exact("v")], 0)
    assert len(set(buckets(policy, pa.array([2**53, 2**53 + 1, -(2**63), None])))) == 4
    with pytest.raises(sd.DerandError, match="64-bit integer"):
        policy.label(pd.DataFrame({"v": [2**53 + 1, None], "score": 0.5}))


def test_label_keeps_the_table_and_leaves_the_input_alone(loans, policy):
    given = loans.rename(columns={"age": "AGE"}).assign(junk=object()).set_axis(np.zeros(len(loans), int))
    result = policy.label(given)
    assert list(result) == [*given, "decision"] and "decision" not in given
    assert result["decision"].tolist() == policy.label(loans)["decision"].tolist()
    assert result.attrs["policy_fingerprint"] == policy.fingerprint
    assert list(policy.label(loans, id="id", keep="sex")) == ["id", "sex", "decision"]
    assert len(policy.label(loans.head(0))) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns={"income": "incme"}), r"no column \"income\". Did you mean 'incme'"),
        (lambda t: t.assign(age=t.age.astype(str)), r'"age" holds text, where numbers must be'),
        (lambda t: t.assign(housing=7), r'"housing" holds numbers'),
        (lambda t: t.assign(Age=1), r"could mean any of"),
        (lambda t: t.assign(decision=1), r'already has a column "decision"'),
        (lambda t: t.assign(age=[1, "x"] * (len(t) // 2)), r'"age" cannot be read as one type'),
        (lambda t: t.assign(score=t.score.mask(t.id == 5, 1.5)), r'id=5: column "score" is 1.5'),
        (lambda t: t.assign(score=t.score.mask(t.id == 6)), r'id=6: column "score" is null or NaN'),
        (lambda t: t.assign(income=t.income.mask(t.id == 7, np.inf)), r'id=7: column "income" is inf'),
        (lambda t: t.assign(income=t.income.mask(t.id == 8, -1e300)), r'id=8: column "income" is -1e\+300'),
        (lambda t: t.to_numpy(), r"Give a Spark, pandas or Arrow table"),
    ],
)
def test_bad_input(loans, policy, change, message):
    with pytest.raises(sd.DerandError, match=message):
        policy.label(change(loans), id="id")


def test_scores_within_the_slack_are_certain(loans, policy):
    result = policy.label(loans.assign(score=np.where(loans.id % 2, 1 + 1e-10, -1e-10)))
    assert (result.decision == loans.id % 2).all()


def test_an_invalid_row_is_null_and_never_zero(loans, policy, decided):
    result = policy.label(loans.assign(score=loans.score.mask(loans.id == 1, -1)), on_invalid="null", details=True)
    assert result.loc[1, ["decision", "bucket", "threshold"]].isna().all()
    assert result.invalid_reason.dropna().tolist() == [
        'column "score" is -1.0; a score must be a probability from 0 to 1'
    ]
    assert (result.decision.drop(1) == decided.decision.drop(1)).all()


def test_scores_from_a_second_table(loans, policy, decided):
    data, scores = loans.drop(columns="score"), loans[["id", "sex", "score"]].sample(frac=1, random_state=0)
    assert policy.label(data, scores=scores, id=["id", "sex"]).decision.equals(decided.decision)
    flawed = pd.concat([scores.drop(2), scores.loc[[3]]]).astype({"id": float})
    result = policy.label(data, scores=flawed, id="id", on_invalid="null")
    assert len(result) == len(data) and result.index[result.decision.isna()].tolist() == [2, 3]
    assert "count of 0" in result.invalid_reason[2] and "count of 2" in result.invalid_reason[3]
    with pytest.raises(sd.DerandError, match="numbers in the first table and text in the second"):
        policy.label(data, scores=scores.astype({"id": str}), id="id")


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([1.0, 2.0], "has a length of 2; the policy needs 3"),
        ([], "has a length of 0"),
        ([1.0, np.nan, 0], "at position 1 is null or NaN"),
        ([1.0, 0, None], "at position 2 is null or NaN"),
        ([-np.inf, 0, 0], "at position 0 is -inf"),
    ],
)
@pytest.mark.parametrize("spec", [{"bits": 8}, {"metric": "euclidean", "width": 1.0, "hashes": 2}])
def test_bad_vectors(vector, message, spec):
    policy, good = plain([sd.Vector("v", dimensions=3, **spec)], 0), [1.0, 2.0, 3.0]
    result = policy.label(pa.table({"v": [good, vector, good], "score": [0.5] * 3}), on_invalid="null", details=True)
    assert message in result["invalid_reason"][1].as_py()
    assert result["bucket"].to_pylist() == [*buckets(policy, [good]), None, *buckets(policy, [good])]
    with pytest.raises(sd.DerandError, match='SQL cannot serve the column "v"'):
        policy.to_sql()


def test_sparse_and_dense_forms_decide_alike():
    size, random = 2**18, np.random.default_rng(0)
    policy = plain([sd.Vector("v", bits=40, dimensions=size)], 0)
    sparse = [Sparse(size, np.sort(random.choice(size, 30, replace=False)), random.normal(size=30)) for _ in range(4)]
    dense = [np.bincount(vector.indices, vector.values, size) for vector in sparse]
    found = [
        policy.label(pd.DataFrame({"v": form, "score": 0.5}), details=True).bucket.tolist() for form in (sparse, dense)
    ]
    assert found[0] == found[1] and len(set(found[0])) == 4


def on_planes():
    """Vectors as close to one of the policy's planes as doubles allow, where rounding picks the side."""
    planes = Stream("0", "v").gaussians("planes", 200, 16).astype(float).T[np.arange(3000) % 16]
    x = np.random.default_rng(0).normal(size=planes.shape)
    x -= planes * ((x * planes).sum(axis=1) / (planes * planes).sum(axis=1))[:, None]
    return plain([sd.Vector("v", bits=16, dimensions=200)], 0), list(x)


@pytest.mark.newest
def test_vectors_on_a_plane_ignore_batches_order_and_threads():
    policy, vectors = on_planes()
    expected = buckets(policy, vectors)
    assert buckets(policy, vectors[::-1]) == expected[::-1]
    assert [b for at in range(0, 300, 3) for b in buckets(policy, vectors[at : at + 3])] == expected[:300]
    script = "from tests.local.test_label import *; print(buckets(*on_planes()))"
    for threads in "14":
        environment = os.environ | {"OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT, text=True)
        assert output.strip() == str(expected)


def test_nothing_heavy_is_imported():
    script = (
        "import sys, spark_derand.cli; from tests.helpers import golden; p, rows, _ = golden('scalars');"
        "p.label(rows); p.label(rows.to_pandas(integer_object_nulls=True)); p.to_sql(); repr(p);"
        "print(sorted({'pyspark', 'matplotlib', 'jinja2', 'sklearn', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "[]"


def test_explain_gives_the_true_edges(loans, policy):
    ends = set()
    for row in loans.head(30).to_dict("records"):
        found = policy.explain(row)
        assert found["decision"] == policy.decide(row) and found["decided_by"] == "draw"
        assert policy.decide(row | {"score": found["threshold"]}) == 1
        assert policy.decide(row | {"score": np.nextafter(found["threshold"], 0)}) == 0
        for feature in found["features"]:
            for end in {"low", "high"} & set(feature):
                step = 1e-9 * abs(feature[end]) * (1 if end == "low" else -1)
                inside, outside = (policy.explain(row | {feature["name"]: feature[end] + s}) for s in (step, -step))
                assert inside["bucket"] == found["bucket"] != outside["bucket"]
                ends.add(end)
    assert ends == {"low", "high"}
    assert "The model decided" in str(policy.explain(row | {"score": 1}))


def test_an_explanations_ranges_can_go_in_a_letter(loans, policy):
    wide = plain([sd.Number("income", width=1e6), sd.Number("age", width=0.001)], 3)
    assert wide.explain(loans.iloc[0].to_dict())["features"][0]["low"] < 0
    for chosen, row in itertools.product((policy, wide), loans.head(30).to_dict("records")):
        found = chosen.explain(row)
        for feature in (feature for feature in found["features"] if {"low", "high"} & set(feature)):
            assert not re.search(r"-|\.\d{5}", feature["words"])
            ends = [float(end.replace(",", "")) for end in re.findall(r"\d[\d,.]*", feature["words"])]
            low, high = ends[0] if "low" in feature else -np.inf, ends[-1] if "high" in feature else np.inf
            assert feature.get("low", low) <= low <= feature["value"] < high <= feature.get("high", high)
