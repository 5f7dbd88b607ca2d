"""The README's code, the manual's examples that need Spark, and the example notebook."""

import os
import re

import pytest

from spark_derand import jobs
from tests.helpers import ROOT
from tests.manual import PAGES, blocks, names_in_examples, needs_spark, run_page


def test_the_readmes_python_blocks(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes, names = (re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S), {"spark": spark})
    for block in codes:
        exec(block, names)
    assert names["audit"].gates["replay"].status == "passed" and (tmp_path / "policy.json").exists()


@pytest.mark.connect
@pytest.mark.oldest
@pytest.mark.parametrize("page", [page for page in PAGES if needs_spark(page) and page != "record.md"])
def test_each_example_with_spark_ml(spark, command, page, loans, policy):
    from fairlearn.postprocessing import ThresholdOptimizer
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import StringIndexer, VectorAssembler
    from sklearn.naive_bayes import GaussianNB

    inputs, outcomes = loans[["age", "income"]], loans.repaid
    model = ThresholdOptimizer(estimator=GaussianNB()).fit(inputs, outcomes, sensitive_features=loans.sex)
    names = {"model": model, "retrained": model, "X": inputs, "y": outcomes, "Pipeline": Pipeline}
    names |= {"indexer": StringIndexer(), "assembler": VectorAssembler(), "classifier": LogisticRegression()}
    os.remove("policy.json")
    run_page(page, names_in_examples(loans, policy) | names)


@pytest.mark.oldest
@pytest.mark.usefixtures("interpreted")
def test_the_page_on_issued_decisions(spark, command, tmp_path, stored, loans):
    loans.to_parquet("synthetic_applications.parquet")
    jobs.label(input="synthetic_applications.parquet", output="decisions", policy="policy.json", id="id")
    run_page("record.md", {})
    ((_, statements),) = blocks("record.md", "sql")
    for statement in statements.replace("/path/to", str(tmp_path)).splitlines():
        spark.sql(statement.partition(";")[0]).collect()
    assert stored("decisions").where("override_reason = 'Appeal upheld' AND id = 59").count() == 1


@pytest.mark.oldest
@pytest.mark.usefixtures("interpreted")
def test_the_notebook(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = []
    names = {"spark": spark, "displayHTML": pages.append}
    for cell in (ROOT / "examples" / "notebook.py").read_text().split("# COMMAND ----------"):
        exec(cell, names)
    assert names["audit"].passed and names["kept"].flipped < names["replaced"].flipped
    assert len(pages) == 3 and "Passed: the decisions match the model" in pages[1]
