"""The label job as a table or a cluster grows, on synthetic tables."""

import os
import resource
import shutil
import subprocess
import sys
import time
import warnings
from functools import partial

import pyarrow.parquet as pq
import pyspark
from pyspark.sql import SparkSession

import spark_derand as sd
from benchmarks import tables
from benchmarks.harness import peak_memory
from spark_derand import jobs
from spark_derand.spark.session import start_quietly


def many_ids(spark, folder, quick):
    """Past 20M rows the ids are checked on the executors. The table is narrow, so that they weigh most."""

    def table(rows):
        columns = ["id * 7919 AS id", *(f"round(randn({at}), 2) AS c{at}" for at in range(2))]
        return spark.range(rows, numPartitions=20).selectExpr(*columns, "round(rand(9), 2) AS score")

    policy = sd.fit(table(20_000), "score", tables.names(2), seed=0)
    for rows in (10**6,) if quick else (25 * 10**6, 10**8):
        table(rows).write.format("delta").save(source := str(folder / f"in{rows}"))
        with peak_memory("  JVM", "org.apache.spark.deploy.SparkSubmit"):
            start = time.perf_counter()
            jobs.label(input=source, output=str(folder / f"out{rows}"), policy=policy, id="id")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{rows:,} rows: {time.perf_counter() - start:.0f} s; the driver's Python has peaked at {peak:.0f} MB")


def two_executors(folder, quick):
    """A cluster gets a core for each executor, or a lone one would borrow the other to compile and collect garbage."""
    tables.default_policy(tables.names(16)).save(folder / "policy.json")
    sources = {folder / f"in{parts}.parquet": parts for parts in ((2,) if quick else (8, 40))}
    for source, parts in sources.items():
        source.mkdir()
        for part in range(parts):
            pq.write_table(tables.scalars(500_000, seed=part), source / f"{part}.parquet")
    for executors in (1, 2):
        subprocess.run([sys.executable, "-m", "benchmarks.clusters", folder, str(executors), *sources], check=True)


def cluster(executors):
    """Each executor is a process with one core."""
    os.environ |= {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ["PYSPARK_PYTHON"] = sys.executable
    warnings.filterwarnings("error", "The executors lack")  # The driver would be timed in their place.
    builder = SparkSession.builder.master(f"local-cluster[{executors},1,1024]").config("spark.ui.enabled", "false")
    return start_quietly(builder.config("spark.log.level", "OFF").config("spark.sql.shuffle.partitions", "4"))


def _on_executors(folder, executors, sources):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:executors])
    cluster(executors)
    label = partial(jobs.label, output=f"{folder}/out.parquet", policy=f"{folder}/policy.json", id="id")
    for source in (sources[0], *sources):  # The first run starts the executors, and counts for nothing.
        start = time.perf_counter()
        result = label(input=source)
        print(f"{result.rows:,} rows on {executors} executors: {time.perf_counter() - start:.1f} s", flush=True)
        shutil.rmtree(result.output)


if __name__ == "__main__":
    _on_executors(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
