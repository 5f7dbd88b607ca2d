"""The Spark ML stages: which class a 1 stands for, and what their Params show."""

import json

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler

import spark_derand as sd
from spark_derand.ml import Derandomizer, DerandomizerModel
from tests.helpers import by_id, plain, to_spark

pytestmark = pytest.mark.newest

SEED = 918273645546372819
POLICY = plain([sd.Number("age", width=2.0)], SEED)


@pytest.fixture(scope="module")
def scored(spark, tmp_path_factory, loans):
    """Most rows are "good", so StringIndexer puts that class first."""
    rows = loans.head(600).assign(
        status=lambda rows: np.where(rows.debt_ratio < rows.debt_ratio.quantile(0.7), "good", "bad")
    )
    frame = to_spark(spark, rows.assign(young=np.where(rows.age < 40, "yes", "no")), tmp_path_factory.mktemp("ml"))
    stages = [
        StringIndexer(inputCols=["status", "sex", "young"], outputCols=["target", "sex_index", "young_index"]),
        OneHotEncoder(inputCol="sex_index", outputCol="sex_slots"),
        VectorAssembler(inputCols=["debt_ratio", "sex_slots", "young_index"], outputCol="features"),
        LogisticRegression(labelCol="target", maxIter=2, regParam=0.1),
    ]
    return Pipeline(stages=stages).fit(frame).transform(frame)


def test_an_indexed_label_needs_its_positive_class_named(scored):
    for attempt in (
        lambda: Derandomizer(features=["age"]).fit(scored),
        lambda: POLICY.label(scored, score="probability"),
        lambda: sd.fit(scored, "probability", ["age"]),
        lambda: Pipeline(stages=[DerandomizerModel(POLICY, scoreCol="probability")]).fit(scored),
    ):
        with pytest.raises(sd.SettingsError, match=r"target. is the label.*a decision of 1 would mean .bad"):
            attempt()
    with pytest.raises(sd.SettingsError, match=r"named are \['yes'\], and the indexed labels are \{'target': [^:]*\}"):
        Derandomizer(features=["age"], positive="yes").fit(scored)


def test_the_positive_class_is_decided_after_save_and_load(scored, tmp_path):
    stage = Derandomizer(
        features=["age"], groups=["sex"], outcomeCol="target", positive="good", seed=SEED, tolerance=0.2
    )
    stage.save(str(tmp_path / "stage"))
    loaded = Derandomizer.load(str(tmp_path / "stage"))
    PipelineModel([fitted := loaded.fit(scored)]).save(str(tmp_path / "model"))
    model = PipelineModel.load(str(tmp_path / "model")).stages[0]
    rows = model.transform(scored.drop("target")).collect()
    assert model.policy == fitted.policy and model.policy.definition.seed == str(SEED)
    chances = [{"age": row.age, "probability": row.probability[0]} for row in rows]
    assert [row.decision for row in rows] == list(map(model.policy.decide, chances))
    sizes = {c.outcome: c.rows for c in model.policy.certificate.cells if c.group == "female"}
    assert sizes[1] == sum(row.status == "good" and row.sex == "female" for row in rows)
    for each in (stage, loaded, loaded.copy({loaded.seed: SEED}), model):
        assert (
            str(SEED) not in f"{each.explainParams()} {each.extractParamMap()} {[*map(str, each._paramMap.values())]}"
        )

    kept = Derandomizer(policy=POLICY, positive="bad").fit(scored)
    assert (kept.policy, kept.getOrDefault("classOrder")) == (POLICY, [0, 1])


def test_a_stage_saved_by_the_first_release_decides_the_same(scored, tmp_path):
    policy = POLICY.rename({"score": "probability"})
    saved = {"class": "spark_derand.ml.DerandomizerModel", "timestamp": 0, "sparkVersion": "3.5.7", "uid": "Old_1"}
    saved |= {"paramMap": {"policyJson": policy.to_json(), "outputCol": "decision"}, "defaultParamMap": {}}
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "part-00000").write_text(json.dumps(saved))
    decided = DerandomizerModel.load(str(tmp_path)).transform(scored)
    rows = decided.collect()
    assert decided.columns == [*scored.columns, "decision"]
    assert [row.decision for row in rows] == list(map(policy.decide, rows))


def test_a_model_takes_any_score_column(scored):
    decided = DerandomizerModel(POLICY, scoreCol="debt", outputCol="d").transform(
        scored.withColumnRenamed("score", "debt")
    )
    assert by_id(decided, "d") == by_id(POLICY.label(scored), "decision")


def test_several_classes_with_weights(scored):
    order = ["rent", "mortgage", "own"]
    indexer = StringIndexer(inputCol="housing", outputCol="home", stringOrderType="alphabetAsc")
    stages = [indexer, LogisticRegression(labelCol="home", maxIter=2)]
    table = scored.select("age", "income", "housing", "features")
    table = Pipeline(stages=stages).fit(table).transform(table)
    with pytest.raises(sd.SettingsError, match="classes="):
        Derandomizer(features=["age"]).fit(table)
    model = Derandomizer(features=["age"], classes=order, outcomeCol="home", weightCol="income", seed=1).fit(table)
    rows = model.transform(table).collect()
    chances = [{"age": row.age, "probability": [row.probability[at] for at in (2, 0, 1)]} for row in rows]
    assert [row.decision for row in rows] == list(map(model.policy.decide, chances))
    assert {row.decision for row in rows} == {0, 1, 2} and model.policy.definition.weight == "income"
