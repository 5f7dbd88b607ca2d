"""Finding a Spark session, or starting one."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from spark_derand.errors import SettingsError


def local_builder() -> SparkSession.Builder:
    """An embedded Spark with Delta, whose jars Spark fetches from Maven Central on first use."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None):
        raise SettingsError("Spark needs Java 17 or later: install it, and put `java` on PATH or set JAVA_HOME.")
    if not find_spec("delta"):
        raise SettingsError("An embedded Spark needs delta-spark. Install spark_derand with its `spark` extra.")
    from delta import configure_spark_with_delta_pip

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # Nothing outside this machine needs to reach it.
    partitions = str(2 * (os.cpu_count() or 1))
    builder = (
        SparkSession.builder.master("local[*]")
        .appName("spark_derand")
        .config("spark.driver.memory", os.environ.get("SPARK_DRIVER_MEMORY", "2g"))
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
        .config("spark.sql.shuffle.partitions", partitions)
        .config("spark.sql.sources.parallelPartitionDiscovery.parallelism", partitions)
        .config("spark.databricks.delta.snapshotPartitions", "2")
        # The default of 4,096 rows does not fit this heap when each holds a long vector.
        .config("spark.sql.parquet.columnarReaderBatchSize", "1024")
        # Spark grows its buffers for each batch that it sends to Python. Small ones stay in the CPU's cache.
        .config("spark.sql.execution.arrow.maxBytesPerBatch", "2m")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
    )
    return configure_spark_with_delta_pip(builder)


def start_quietly(builder: SparkSession.Builder) -> SparkSession:
    """The JVM keeps the stderr that it is born with. It gets a file, which is shown only if it cannot start."""
    with tempfile.TemporaryFile("w+") as chatter:
        sys.stderr.flush()
        terminal = os.dup(2)
        os.dup2(chatter.fileno(), 2)
        try:
            return builder.getOrCreate()
        except (PySparkException, RuntimeError):
            chatter.seek(0)
            raise SettingsError(
                "Spark did not start. It needs Java 17 or later and, the first time, Maven Central. It said:\n"
                + chatter.read()[-1500:]
            ) from None
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def live_session() -> SparkSession | None:
    """This thread's, or else the process's."""
    try:
        return SparkSession.active()
    except PySparkException:
        return None


@contextmanager
def temporary_conf(spark: SparkSession, key: str, value: str) -> Iterator[bool]:
    """Gives whether it could be set: serverless compute refuses most keys."""
    try:
        earlier = spark.conf.get(key, None)
        spark.conf.set(key, value)
    except PySparkException:
        accepted = False
    else:
        accepted = True
    try:
        yield accepted
    finally:
        if accepted:
            spark.conf.unset(key) if earlier is None else spark.conf.set(key, earlier)


@contextmanager
def session() -> Iterator[SparkSession]:
    """The notebook's or the platform's session if there is one. Only a session made here is stopped."""
    # PySpark logs each failed query with its Java stack trace and its SQL text, which is the policy.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    if found := live_session():
        yield found
    elif "SPARK_REMOTE" in os.environ or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        yield SparkSession.builder.getOrCreate()
    else:
        submitted = "PYSPARK_GATEWAY_PORT" in os.environ
        spark = SparkSession.builder.getOrCreate() if submitted else start_quietly(local_builder())
        spark.sparkContext.setLogLevel("OFF")
        try:
            yield spark
        finally:
            spark.stop()
