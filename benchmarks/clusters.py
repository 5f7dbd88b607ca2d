"""The label job as a table or a cluster grows, on synthetic tables."""

import os
import resource
import shutil
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pyarrow.parquet as pq
import pyspark
from pyspark.sql import SparkSession

import spark_derand as sd
from benchmarks import tables
from benchmarks.harness import peak_memory, race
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
    """Both clusters stay up and take turns. A plain copy shows what a second executor gives Spark itself."""
    tables.default_policy(tables.names(16)).save(folder / "policy.json")
    (source := folder / "in.parquet").mkdir()
    for part in range(parts := 2 if quick else 12):
        pq.write_table(tables.scalars(500_000, seed=part), source / f"{part}.parquet")
    driver = partial(ProcessPoolExecutor, 1, get_context("spawn"), _on_own_cores)
    with driver((1,)) as one, driver((2,)) as two:
        for job in (_copy, _label):
            turns = {"one executor": partial(_turn, one, job, folder), "two": partial(_turn, two, job, folder)}
            race(f"{job.__name__[1:]}, {parts * 500_000:,} rows", turns, 2 if quick else 4)


def cluster(executors):
    """Each executor is a process with one core."""
    os.environ |= {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ["PYSPARK_PYTHON"] = sys.executable
    warnings.filterwarnings("error", "The executors lack")  # The driver would be timed in their place.
    builder = SparkSession.builder.master(f"local-cluster[{executors},1,1024]").config("spark.ui.enabled", "false")
    return start_quietly(builder.config("spark.log.level", "OFF").config("spark.sql.shuffle.partitions", "4"))


def _on_own_cores(executors):
    """A cluster gets a core for each executor, or a lone one would borrow the other to compile and collect garbage."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:executors])
    cluster(executors)


def _turn(driver, job, folder):
    driver.submit(job, folder).result()
    shutil.rmtree(folder / "out.parquet")


def _copy(folder):
    SparkSession.active().read.parquet(f"{folder}/in.parquet").write.parquet(f"{folder}/out.parquet")


def _label(folder):
    jobs.label(input=f"{folder}/in.parquet", output=f"{folder}/out.parquet", policy=f"{folder}/policy.json", id="id")
