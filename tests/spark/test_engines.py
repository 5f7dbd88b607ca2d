"""Every engine gives the decisions of the NumPy core."""

import io
from contextlib import redirect_stdout
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import spark_derand as sd
from spark_derand.api.tables import rows_of
from spark_derand.core.rule.features import Bands, Exact, Listed
from spark_derand.core.tables.labelling import Request
from spark_derand.spark.engine import udfs
from spark_derand.spark.engine.failures import readable_errors
from tests.helpers import GOLDEN, GOLDEN_POLICIES, by_hand, by_id, golden, plain, to_spark
from tests.local.test_classes_in_label import BUDGETED, BY_COLUMNS, BY_VECTOR, NAMES, brute_force, class_rows

DETAILS = ("decision", "bucket", "threshold")


def golden_frame(spark):
    return spark.read.parquet(str(GOLDEN / "synthetic_rows.parquet"))


def assert_golden(frame, name, engine):
    policy, _, expected = golden(name)
    found = by_id(policy.label(frame, engine=engine, details=True), *DETAILS)
    assert found == list(zip(*(expected[column] for column in DETAILS), strict=True))


@pytest.mark.parametrize("engine", ["auto", "udf"])
@pytest.mark.parametrize("name", GOLDEN_POLICIES)
def test_golden_decisions(spark, name, engine):
    assert_golden(golden_frame(spark), name, engine)


@pytest.mark.parametrize(
    ("ansi", "zone"),
    [
        pytest.param("true", "America/New_York", marks=pytest.mark.oldest),  # Each differs from its stack's default.
        pytest.param("false", "Pacific/Kiritimati", marks=pytest.mark.newest),
    ],
)
def test_nothing_but_the_values_matters(spark, conf, ansi, zone):
    conf("spark.sql.ansi.enabled", ansi)
    conf("spark.sql.session.timeZone", zone)
    conf("spark.sql.execution.arrow.maxRecordsPerBatch", "7")
    retyped = {
        "count": F.col("count").cast("decimal(12,3)"),
        "single": F.col("single").cast("double"),
        "day": F.col("day").cast("timestamp_ntz"),
    }
    retyped |= {"key": F.col("key").cast("decimal(25,2)"), "embedding": F.col("embedding").cast("array<double>")}
    if not spark.version.startswith("3"):
        retyped["job"] = F.expr("job COLLATE UTF8_LCASE")
    frame = (
        golden_frame(spark)
        .withColumns(retyped)
        .withColumnRenamed("amount", "AMOUNT")
        .orderBy(F.hash("id"))
        .repartition(3)
    )
    for name, engine in (("scalars", "sql"), ("pairwise", "sql"), ("arrays", "udf")):
        assert_golden(frame, name, engine)


def test_pandas_udfs_agree_with_arrow_udfs(spark, monkeypatch):
    monkeypatch.setattr(udfs, "HAS_ARROW_UDF", False)
    for name in ("scalars", "arrays"):
        assert_golden(golden_frame(spark), name, "udf")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("scalars", marks=pytest.mark.oldest),
        pytest.param("pairwise", marks=pytest.mark.newest),
        "threshold",
    ],
)
def test_warehouse_sql_runs(spark, name):
    policy, _, expected = golden(name)
    frame = golden_frame(spark)
    assert by_id(frame.selectExpr("id", f"{policy.to_sql()} AS decision"), "decision") == expected["decision"]
    spark.sql(
        f"CREATE TABLE IF NOT EXISTS golden USING parquet LOCATION '{GOLDEN / 'synthetic_rows.parquet'}'"
    ).collect()
    spark.sql(policy.to_sql(view="default.decided", source="default.golden")).collect()
    assert spark.table("decided").columns == [*frame.columns, "decision", "policy_fingerprint"]
    assert by_id(spark.table("decided"), "decision") == expected["decision"]


def test_warehouse_sql_rejects_bad_scores_and_other_kinds(spark):
    expression = plain([sd.Category("c", weight=0.5)], 0).to_sql()
    for row, message in (
        ("'a' c, 1.5 score", "is 1.5; a score"),
        ("'a' c, NULL score", "is null"),
        ("7 c, 0.5 score", "of type int"),
    ):
        with pytest.raises(Exception, match=message):
            spark.sql(f"SELECT {expression} FROM (SELECT {row})").collect()


VALUES = {
    "number": [
        (pa.float64(), st.floats(-1e9, 1e9) | st.sampled_from([np.nan, np.inf, 1e300])),
        (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
        (pa.decimal128(30, 9), st.decimals(Decimal("-1e20"), Decimal("1e20"), places=9)),
    ],
    "text": [(pa.string(), st.text(max_size=40))],
    "boolean": [(pa.bool_(), st.booleans())],
    "time": [(pa.date32(), st.dates(date(1900, 1, 1))), (pa.timestamp("us"), st.datetimes(datetime(1900, 1, 1)))],
}
SPECS = [
    sd.Number("", width=3.0),
    sd.Number("", width=0.5, kind="time"),
    *(sd.Category("", weight=0.7, kind=k) for k in sd.Category.kinds),
]


@st.composite
def tables(draw):
    names = draw(st.lists(st.text(" .'\"`\\;-éxy%{", min_size=1, max_size=5), min_size=3, max_size=12, unique=True))
    features, columns = [], {"id": range(12), "score": np.linspace(0, 1, 12)}
    for name in names:
        features.append(replace(draw(st.sampled_from([*SPECS, Exact(""), Exact("", kind="time")])), name=name))
        stored, values = draw(st.sampled_from(VALUES[features[-1].kind or features[-1].kinds[0]]))
        column = draw(st.lists(st.none() | values, min_size=12, max_size=12))
        columns[name] = pa.array(column, stored)
    return plain(features, draw(st.integers(0, 99))), pa.table(columns)


@pytest.mark.newest
@settings(max_examples=8, suppress_health_check=list(HealthCheck), phases=["generate"])
@given(tables())
def test_engines_agree_on_generated_schemas(spark, tmp_path, case):
    policy, table = case
    expected = policy.label(table, on_invalid="null", details=True)["threshold"].to_pylist()
    frame = to_spark(spark, table, tmp_path)
    for engine in ("sql", "udf"):
        result = policy.label(frame, engine=engine, on_invalid="null", details=True)
        assert result.columns[: len(table.column_names)] == table.column_names
        assert by_id(result, "threshold") == expected
    for row, cut in zip(table.to_pylist(), expected, strict=True):
        assert cut is None or policy.explain(row)["threshold"] == cut


ARRAYS = [
    (sd.Set("", hashes=3), pa.string(), st.text(max_size=40), 0),
    (sd.Set("", hashes=3, kind="integers"), pa.int64(), st.integers(-(2**63), 2**63 - 1), 0),
    (Exact("", kind="integers"), pa.int32(), st.integers(-9, 9), 0),
    (Exact("", kind="texts"), pa.string(), st.text("ab", max_size=2), 0),
    (sd.Vector("", bits=9, dimensions=4), pa.float32(), st.floats(width=32), 4),
    (sd.Vector("", metric="euclidean", width=2.0, hashes=2, dimensions=4), pa.float64(), st.floats(-99, 99), 4),
]


@pytest.mark.newest
@settings(max_examples=5, suppress_health_check=list(HealthCheck), phases=["generate"])
@given(st.data())
def test_engines_agree_on_generated_arrays(spark, tmp_path, data):
    features, columns = [], {"id": range(20), "score": np.linspace(0, 1, 20)}
    for at, (spec, stored, values, least) in enumerate(ARRAYS):
        elements = values if least else st.none() | values
        rows = st.lists(st.none() | st.lists(elements, min_size=least, max_size=4), min_size=20, max_size=20)
        features.append(replace(spec, name=f"a{at}"))
        columns[f"a{at}"] = pa.array(data.draw(rows), pa.list_(stored))
    policy, table = plain(features, 0), pa.table(columns)
    found = policy.label(to_spark(spark, table, tmp_path), on_invalid="null", details=True)
    assert by_id(found, "threshold") == policy.label(table, on_invalid="null", details=True)["threshold"].to_pylist()


@pytest.mark.newest
@pytest.mark.oldest
def test_many_edges_are_counted_exactly(spark, tmp_path):
    even, uneven = np.arange(-12.0, 0), np.cumsum(np.random.default_rng(0).random(30) ** 4)
    edges = np.concatenate([even, [-1e-20], 1000 + uneven, 1e9 + 0.1 * even])
    x = np.concatenate(
        [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), [0, -0.0, -1e12, 1e12, np.nan]]
    )
    policy = by_hand([Bands("x", edges=tuple(edges.tolist()), missing=len(edges) + 1)])
    table = pd.DataFrame({"id": range(len(x)), "x": x, "score": 0.5})
    expected = policy.label(table, details=True).bucket
    assert expected.nunique() == len(edges) + 2
    assert by_id(policy.label(to_spark(spark, table, tmp_path), details=True), "bucket") == expected.tolist()


def test_listed_text_is_matched_exactly_but_for_trailing_spaces(spark):
    listed = ("clerk", "", "caf\u00e9", "it's \\ ${x}", "日本語", "007", "x" * 100)
    policy, table = by_hand([Listed("job", values=listed, coefficient=1)]), golden("scalars")[1]
    jobs = [(job or "").rstrip(" ") for job in table["job"].to_pylist()]
    expected = [listed.index(job) + 1 if job in listed else 0 for job in jobs]
    frames = [golden_frame(spark)]
    if spark.version >= "4":
        frames.append(frames[0].withColumn("job", F.expr("job COLLATE UTF8_LCASE")))
    assert len(set(expected)) == len(listed) + 1
    for frame in frames:
        assert by_id(policy.label(frame, details=True), "bucket") == expected


@pytest.mark.newest
def test_a_wide_policy(spark, tmp_path):
    table = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(20, 150))).add_prefix("x").assign(id=range(20), score=0.5)
    )
    policy = sd.fit(table, "score", list(table)[:150], draws=1, seed=0)
    assert (
        by_id(policy.label(to_spark(spark, table, tmp_path), details=True), "bucket")
        == policy.label(table, details=True).bucket.tolist()
    )


def test_label_is_lazy_keeps_columns_and_does_not_shuffle(spark, tmp_path, loans, policy):
    frame = to_spark(spark, loans.assign(score=2.0), tmp_path)
    result = policy.label(frame)
    assert result.dtypes == [*frame.dtypes, ("decision", "int")]
    assert result.schema["decision"].metadata["policy_fingerprint"] == policy.fingerprint
    with redirect_stdout(io.StringIO()) as plan:
        result.explain()
    assert "Exchange" not in plan.getvalue() and "Python" not in plan.getvalue()


@pytest.mark.parametrize("details", [False, True])
def test_a_filter_on_the_decision_does_not_copy_the_policy(spark, tmp_path, details):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 20))).add_prefix("x").assign(id=range(40), score=0.5)
    policy = sd.fit(table, "score", list(table)[:20], draws=1, seed=0)
    result = policy.label(to_spark(spark, table, tmp_path), details=details).where("decision = 1 AND id < 30")
    with redirect_stdout(io.StringIO()) as plan:
        result.explain("formatted")
    conditions = [line for line in plan.getvalue().splitlines() if line.startswith("Condition")]
    assert conditions and not any("FLOOR" in line for line in conditions)
    assert "LessThan(id,30)" in plan.getvalue()
    assert by_id(result, "id") == policy.label(table).query("decision == 1 and id < 30").id.tolist()


def test_tokens_that_are_not_utf8(spark):
    policy, texts = plain([sd.Set("v", hashes=4)], 0), "array(string(X'FF61'), 'b', NULL)"
    frame = spark.sql(f"SELECT {texts} v, 0.5 score")
    stored = pa.array([b"\xffa", b"b", None]).view(pa.string())
    local = policy.label(pa.table({"v": pa.ListArray.from_arrays([0, 3], stored), "score": [0.5]}), details=True)
    assert policy.label(frame, details=True, keep=[]).first().bucket == local["bucket"][0].as_py()


@pytest.mark.newest
@pytest.mark.oldest
@pytest.mark.parametrize("engine", ["sql", "udf"])
@pytest.mark.parametrize(
    ("column", "value", "shown"),
    [("score", np.nan, "null or NaN"), ("score", 1.01, "1.01"), ("income", np.inf, "[iI]nf")],
)
def test_invalid_rows(spark, tmp_path, loans, policy, engine, column, value, shown):
    table = loans.head(9).assign(**{column: loans[column].mask(loans.id == 4, value)})
    frame = to_spark(spark, table, tmp_path).fillna(float("nan"))
    with pytest.raises(sd.DerandError, match=f'id=4: column "{column}" is {shown}'), readable_errors():
        policy.label(frame, id="id", engine=engine).collect()
    found = by_id(policy.label(frame, engine=engine, on_invalid="null"), "decision", "invalid_reason")
    assert [(decision is None, reason is not None) for decision, reason in found] == [(at == 4,) * 2 for at in range(9)]


@pytest.mark.oldest
def test_scores_from_a_second_table(spark, tmp_path, loans, policy, decided):
    data = to_spark(spark, loans.drop(columns="score"), tmp_path)
    scores = to_spark(spark, pd.concat([loans.drop(2), loans.loc[[3]]])[["id", "sex", "score"]], tmp_path)
    result = policy.label(data, scores=scores, id=["id", "sex"], on_invalid="null", keep=[])
    assert result.columns == ["id", "sex", "score", "decision", "invalid_reason"]
    assert by_id(result, "decision") == [None if at in (2, 3) else d for at, d in enumerate(decided.decision)]
    with pytest.raises(sd.DerandError, match=r"id=[23]: column \"score\" has a count of [02]"), readable_errors():
        policy.label(data, scores=scores, id="id").collect()
    with pytest.raises(sd.DerandError, match="Did you mean 'score'"):
        policy.label(data, scores=scores, id="id", score="scor")


@pytest.mark.newest
@pytest.mark.oldest
@pytest.mark.parametrize("arrow", [udfs.HAS_ARROW_UDF, False], ids=["default", "pandas"])
def test_spark_ml_vectors(spark, monkeypatch, arrow):
    monkeypatch.setattr(udfs, "HAS_ARROW_UDF", arrow)
    policy = plain([sd.Vector("v", bits=24, dimensions=4)], 0)
    vectors = [
        Vectors.dense(0, 2, 0, -1),
        Vectors.sparse(4, {1: 2, 3: -1}),
        None,
        Vectors.sparse(4, {}),
        Vectors.sparse(9, {8: 1}),
    ]
    scores = [
        Vectors.dense(0.3, 0.7),
        Vectors.sparse(2, {1: 1}),
        Vectors.sparse(2, {0: 1}),
        Vectors.dense(0.5, 0.5),
        Vectors.dense(1, 0),
    ]
    frame = spark.createDataFrame(list(zip(range(5), vectors, scores, strict=True)), ["id", "v", "score"])
    found = by_id(policy.label(frame, on_invalid="null", details=True), "decision", "bucket", "invalid_reason")
    local = policy.label(
        pd.DataFrame({"v": [[0, 2.0, 0, -1]] * 2 + [None] * 2, "score": [0.7, 1, 0, 0.5]}), details=True
    )
    assert [row[:2] for row in found[:4]] == list(zip(local.decision, local.bucket, strict=True))
    assert "has a length of 9; the policy needs 4" in found[4][2]
    with pytest.raises(sd.DerandError, match='SQL cannot serve the column "v"'):
        policy.label(frame, engine="sql")


@pytest.mark.connect
@pytest.mark.oldest
def test_a_stream(spark, tmp_path, loans, policy, decided):
    loans.to_parquet(tmp_path / "rows.parquet")
    stream = spark.readStream.schema(spark.read.parquet(str(tmp_path)).schema).parquet(str(tmp_path / "*.parquet"))
    writer = (
        policy.label(stream).writeStream.format("parquet").option("checkpointLocation", str(tmp_path / "checkpoint"))
    )
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    assert by_id(spark.read.parquet(str(tmp_path / "out")), "decision") == decided.decision.tolist()


@pytest.mark.newest
@pytest.mark.oldest
def test_char_columns_and_struct_fields(spark, tmp_path):
    spark.sql(
        "CREATE TABLE padded (id INT, job CHAR(8), state CHAR(2), who STRUCT<age: INT, job: CHAR(8)>, score DOUBLE) "
        f"USING parquet LOCATION '{tmp_path}'"
    ).collect()
    rows = [(0, "clerk", "NY", 30), (1, "nurse", "CA", 50), (2, "engineer", "NY", 70)]
    values = ", ".join(f"({at}, '{job}', '{state}', struct({age}, '{job}'), 0.5)" for at, job, state, age in rows)
    spark.sql(f"INSERT INTO padded VALUES {values}").collect()
    frame = spark.table("padded")
    local = pd.DataFrame(rows, columns=["id", "job", "state", "who.age"]).assign(score=0.5)
    local["who.job"] = local.job

    listed = [Listed(name, values=("clerk", "nurse")) for name in ("job", "who.job")]
    balanced = by_hand([*listed, Bands("who.age", edges=(40.0,), missing=0)])
    full = plain([sd.Category("state", weight=1.0)], 0)
    for policy, engine in ((balanced, "sql"), (balanced, "udf"), (full, "sql")):
        found = by_id(policy.label(frame, engine=engine, details=True), "bucket")
        assert found == policy.label(local, details=True).bucket.tolist()
    groups = rows_of(frame).collect({"job": rows_of(frame).raw("who.job")})
    assert set(groups["job"].to_pylist()) == set(local.job)

    exported = sd.Policy(replace(balanced.definition, struct_fields=(("who", "job"), ("who", "age"))))
    spark.sql(exported.to_sql(view="unpadded", source="padded")).collect()
    assert by_id(spark.table("unpadded"), "decision") == balanced.label(local).decision.tolist()

    hashed = plain([sd.Category("job", weight=1.0)], 0)
    with pytest.raises(sd.DerandError, match=r'"job" is a CHAR\(n\).*rtrim'), readable_errors():
        hashed.label(frame, on_invalid="null").collect()
    for remedy, jobs in ((F.rtrim("job"), local.job), (F.col("job").cast("string"), local.job.str.ljust(8))):
        found = by_id(hashed.label(frame.withColumn("job", remedy), details=True), "bucket")
        assert found == hashed.label(local.assign(job=jobs), details=True).bucket.tolist()
    spark.sql("DROP TABLE padded").collect()


def test_a_huge_set_or_id_gets_a_short_refusal(spark):
    frame = spark.sql("SELECT repeat('x', 2000000) id, sequence(0, 1000000 + int(id)) v, 0.5 score FROM range(1)")
    policy = plain([sd.Set("v", hashes=256, kind="integers")], 0)
    with pytest.raises(sd.DerandError, match=r"id=x{100}: .* has a length of 1000001"), readable_errors():
        policy.label(frame, id="id", keep=[]).select("decision").collect()
    with pytest.raises(sd.DerandError, match="has a length of 1000001"):
        sd.fit(frame, "score", ["v"])
    with pytest.raises(sd.DerandError, match="rows have no order, so score cannot be an array"):
        policy.label(frame, score=np.array([0.5]))


@pytest.mark.newest
def test_several_classes_a_budget_and_weights(spark, tmp_path):
    table, matrix = class_rows(300)
    expected, frame = brute_force(table, matrix), to_spark(spark, table.assign(amount=table.id - 1), tmp_path)
    sparse = [(at, Vectors.sparse(4, {k: p for k, p in enumerate(row) if p})) for at, row in enumerate(matrix.tolist())]
    result = BY_VECTOR.label(frame, scores=spark.createDataFrame(sparse, ["id", "ml"]), score="ml", id="id", output="a")
    result = BY_VECTOR.label(BY_COLUMNS.label(result, output="b", engine="udf"), score="vector", output="c")
    exports = [BY_COLUMNS.to_sql(), BY_VECTOR.to_sql(score="vector"), BUDGETED.to_sql()]
    result = BUDGETED.label(result).withColumns(dict(zip("def", map(F.expr, exports), strict=True)))
    budgeted = BUDGETED.label(table).decision
    assert by_id(result, *"abcdef", "decision") == [(e,) * 5 + (b, b) for e, b in zip(expected, budgeted, strict=True)]

    scores = frame.withColumn("refer", F.expr("IF(id = 1, 0, refer)")).where("id <> 2")
    request = Request(NAMES, ("id",), on_invalid="null", keep=(), weight="amount")
    found = by_id(BY_COLUMNS.apply(request, frame, scores), "decision", "invalid_reason")
    assert [decision for decision, _ in found] == [None] * 3 + expected[3:]
    for (_, reason), words in zip(found, ('"amount" is -1', "has a sum of 0", "has a count of 0"), strict=False):
        assert words in reason
