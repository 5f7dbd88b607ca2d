"""The jobs on Spark, against real Delta tables. What needs no Delta is tested on local files."""

import json
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_derand as sd
from spark_derand import jobs
from spark_derand.api.synthetic import FEATURES
from spark_derand.jobs import running
from spark_derand.jobs.labelling.job import LabelJob
from spark_derand.spark.io import commits
from spark_derand.storage.address import Address
from tests.helpers import by_id, to_spark

pytestmark = pytest.mark.usefixtures("spark", "command")


def run(input, output="out", **settings):
    return jobs.label(input=input, output=output, **{"policy": "policy.json", "id": "id"} | settings)


def records(spark, name):
    return [commit.record for commit in commits.history(spark, Address.of(name)) if commit.record]


def version(spark, name):
    return commits.latest_version(spark, Address.of(name))


@pytest.fixture
def sql(spark, tmp_path):
    """`{in}` and `{out}` are the Delta tables in those folders."""
    names = {name: f"delta.`{tmp_path / name}`" for name in ("in", "out")}
    return lambda statement: spark.sql(statement.format_map(names)).collect()


@pytest.mark.connect
def test_fit_label_audit_and_diff(command, spark, policy, decided, stored):
    command(
        "fit --input loans.parquet --policy fitted.json --groups sex --outcome repaid --seed 1 --features", *FEATURES
    )
    assert sd.Policy.load("fitted.json") == policy
    printed = command("label --input loans.parquet --policy fitted.json --output table:decisions --id id")
    assert f"Mean score {decided.score.mean():.2%}, decision rate {decided.decision.mean():.2%}" in printed
    assert by_id(spark.table("decisions"), "decision", "policy_fingerprint") == [
        (d, policy.fingerprint) for d in decided.decision
    ]
    assert [record["added"] for record in records(spark, "table:decisions")] == [4000]

    audit = "audit --input table:decisions --policy policy.json --id id --history history --json audit.json"
    command(audit)
    assert (
        json.loads(Path("audit.json").read_text())["groups"] == sd.audit(decided, policy, id="id").to_dict()["groups"]
    )
    for _retry in range(2):
        command(audit, "--limit", "0", status=1)
    gates = stored("history").where("metric = 'gate_pairs'").orderBy("audited_at").collect()
    now = version(spark, "table:decisions")
    assert [(row.passed, row.input_version) for row in gates] == [(True, now), (False, now)]

    rotated = sd.fit(decided, "score", FEATURES, seed=2)
    rotated.save("rotated.json")
    flips = (rotated.label(decided, output="new").new != decided.decision).sum()
    assert jobs.diff(before="table:decisions", policy=policy, new_policy="rotated.json", id="id").flipped == flips
    labelling = "label --input loans.parquet --policy policy.json --output"
    assert "already exists" in command(f"{labelling} table:decisions", status=2)
    assert "holds an audit history" in command(f"{labelling} history --mode overwrite", status=2)


@pytest.mark.connect
@pytest.mark.usefixtures("interpreted")
def test_a_month_of_nights(spark, sql, tmp_path, loans, policy, decided, stored):
    """The table starts as the first release wrote it."""
    first = to_spark(spark, decided.head(100).assign(policy_fingerprint=policy.fingerprint), tmp_path)
    first.write.format("delta").save(str(tmp_path / "out"))
    later = loans.iloc[50:150].assign(score=loans.score.mask(loans.id < 60, 1.0))
    expected, gained = policy.label(pd.concat([loans.head(50), later])).decision, (decided.decision[50:60] == 0).sum()

    result = run(to_spark(spark, later, tmp_path), mode="merge")
    assert (result.added, result.kept, result.gained, result.lost, result.remaining) == (50, 50 - gained, gained, 0, 50)
    assert by_id(stored("out"), "decision") == expected.tolist()
    assert records(spark, "out")[0].items() >= {"added": 50, "gained": gained, "lost": 0, "decided": 100}.items()
    assert jobs.diff(before="out@v0", after="out@v1", id="id").gained == gained

    refused = int(expected.iloc[60:].idxmin())
    sql(f"UPDATE {{out}} SET decision = 1 WHERE id = {refused}")
    with pytest.raises(sd.GateError, match=f"such as {refused}.*--overrides"):
        run(later, mode="merge")
    appeals = pd.DataFrame({"id": [refused, 3], "decision": [1, 1 - expected[3]], "reason": "Appeal"})
    result = run(later, mode="merge", overrides=appeals)
    assert (result.overridden, result.flipped) == (2, 1)
    before = version(spark, "out")
    assert not run(later, mode="merge").wrote and version(spark, "out") == before

    tonight = loans.iloc[3:160].assign(score=loans.score.mask(loans.id < 150, 0.0))
    tonight.assign(score=tonight.score.mask(loans.id == 159)).to_parquet("tonight.parquet")
    result = run("tonight.parquet", mode="insert", propagate_deletes=True, quarantine="held")
    assert (result.added, result.skipped, result.removed, result.quarantined) == (9, 147, 3, 1)
    expected[appeals.id] = appeals.decision.to_numpy("int32")
    assert by_id(stored("out"), "decision") == [*expected[3:], *decided.decision[150:159]]
    assert by_id(stored("out").where("override_reason = 'Appeal'"), "id") == [3, refused]
    assert run(loans.iloc[3:159], mode="insert", propagate_deletes=True, quarantine="held").removed == 0
    assert stored("held").isEmpty()


@pytest.mark.connect
@pytest.mark.usefixtures("interpreted")
def test_incremental_runs_trust_only_a_sound_record(label, spark, sql, conf, tmp_path, loans, policy, stored):
    to_spark(spark, loans.head(200), tmp_path).write.format("delta").save(str(tmp_path / "in"))
    flags = "--input in --output out --mode merge --incremental --keep"
    assert "Decided 200 rows" in label(flags)
    sql("UPDATE {in} SET repaid = 0 WHERE id = 199")
    sql("ALTER TABLE {in} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    assert "because the input's change data feed" in label(flags)  # It changes no row, and is still remembered.
    assert "Nothing has changed" in label(flags)

    sql("UPDATE {in} SET score = 1 WHERE id < 7")
    assert "Decided 7 rows" in label(flags)
    sql("UPDATE {in} SET score = 0 WHERE id < 7")
    why = jobs.explain(input="out", id="id", row={"id": 3}, policy=policy)
    assert why.explanation["score"] == 1 and "in@v3, which decided it" in str(why) and not why.disagreement

    conf("spark.sql.files.ignoreMissingFiles", "true")
    for file in Path("in/_change_data").glob("*.parquet"):  # As VACUUM does.
        file.unlink()
    if "connect" in type(spark).__module__:  # Where the jobs may not set it, users may not either.
        conf("spark.sql.files.ignoreMissingFiles", "false")
    assert "Decided 200 rows" in label(flags)
    assert by_id(stored("out"), "decision") == by_id(policy.label(stored("in")), "decision")

    sql("UPDATE {out} SET decision = 1 WHERE id = 2")  # With no features stored, only the history shows it.
    assert "edited in out, such as 2" in label(flags, status=1)
    sql("DELETE FROM {out} WHERE id < 5")
    printed = label(flags)
    assert "changed after the last run (DELETE" in printed and "5 added" in printed


@pytest.mark.oldest
@pytest.mark.usefixtures("interpreted")
def test_overwrites_keep_the_tables_layout(spark, sql, loans, stored):
    few = loans.head(200)
    run(few.assign(score=1.0), "parted", partition_by="housing")
    result = run(few.assign(score=0.0), "parted", mode="overwrite", where="housing = 'own'")
    assert by_id(stored("parted"), "decision") == (few.housing != "own").astype(int).tolist()
    assert (result.lost, result.removed) == ((few.housing == "own").sum(), 0)

    sql("CREATE TABLE {out} (id bigint, decision int, policy_fingerprint string) USING delta CLUSTER BY (id)")
    for keep in ([], ["sex"]):
        run(few, mode="overwrite", keep=keep)
        assert commits.detail(spark, Address.of("out"))["clusteringColumns"] == ["id"]


@pytest.mark.connect
@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.usefixtures("interpreted")
def test_of_two_jobs_on_one_table_the_later_fails(loans, stored, monkeypatch, mode):
    run(loans.head(10))
    write = LabelJob._write

    def after_the_other_job(job, *arguments):
        monkeypatch.setattr(LabelJob, "_write", write)
        run(loans.iloc[10:30], mode="append")
        return write(job, *arguments)

    monkeypatch.setattr(LabelJob, "_write", after_the_other_job)
    with pytest.raises(sd.ConflictError):
        run(loans.iloc[10:20], mode=mode)
    assert by_id(stored("out"), "id") == list(range(30))


@pytest.mark.newest
@pytest.mark.parametrize(("name", "spark_first"), [("out.parquet", True), ("out.csv.gz", False), ("out.json", True)])
def test_each_route_adds_to_what_the_other_wrote(label, loans, decided, stored, monkeypatch, name, spark_first):
    rows = pa.Table.from_pandas(loans).append_column("day", pa.array([-1] * 4000, pa.timestamp("us", "UTC")))
    for size, on_spark in ((10, spark_first), (30, not spark_first)):
        pq.write_table(rows[:size], "some.parquet")
        monkeypatch.setattr(running, "spark_is_running", lambda on_spark=on_spark: on_spark)
        parts = " --partition-by housing" * (size == 10 and spark_first)
        printed = label(f"--input some.parquet --output {name} --mode insert{parts}")
    assert "20 added" in printed and os.path.isdir(name) == spark_first
    found = stored(name, name.split(".")[1]).selectExpr("int(id) AS id", "int(decision) AS decision", "housing")
    assert by_id(found, "decision", "housing") == list(zip(decided.decision, loans.housing, strict=True))[:30]


@pytest.mark.connect
@pytest.mark.oldest
@pytest.mark.usefixtures("interpreted")
def test_odd_columns(command, spark, tmp_path, loans, policy, decided, stored):
    name = "net income (it's `yearly`)"
    policy.rename({"income": name}).save("odd.json")
    loans[["id", "score"]].to_parquet("scores.parquet")
    rows = to_spark(spark, loans.rename(columns={"income": name}).drop(columns="score"), tmp_path)
    variant = ["parse_json('[1]') AS doc"] * (spark.version >= "4")
    given = {"scores": "scores.parquet", "policy": "odd.json", "mode": "merge"}
    for size in (10, 20):
        run(rows.where(f"id < {size}").selectExpr("*", "map('a', 1) AS tags", *variant), **given)
    assert by_id(stored("out"), "decision") == decided.decision[:20].tolist() and name in stored("out").columns


def test_an_ml_vector_passes_through_the_local_route(spark, tmp_path, loans, stored, in_process):
    from pyspark.ml.linalg import Vectors

    vectors = spark.createDataFrame([(0, Vectors.dense([0.0, 1.0])), (1, Vectors.sparse(2, {0: 1.0}))], ["id", "score"])
    rows = to_spark(spark, loans.head(2).drop(columns="score"), tmp_path).join(vectors, "id")
    rows.write.parquet(str(tmp_path / "in.parquet"))
    run("in.parquet", "out.parquet")
    found = stored("out.parquet", "parquet")
    assert dict(found.dtypes)["score"] == "vector" and by_id(found, "decision") == [1, 0]
    assert jobs.explain(input="out.parquet", id="id", row={"id": 1}, policy="policy.json").explanation["score"] == 0


def test_nanoseconds(label, spark, loans, stored):
    seen = pa.array([-1, 1_700_000_000_123_456_789], pa.timestamp("ns"))
    pq.write_table(pa.Table.from_pandas(loans.head(2)).append_column("seen", seen), "dated.parquet")
    if "connect" in type(spark).__module__:  # It stands in for serverless compute, which refuses the conf.
        assert 'coerce_timestamps="us"' in label("--input dated.parquet --output out.parquet", status=2)
    else:
        label("--input dated.parquet --output out.parquet")
        found = by_id(stored("out.parquet", "parquet").selectExpr("id", "string(seen) AS seen"), "seen")
        assert found == ["1969-12-31 23:59:59.999999", "2023-11-14 22:13:20.123456"]


@pytest.mark.connect
def test_a_store_that_holds_other_files_and_a_table_with_no_history(label, spark, tmp_path, loans, monkeypatch):
    """A mount of a local folder stands in for the store: only Spark can list it."""
    (tmp_path / "bucket" / "notes").mkdir(parents=True)
    (tmp_path / "bucket" / "notes" / "plan.txt").write_text("mine")
    spark.conf.set("fs.viewfs.mounttable.store.link./bucket", f"file:{tmp_path}/bucket")
    for format, message in (("delta", "such as viewfs://store/bucket/notes/plan.txt"), ("parquet", "already exists")):
        assert message in label(
            f"--input loans.parquet --output viewfs://store/bucket/notes --format {format}", status=2
        )
    assert os.listdir("bucket/notes") == ["plan.txt"]
    assert "no delta table at nowhere" in label("--input nowhere --output new", status=2)

    to_spark(spark, loans.head(10), tmp_path).write.format("delta").save(str(tmp_path / "masked"))
    monkeypatch.setattr(commits, "latest_version", lambda *_: spark.sql("DESCRIBE HISTORY refused_table").collect())
    printed = label("--input masked --output viewfs://store/bucket/new.parquet")
    assert "masked is read with no fixed version" in printed and pq.read_table("bucket/new.parquet").num_rows == 10
