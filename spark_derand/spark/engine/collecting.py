"""A small result as an Arrow table, with every digit of its integers."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from spark_derand.core.ops.sql import Sql, call
from spark_derand.spark.engine.failures import readable_errors

_MOST_TEXT_BYTES = 100 * 2**20


def is_small(frame: DataFrame, most_rows: int, texts: Sequence[Sql]) -> bool:
    """Whether a driver can take all its rows, with these columns of text."""
    with readable_errors():
        if not frame.select().offset(most_rows).isEmpty():  # Unlike a count, it stops early.
            return False
        # Through bytes, since columns of different collations cannot be joined.
        joined = call("concat_ws", "", *(call("string", call("binary", text)) for text in texts))
        return not texts or (frame.selectExpr(f"sum(octet_length({joined}))").collect()[0][0] or 0) <= _MOST_TEXT_BYTES


def to_arrow(frame: DataFrame) -> pa.Table:
    with readable_errors():
        if hasattr(type(frame), "toArrow"):
            return frame.toArrow()

        # Spark 3.5 has no public way to collect Arrow. This is nested, so that workers need not import us.
        def as_bytes(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], ["batch"])

        parts = [pa.ipc.open_stream(row[0]).read_all() for row in frame.mapInArrow(as_bytes, "batch binary").collect()]
        return pa.concat_tables(parts) if parts else to_arrow_schema(frame.schema).empty_table()
