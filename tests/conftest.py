import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import settings

import spark_derand as sd
from spark_derand.api.synthetic import FEATURES, synthetic_applications

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"
# Short queries spend more time in the optimising compiler than it saves them. Without it, the default cache is tiny.
QUICK_JVM = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m -XX:+UseSerialGC -XX:MetaspaceSize=512m "
    "-XX:+UseTransparentHugePages -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Xmn2g"
)
INTERPRETED = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run Spark tests under Spark Connect")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in (("spark", "spark"), ("real_table", "real_data")):
            if fixture in item.fixturenames:
                item.add_marker(marker)


def refuse_like_serverless(patch):
    """Only our own code is refused: the client library and the tests use the same methods."""
    from pyspark.errors import AnalysisException
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.dataframe import DataFrame

    def guard(owner, name):
        original = getattr(owner, name)

        def guarded(*arguments, **named):
            if sys._getframe(1).f_globals["__name__"].startswith("spark_derand"):
                raise AnalysisException(f"{name} is not supported on serverless compute")
            return original(*arguments, **named)

        patch.setattr(owner, name, guarded)

    for name in ("cache", "persist", "checkpoint", "localCheckpoint"):
        guard(DataFrame, name)
    for name in ("get", "set", "unset"):
        guard(RuntimeConf, name)


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    from spark_derand.spark.session import local_builder

    builder = (
        local_builder()
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.databricks.delta.snapshotPartitions", "1")
        .config("spark.sql.session.timeZone", "America/St_Johns")
        # In such a zone, Delta would rebuild a table's state after each commit, only to check its own work.
        .config("spark.databricks.delta.allFilesInCrc.verificationMode.forceOnNonUTC.enabled", "false")
        .config("spark.sql.ui.explainMode", "simple")
        .config("spark.log.level", "OFF")
        .config("spark.driver.memory", "3g")
        .config("spark.driver.extraJavaOptions", QUICK_JVM)
    )
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--connect"):
            builder._options.pop("spark.master")
            builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1").remote("local[2]")
            refuse_like_serverless(patch)
            for key, value in INTERPRETED.items():  # It is the client that differs.
                builder = builder.config(key, value)
        session = builder.getOrCreate()
        assert ("connect" in type(session).__module__) == request.config.getoption("--connect")
        yield session
        session.stop()


@pytest.fixture
def conf(spark):
    """Sets session conf for one test."""
    keys = {}

    def change(key, value):
        keys.setdefault(key, spark.conf.get(key))
        spark.conf.set(key, value)

    yield change
    for key, value in keys.items():
        spark.conf.set(key, value)


@pytest.fixture(scope="session")
def loans():
    return synthetic_applications(4000)


@pytest.fixture(scope="session")
def policy(loans):
    return sd.fit(loans, "score", FEATURES, "sex", "repaid", seed=1)


@pytest.fixture(scope="session")
def decided(loans, policy):
    return policy.label(loans)


@pytest.fixture(scope="session")
def real_table():
    def load(name):
        table = pq.read_table(DATA / f"{name}.parquet")
        return table.to_pandas(), json.loads(table.schema.metadata[b"columns"])["model_features"]

    return load
