"""The commands: Delta to Delta in a session that is already running, on a 2 GB driver; and on local files."""

import contextlib
import io
import itertools
import subprocess
import sys

import pyarrow.parquet as pq
from pyspark.ml.feature import BucketedRandomProjectionLSH, VectorAssembler
from pyspark.sql import functions as F

import spark_derand as sd
from benchmarks import real_tables, tables
from benchmarks.engines import drained
from benchmarks.harness import peak_memory, race
from spark_derand import cli, jobs

FEATURES = tables.names(16)


def command(line):
    def run():
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
            status = cli.run(line.split())
        assert status == 0, printed.getvalue()

    return run


def at_size(spark, folder, rows, repeats):
    source, policy, out, copy = (f"{folder}/{name}{rows}" for name in ("in", "policy", "out", "copy"))
    frame = tables.saved(spark, folder / f"parquet{rows}", lambda size, seed: tables.scalars(size, seed=seed), rows)
    frame.write.format("delta").save(source)
    table, common = spark.read.format("delta").load(source), f"--policy {policy} --id id"
    fit = command(
        f"fit --input {source} {common} --groups sex --outcome outcome --seed 0 --features {' '.join(FEATURES)}"
    )
    with peak_memory("  JVM", "org.apache.spark.deploy.SparkSubmit"):
        race(f"{rows:,} rows", {"scan": drained(lambda: table), "fit": fit}, repeats)
        label, fresh = f"label --input {source} {common} --output", (f"{out}_{at}" for at in itertools.count())
        command(f"{label} {out}")()
        contenders = {
            "copy": lambda: table.write.format("delta").mode("overwrite").save(copy),
            "label": lambda: command(f"{label} {next(fresh)}")(),
            "label over earlier decisions": command(f"{label} {out} --mode overwrite"),
            "audit": command(f"audit --input {out} {common}"),
        }
        race(f"{rows:,} rows", contenders, repeats)
        # Two tables, or Spark would shuffle one and use it twice. Tonight's scores flip about 2 in 100.
        rescored = table.withColumn("score", F.expr("least(score + rand(0) * 0.04, 1)"))
        jobs.label(input=rescored, output=f"{out}_later", policy=policy)
        before, after = (spark.read.format("delta").load(at).select("id", "decision") for at in (out, f"{out}_later"))
        contenders = {
            "a bare join": lambda: before.join(after, "id", "full").where(before.decision != after.decision).count(),
            "diff": command(f"diff --before {out} --after {out}_later {common}"),
        }
        race(f"{rows:,} rows", contenders, 2)


def whole_jobs(spark, folder, quick):
    for rows in (200_000,) if quick else (1000, 10**6, 10**7):
        at_size(spark, folder, rows, 1 if quick or rows > 10**6 else 2)
    if not quick:
        line = (
            f"label --input {folder}/in1000 --policy {folder}/policy1000 --id id --output {folder}/cold "
            "--mode overwrite"
        )
        bare = "from spark_derand.spark.session import local_builder as b; b().getOrCreate().read.format('delta')"
        bare += f".load('{folder}/in1000').write.format('delta').mode('overwrite').save('{folder}/cold_copy')"
        race(
            "1,000 rows, starting Spark",
            {
                "copy": lambda: subprocess.run([sys.executable, "-c", bare], capture_output=True, check=True),
                "label": lambda: subprocess.run(
                    [sys.executable, "-m", "spark_derand.cli", *line.split()], capture_output=True, check=True
                ),
            },
            1,
        )


def local_files(folder, quick):
    """Each run is a new process, timed from its start. `--where` sends the same job to an embedded Spark."""
    policy, outputs = folder / "policy.json", (folder / f"out{at}" for at in itertools.count())
    sd.fit(tables.scalars(100_000), "score", FEATURES, "sex", "outcome", seed=0).save(policy)

    def cold(source, *more, output=None):
        def run():
            line = f"label --input {source} --output {output or next(outputs)}{source.suffix} --policy {policy} --id id"
            subprocess.run(
                [sys.executable, "-m", "spark_derand.cli", *line.split(), *more], capture_output=True, check=True
            )

        return run

    tables.scalars(1000).to_pandas().to_csv(small := folder / "small.csv", index=False)
    floor = [sys.executable, "-c", "import pandas"]
    race("1,000 rows of CSV", {"import pandas": lambda: subprocess.run(floor, check=True), "label": cold(small)}, 5)

    (large := folder / "large.parquet").mkdir()
    for part in range(1 if quick else 10):
        pq.write_table(tables.scalars(10**6, seed=part), large / f"{part}.parquet")
    again = cold(large, "--mode", "overwrite", output=folder / "again")
    with peak_memory("  in process", "spark_derand.cli"):
        again()
        contenders = {"in process": cold(large), "over earlier decisions": again}
        race(
            f"{1 if quick else 10}M rows of Parquet",
            contenders | ({} if quick else {"Spark": cold(large, "--where", "true")}),
            1,
        )


def pair_join(spark, folder, quick):
    """MLlib lists every pair, and we estimate from a sample: the two answer different questions."""
    if not real_tables.DATA.exists():
        return print("../shared/data is absent, so the audit is not compared with approxSimilarityJoin.")
    columns = ["age", "education_num", "hours_per_week", "capital_gain", "capital_loss"]
    adult = next(real_tables.shared_tables())[1].head(8000 if quick else 40_000)
    adult[columns] = (adult[columns] - adult[columns].mean()) / adult[columns].std()
    policy = sd.fit(adult, "score_lr", columns, "group", "outcome", seed=0, draws=1)
    policy.label(adult).to_parquet(folder / "adult.parquet")
    frame = spark.read.parquet(str(folder / "adult.parquet"))
    vectors = (
        VectorAssembler(inputCols=columns, outputCol="vector").transform(frame).select("id", "vector").repartition(2)
    )
    model = BucketedRandomProjectionLSH(
        inputCol="vector", outputCol="hashes", bucketLength=0.3, numHashTables=2, seed=0
    ).fit(vectors)
    contenders = {
        "audit": lambda: sd.audit(frame, policy, id="id"),
        "approxSimilarityJoin": lambda: model.approxSimilarityJoin(vectors, vectors, 0.3).count(),
    }
    race(f"{len(adult):,} rows of adult", contenders, 1)


def over_connect(spark, folder, quick):
    for rows in (1000,) if quick else (1000, 10**6, 10**7):
        frame = tables.saved(spark, folder / f"t{rows}", lambda size, seed: tables.scalars(size, seed=seed), rows)
        _api_race(f"Connect, {rows:,} rows", frame, FEATURES, folder, 1 if rows > 10**6 else 2)


def wide_jobs(spark, folder, quick):
    columns = 100 if quick else 500
    frame = tables.saved(spark, folder / "wide", lambda size, seed: tables.scalars(size, columns, seed=seed), 20_000)
    _api_race(f"{columns} columns, 20,000 rows", frame, tables.names(columns), folder, 1)


def _api_race(title, frame, features, folder, repeats):
    policy = sd.fit(frame, "score", features, "sex", "outcome", seed=0)
    policy.label(frame).write.mode("overwrite").parquet(str(folder / "decided"))
    decided = frame.sparkSession.read.parquet(str(folder / "decided"))
    contenders = {
        "scan": drained(lambda: frame),
        "label": drained(lambda: policy.label(frame)),
        "fit": lambda: sd.fit(frame, "score", features, "sex", "outcome", seed=0),
        "audit": lambda: sd.audit(decided, policy, id="id"),
        "diff": lambda: sd.diff(decided, decided, id="id", policy=policy),
    }
    race(title, contenders, repeats)
