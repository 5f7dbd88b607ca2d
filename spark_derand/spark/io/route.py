"""`Route` on Spark."""

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrameWriter, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from spark_derand.core import files
from spark_derand.core.guard import Content
from spark_derand.errors import ConflictError, SettingsError
from spark_derand.spark.engine.failures import cause_of, is_from_spark, readable_errors
from spark_derand.spark.io import change_feed, commits, places
from spark_derand.spark.io.delta_output import DeltaOutput
from spark_derand.spark.io.parquet import read_parquet
from spark_derand.spark.io.table import SparkTable
from spark_derand.spark.io.text_files import for_csv, read_text
from spark_derand.storage.address import Address
from spark_derand.storage.arrow_types import storable_table
from spark_derand.storage.file_output import FileOutput, check_partitions
from spark_derand.storage.route import Change, Output, Record, Route, TextReading
from spark_derand.storage.table import Source, Table

_CSV = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}


class SparkRoute(Route):
    in_process = False

    def __init__(self, spark: SparkSession, job: ExitStack) -> None:
        self.spark, self._job = spark, job

    def read(self, address: Address, reading: TextReading, as_text: Sequence[str] = ()) -> Source | None:
        spark = self.spark
        if address.is_text:
            if places.files_at(spark, address) is None:
                return None
            wanted, options, optional = reading.wanted, reading.options, reading.optional
            text = read_text(spark, address.name, address.format, wanted, options, optional, reading.source_rows)
            return Source(SparkTable(text), address, address.name)
        if address.format == "parquet" and not address.is_table:
            frame = read_parquet(spark, address, as_text, self._job)
        else:
            frame = places.existing(spark, address)
        if frame is None:
            return None
        location, version = places.delta_location(spark, address), address.version
        if location and version is None:
            try:
                version = commits.latest_version(spark, address)
                frame = places.load(spark, address.at(version))
            except Exception as error:
                if not is_from_spark(error):
                    raise
                # Databricks refuses both on a table with row filters or column masks, and on a materialized view.
                version, why = None, cause_of(error)[:200]
                warnings.warn(f"{address} is read with no fixed version, so do not change it now: {why}", stacklevel=1)
        return Source(SparkTable(frame), address, location or address.path, version)

    def adopt(self, frame: Any) -> SparkTable:
        if not isinstance(frame, pa.Table):
            return SparkTable(frame)
        frame = storable_table(frame)
        if hasattr(type(self.spark.range(0)), "toArrow"):
            return SparkTable(self.spark.createDataFrame(frame))
        # Spark 3.5 takes no Arrow table, and pandas would round large integers beside a null.
        rows = list(zip(*frame.to_pydict().values(), strict=True))
        return SparkTable(self.spark.createDataFrame(rows, from_arrow_schema(frame.schema, prefer_timestamp_ntz=True)))

    def output(self, address: Address, content: Content) -> Output:
        if address.format == "delta":
            return DeltaOutput(self.spark, address, self.read(address, TextReading()), content)
        # A volume may lack renames, so a new output there is written in its place.
        if (path := address.on_disk) and (os.path.exists(path) or not files.is_mounted_store(path)):
            return FileOutput(self, address, content, prefer_one_file=False)
        return NewPlace(self.spark, address)

    def write_parts(self, rows: Table, folder: Address, partition_by: Sequence[str], delimiter: str = ",") -> None:
        places.save(_writer(rows, folder, partition_by, delimiter).mode("append"), folder)

    def identity(self, source: Source) -> str | None:
        return (
            commits.detail(self.spark, source.address)["id"] if source.address and source.version is not None else None
        )

    def changed_ids(self, source: Source, ids: Sequence[str], since: int) -> Table | str:
        assert source.address and source.version is not None
        return change_feed.changed_ids(self.spark, source.address, ids, since + 1, source.version)

    def failures(self, doing: str) -> AbstractContextManager[None]:
        return readable_errors(doing)


def _writer(rows: Table, address: Address, partition_by: Sequence[str], delimiter: str = ",") -> DataFrameWriter:
    writer = (
        for_csv(rows.whole()).write.options(**_CSV, sep=delimiter) if address.format == "csv" else rows.whole().write
    )
    if address.is_text and address.name.lower().endswith(".gz"):
        writer = writer.option("compression", "gzip")
    return writer.partitionBy(*partition_by) if partition_by else writer


class NewPlace(Output):
    """Parquet, CSV or JSON Lines in a store or a catalog. A failed change could not be undone, so it must be new."""

    def __init__(self, spark: SparkSession, address: Address) -> None:
        self.spark, self.address, self.stored = spark, address, None
        self.location = address.path
        if (places.existing if address.is_table else places.some_file)(spark, address) is not None:
            raise SettingsError(
                f"{address} already exists, and {address.format} there cannot be changed safely: a store cannot "
                "rename a folder. Use Delta, or a new path."
            )

    def replace(self, rows: Table, partition_by: Sequence[str], record: Record, where: str | None = None) -> None:
        if not self.address.is_table:
            check_partitions(rows, partition_by, self.address)
        places.save(_writer(rows, self.address, partition_by), self.address)
        # Spark looks for the path only before it writes. Each write's files carry a name of their own.
        if not self.address.is_table and (listing := places.files_at(self.spark, self.address)) is not None:
            writes = listing.selectExpr("regexp_extract(path, 'part-[0-9]+-(.{36})[^/]*(?!.)')").distinct()
            if len(writes.take(2)) > 1:
                raise ConflictError(f"Another job wrote to {self.address} at the same time. Delete it, and run one.")

    def change(self, change: Change, record: Record) -> bool:
        raise AssertionError("Nothing is stored here, so there is nothing to change.")
