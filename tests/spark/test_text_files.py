"""On Spark, text files give what they give in process. `tests/local/test_text.py` tests the reader itself."""

import gzip
import pickle
import subprocess
import sys
from dataclasses import replace

import pyarrow as pa
import pytest

import spark_derand as sd
from spark_derand.core.rule.features import Listed
from spark_derand.core.tables.labelling import REASON, Request
from spark_derand.core.tables.twins import refuse_twins
from spark_derand.spark.engine.collecting import to_arrow
from spark_derand.spark.engine.rows import SparkRows
from spark_derand.spark.io import text_files
from spark_derand.text.columns import ID, PROBLEM, TEXT, Column, TextOptions
from spark_derand.text.local import open_text
from tests.helpers import by_hand
from tests.text_cases import CLEAN, DECIDED, LINES, POLICY, SPREADSHEET, WANTED, saved


def on_both_routes(spark, path, format, wanted, **options):
    """Spark's rows, which must be those read in process."""
    settings = (str(path), format, wanted, TextOptions(**options), {}, True)
    local, frame = open_text(*settings), text_files.read_text(spark, *settings)
    rows, expected = to_arrow(frame).cast(local.schema), pa.Table.from_batches(local.batches())
    assert sorted(rows.to_pylist(), key=str) == sorted(expected.to_pylist(), key=str)
    return frame


def test_a_folder_of_csv_is_read_in_parallel(spark, tmp_path):
    saved(tmp_path, "January;;\n" + SPREADSHEET + "05;a\n", "n=1/a [1] é.csv", "latin-1")
    saved(tmp_path, "", "n=2/empty.csv")
    (tmp_path / "n=2/b.csv.gz").write_bytes(gzip.compress(SPREADSHEET.replace("1234,5", "x").encode("latin-1")))
    frame = on_both_routes(spark, tmp_path, "csv", WANTED | {"day": Column(None), "id": ID}, encoding="latin-1")
    assert frame.selectExpr("spark_partition_id()").distinct().count() == 2


def test_json_lines_give_the_decisions_of_the_typed_table(spark, tmp_path):
    saved(tmp_path, LINES.replace("{", '{"v": [1, 2.5], "more": {"a": [1], "b": 2},') + "oops\n", "n=a%20b/rows.json")
    frame = on_both_routes(spark, tmp_path, "json", WANTED | {"v": Column("vector"), "more.b": Column("number")})
    found = POLICY.label(frame.where("id IS NOT NULL"), details=True).select("id", "bucket", "decision")
    assert sorted(map(tuple, found.collect())) == DECIDED


def test_a_line_that_does_not_parse_is_blamed_as_it_is_in_process(spark, tmp_path):
    path = saved(tmp_path, LINES + "oops\n", "rows.json")
    frame, request = on_both_routes(spark, path, "json", WANTED), Request("score", ("id",), problem=PROBLEM)
    with pytest.raises(sd.InvalidRowError, match="id=None: the line is not a JSON object: oops"):
        to_arrow(POLICY.apply(request, frame))
    lenient = POLICY.apply(replace(request, on_invalid="null"), frame)
    assert list(filter(None, to_arrow(lenient)[REASON].to_pylist())) == ["the line is not a JSON object: oops"]


def test_files_that_only_spark_can_open_are_fetched_by_it(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files.SparkFiles, "workers_can_open", False)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert "content" in text_files.SparkFiles(spark, str(tmp_path), by_line=False).everything.columns
    on_both_routes(spark, tmp_path, "csv", WANTED)


def test_a_workers_refusal_arrives_as_ours(spark, tmp_path):
    saved(tmp_path, CLEAN, "a.csv")
    saved(tmp_path, 'id,code,amount,day,key,flag,score\n1,"a,,,,,1\n', "b.csv")
    with pytest.raises(sd.InvalidRowError, match=r"b\.csv: line 2 opens a quote"):
        to_arrow(text_files.read_text(spark, str(tmp_path), "csv", WANTED, TextOptions()))
    with pytest.raises(sd.SchemaError, match="seems to have no header"):
        text_files.read_text(spark, str(saved(tmp_path, "1,2\n")), "csv", WANTED, TextOptions())


def test_workers_need_not_have_the_package(tmp_path):
    table = open_text(str(saved(tmp_path, CLEAN)), "csv", WANTED, TextOptions(), {}, True)
    (tmp_path / "code").write_bytes(text_files.with_our_code(lambda: list(table.batches())))
    worker = (
        "import pickle, sys; sys.modules.update(spark_derand=None, msgspec=None, xxhash=None);"
        "pickle.dump(pickle.load(open('code', 'rb'))(), sys.stdout.buffer)"
    )
    done = subprocess.run([sys.executable, "-c", worker], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert pickle.loads(done.stdout) == list(table.batches())


def test_formulas_are_escaped_and_read_back(spark, tmp_path):
    values = ["=1+2", "'=x", "-2+3", "-5\n", "-5", "+44 20"]
    frame = spark.createDataFrame([(v, [1], "f") for v in values], ["=a", "v", "policy_fingerprint"])
    escaped = text_files.for_csv(frame)
    assert escaped.columns[0] == "'=a"
    assert [row[0] for row in escaped.collect()] == ["'" + value for value in values[:4]] + values[4:]
    escaped.write.csv(str(tmp_path / "out"), header=True, escape='"', ignoreTrailingWhiteSpace=False)
    back = open_text(str(tmp_path / "out"), "csv", {"=a": TEXT, "v": Column("integers")}, TextOptions())
    assert pa.Table.from_batches(back.batches()).select([0, 1]).to_pydict() == {"=a": values, "v": [[1]] * 6}


def test_twins(spark):
    definition = by_hand([Listed("a", values=("café", "it's")), Listed("b", values=("Own", ""))]).definition

    def check(*rows):
        refuse_twins(SparkRows(spark.createDataFrame(rows, "a string, b string")), definition)

    check(("café", "Own  "), ("cafe", None), ("é", "other"))
    for row, message in ((("cafe\u0301", "Own"), "u0301"), (("it's", "own "), "'own ' where the policy lists 'Own'")):
        with pytest.raises(sd.InvalidRowError, match=message):
            check(row)
    if spark.version >= "4":
        either_case = spark.sql("SELECT 'x' AS a, b COLLATE UTF8_LCASE AS b FROM VALUES ('Own'), ('OWN') AS t(b)")
        with pytest.raises(sd.InvalidRowError, match="'OWN' where the policy lists 'Own'"):
            refuse_twins(SparkRows(either_case), definition)
