"""fit, audit and diff give on Spark exactly what they give in pandas."""

import re
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES
from spark_derand.api.tables import rows_of
from spark_derand.core.audit import survey
from spark_derand.core.audit.pairs import search
from spark_derand.core.fit import sampling
from spark_derand.core.rates import drift
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.tables import keys
from spark_derand.spark.engine import collecting
from spark_derand.spark.engine import rows as spark_rows
from spark_derand.spark.engine.rows import SparkRows
from spark_derand.spark.session import temporary_conf
from tests.helpers import GOLDEN, golden, to_spark
from tests.local.test_audit_classes import CLASSES, with_classes


@pytest.fixture
def passes(monkeypatch):
    """The queries that our code runs. Each reads the table once."""
    found, collect = [], SparkRows.collect

    def counted(rows, *arguments, **named):
        found.append(rows)
        return collect(rows, *arguments, **named)

    monkeypatch.setattr(SparkRows, "collect", counted)
    return found


@pytest.fixture
def fit_on_spark(monkeypatch):
    """As for a table that is too large to bring to the driver."""
    monkeypatch.setattr(sampling, "_WHOLE_SAMPLES", 0)


@pytest.mark.newest
@pytest.mark.oldest
@pytest.mark.parametrize(("sampled", "reads"), [(2074, 3), (2075, 1)])
def test_fit_with_sampling(spark, tmp_path, loans, monkeypatch, passes, sampled, reads):
    """A table of up to twice the sample's rows is read once."""
    monkeypatch.setattr(sampling, "MOST_ROWS", sampled)
    table = pd.concat([loans, loans.loc[[0] * 150]]).assign(sex=lambda t: t.sex.mask(t.id % 100 == 1))
    arguments = {"features": FEATURES, "groups": "sex", "outcome": "repaid", "seed": 3, "draws": 64, "tolerance": 0.03}
    expected = sd.fit(table, **arguments)
    assert expected.definition.measured.sampled_rows < 3000
    assert sd.fit(to_spark(spark, table, tmp_path).repartition(3), **arguments) == expected
    assert len(passes) == reads


@pytest.mark.newest
def test_fit_is_the_same_on_the_driver_for_every_scalar(spark, monkeypatch, passes):
    frame = spark.read.parquet(str(GOLDEN / "synthetic_rows.parquet"))
    frame = frame.selectExpr("*", "named_struct('job', hex(job)) AS person")  # `job` itself has twins.
    features = [feature.name.replace("job", "person.job") for feature in golden("scalars")[0].features]
    arguments = {"features": features, "groups": "group", "seed": 0, "draws": 2, "tolerance": 0.1}
    on_driver = sd.fit(frame, **arguments)
    assert len(passes) == 1
    monkeypatch.setattr(collecting, "_MOST_TEXT_BYTES", 1000)
    assert sd.fit(frame, **arguments) == on_driver and len(passes) > 2


@pytest.mark.oldest
def test_fit_and_audit_on_every_kind(spark, monkeypatch):
    frame, table = spark.read.parquet(str(GOLDEN / "synthetic_rows.parquet")), golden("arrays")[1]
    arguments = {
        "features": ["embedding", "tags", "codes", "price", "clock", "flag"],
        "groups": "group",
        "seed": 0,
        "draws": 32,
    }
    policy = sd.fit(table, **arguments)
    assert sd.fit(frame, **arguments) == policy
    monkeypatch.setattr(search, "PAIRS_ON_DRIVER", 9_000)  # So that vectors and sets travel to the executors.
    found = [figures(sd.audit(policy.label(t), policy, id="id", max_pairs=10_000)) for t in (frame, table)]
    assert found[0] == found[1]


@pytest.mark.newest
@pytest.mark.parametrize("whole_samples", [0, 2], ids=["executors", "driver"])
def test_fit_with_scores_from_a_second_table(spark, tmp_path, loans, policy, monkeypatch, whole_samples):
    monkeypatch.setattr(sampling, "_WHOLE_SAMPLES", whole_samples)
    data, scores = (to_spark(spark, t, tmp_path) for t in (loans.drop(columns="score"), loans[["id", "score"]]))
    assert sd.fit(data, "score", FEATURES, "sex", "repaid", seed=1, scores=scores, id="id") == policy
    with pytest.raises(sd.InvalidRowError, match=r"id=7: .*exactly one row"):
        sd.fit(data, "score", FEATURES, scores=scores.where("id <> 7"), id="id")


def figures(audit):
    return audit.to_dict() | {"audited_at": None}


@pytest.mark.newest
@pytest.mark.oldest
@pytest.mark.parametrize("joined_on", ["driver", "executors"])
def test_audit(spark, tmp_path, policy, loans, monkeypatch, passes, joined_on):
    table, settings = loans.assign(override_reason=np.where(loans.id < 9, "appeal", None)), {"show_values": True}
    if joined_on == "executors":
        table = loans
        monkeypatch.setattr(survey, "SURVEYED_ROWS", 1900)
        monkeypatch.setattr(search, "_LEAST_ROWS_DEALT", 180_000)  # Under the table's rows, at this width.
    found = sd.audit(policy.label(to_spark(spark, table, tmp_path).repartition(3)), policy, id="id", **settings)
    # The ids, the survey and the totals, and then the overrides. The executors' join collects no rows.
    assert len(passes) == (3 if joined_on == "executors" else 4) and found.sampled_pairs
    assert (found.surveyed_rows < 3000) == (joined_on == "executors")  # Only a whole table is joined on the driver.
    assert figures(found) == figures(sd.audit(policy.label(table), policy, id="id", **settings))


@pytest.mark.newest
@pytest.mark.usefixtures("fit_on_spark")
def test_classes_and_weights(spark, tmp_path, loans):
    policy = sd.fit(with_classes(loans), CLASSES, FEATURES, "sex", seed=1, weight="income")
    table = policy.label(with_classes(loans).assign(refer=lambda t: t.refer.mask(t.id < 3)), on_invalid="null")
    found = []
    for each in (to_spark(spark, table, tmp_path), table):
        audit = sd.audit(each, policy, id="id")
        batch = drift.measure(rows_of(each), Scoring.of(policy.definition, weight="income"), ["sex"])
        flips = sd.diff(each, each, id="id", policy=policy).coin_flips
        found.append([*audit.groups.rate, *audit.groups.allowed, *audit.needless, batch.rate, batch.invalid, flips])
    assert found[0] == pytest.approx(found[1]) and batch.invalid == 3


def test_the_driver_stands_in_for_executors_that_lack_a_package(spark, tmp_path, monkeypatch):
    (tmp_path / "only_on_the_driver.py").write_text("def size(number, rows):\n    return len(rows)\n")
    monkeypatch.syspath_prepend(tmp_path)
    routine, rows = import_module("only_on_the_driver").size, SparkRows(spark.range(10))
    with pytest.warns(UserWarning, match="The executors lack"):
        assert rows.map_groups({"id": rows.raw("id")}, lambda batch: [(1, batch)], routine, 2) == [10]


@pytest.mark.connect
def test_too_many_ids_for_the_driver_are_checked_on_the_executors(spark, monkeypatch, passes):
    monkeypatch.setattr(keys, "_MOST_ON_DRIVER", 10)
    monkeypatch.setattr(keys, "_DIGESTS_IN_GROUP", 40)

    def check(id):
        return keys.require_unique_ids(rows_of(spark.range(100, numPartitions=2).selectExpr(f"{id} AS id")), ["id"])

    assert check("id") == 100 and not passes
    for id, message in (("id % 99", "more than once, such as 0"), ("nullif(id, 70)", "null or empty in 1 rows")):
        with pytest.raises(sd.InvalidRowError, match=message):
            check(id)


@pytest.mark.oldest
def test_audit_of_flawed_and_empty_tables(spark, tmp_path, policy, decided):
    def audit(table):
        return sd.audit(to_spark(spark, table, tmp_path), policy, id="id")

    assert (
        "Among them: 17."
        in audit(decided.assign(decision=decided.decision ^ (decided.id == 17))).gates["replay"].detail
    )
    assert sd.audit(to_spark(spark, decided, tmp_path).limit(0), policy, id="id").verdict == "inconclusive"
    with pytest.raises(sd.DerandError, match="more than once, such as 7"):
        audit(decided.assign(id=decided.id.replace(8, 7)))
    with pytest.raises(sd.DerandError, match=r'^Invalid row id=9: column "score" is 7.0'):
        audit(decided.assign(score=decided.score.mask(decided.id == 9, 7)))


@pytest.mark.newest
@pytest.mark.oldest
@pytest.mark.parametrize("with_policy", [True, False])
def test_diff(spark, tmp_path, loans, policy, with_policy):
    changed = loans.iloc[5:].assign(score=loans.score**1.2, age=loans.age + 5 * (loans.id % 2))
    local, remote = (
        sd.diff(
            *(policy.label(convert(t.assign(threshold=0.5))) for t in (loans, changed)),
            id="id",
            groups="sex",
            policy=policy if with_policy else None,
        )
        for convert in (lambda t: t, lambda t: to_spark(spark, t, tmp_path))
    )
    assert remote.to_dict() == local.to_dict() and local.flipped > 0 and local.only_before == 5


@pytest.mark.connect
@pytest.mark.oldest
def test_a_pipeline_survives_save_and_load(spark, tmp_path, loans):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler

    from spark_derand.ml import Derandomizer

    frame, features = to_spark(spark, loans.head(1000), tmp_path), ["age", sd.Number("debt_ratio", width=0.2)]
    stages = [
        VectorAssembler(inputCols=["age", "debt_ratio"], outputCol="features"),
        LogisticRegression(labelCol="repaid", maxIter=3),
        Derandomizer(features=features, groups=["sex"], seed=2**70),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    model = Pipeline.load(str(tmp_path / "pipeline")).fit(frame)
    model.save(str(tmp_path / "model"))
    rows = PipelineModel.load(str(tmp_path / "model")).transform(frame).collect()
    policy = model.stages[-1].policy
    assert policy.definition.seed == str(2**70) and policy.features[1].width == 0.2
    assert [row.decision for row in rows[:200]] == [policy.decide(row) for row in rows[:200]]
    assert np.mean([row.decision - row.probability[1] for row in rows]) == pytest.approx(0, abs=0.04)


@pytest.mark.newest
def test_wide_queries_can_be_planned_after_renaming_and_joining(spark, tmp_path):
    """Without care, Spark's optimizer needs memory that is exponential in the number of features."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 30))).add_prefix("x")
    features, table = list(table), table.assign(id=range(50), score=0.5)
    frame = to_spark(spark, table, tmp_path)
    policy = sd.fit(frame, "score", features, draws=1, seed=0)
    for settings in ({}, {"details": True, "on_invalid": "null"}):
        decided = policy.label(frame, **settings)
        renamed = decided.toDF(*(f"old_{name}" for name in decided.columns))
        assert len(renamed.join(frame, renamed.old_id == frame.id).collect()) == 50
    assert sd.audit(policy.label(frame), policy, id="id").gates["replay"].status == "passed"
    assert sd.diff(policy.label(frame), policy.label(frame), id="id", policy=policy).rows == 50


@pytest.mark.newest
def test_the_jvm_can_compile_an_audit_of_a_lazy_label(spark, tmp_path, monkeypatch, capsys):
    """It only interprets a method of over 8,000 bytes, which is ten times slower."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 16))).add_prefix("x")
    features, table = list(table), table.assign(id=range(2000), score=0.5, sex="f", outcome=1)
    policy, frame = sd.fit(table, "score", features, "sex", "outcome", seed=0), to_spark(spark, table, tmp_path)
    monkeypatch.setattr(spark_rows, "to_arrow", lambda query: query.explain("codegen") or query.toArrow())
    with temporary_conf(spark, "spark.sql.adaptive.enabled", "false"):
        sd.audit(policy.label(frame), policy, id="id")
    assert 2000 < max(map(int, re.findall(r"maxMethodCodeSize:(\d+)", capsys.readouterr().out))) < 8000
