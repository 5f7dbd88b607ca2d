"""Columns of vectors and sets, as SQL."""

import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_derand.core.ops.sql import Sql, call
from spark_derand.core.values import sql_values
from spark_derand.core.values.arrow_values import ML_VECTOR
from spark_derand.core.values.kinds import Kind, checked_classes, checked_length, used_classes
from spark_derand.spark.engine.frame_ops import FrameOps
from spark_derand.spark.engine.stored_types import kind_of


def canonical(ops: FrameOps, raw: Sql, column: str, kind: Kind, stored: T.DataType) -> tuple[Sql, pa.DataType]:
    """The value, and the type in which it reaches Python."""
    if isinstance(stored, T.UserDefinedType):
        return ops.plan.step(F.unwrap_udt(F.col(raw.text))), ML_VECTOR
    if kind == "vector":
        if stored.simpleString() == "array<float>":  # Half the bytes to send.
            return raw, pa.list_(pa.float32())
        return Sql(f"CAST({raw} AS ARRAY<DOUBLE>)"), pa.list_(pa.float64())
    # Tokens cross into Python as digests: fewer bytes than text, and no nulls for pandas to round.
    tokens = raw if kind_of(stored) == kind else Sql(f"CAST({raw} AS ARRAY<BIGINT>)")
    if kind == "texts":
        plain = "string" if stored.simpleString() == "array<string>" else ""
        digest = sql_values.canonical(ops, Sql("_token"), column, "text", "digest", plain)
    else:
        # Straight from Parquet, Spark can hand a lambda 0 for a null element. `get` sees the null.
        digest = sql_values.canonical(ops, Sql(f"get({tokens}, _at)"), column, "number", "digest", "int")
    return Sql(f"transform({within_limit(ops, tokens, column)}, (_token, _at) -> {digest})"), pa.list_(pa.int64())


def within_limit(ops: FrameOps, tokens: Sql, column: str) -> Sql:
    length = checked_length(ops, call("coalesce", call("size", tokens), 0), column)
    return Sql(f"IF({length} IS NULL, NULL, {tokens})")


def class_elements(ops: FrameOps, vector: Sql, column: str, classes: int, stored: T.DataType) -> list[Sql]:
    """The `used_classes` of a canonical vector of probabilities."""
    if isinstance(stored, T.UserDefinedType):
        size = f"IF({vector}.type = 1, size({vector}.values), {vector}.size)"
        at = (
            f"IF({vector}.type = 1, {k}, CAST(array_position({vector}.indices, {k}) AS INT) - 1)"
            for k in used_classes(classes)
        )
        elements = [f"coalesce(get({vector}.values, {each}), 0D)" for each in at]
    else:
        size, elements = f"size({vector})", [f"double(get({vector}, {k}))" for k in used_classes(classes)]
    checked = checked_classes(ops, Sql(f"IF({vector} IS NULL, -1, {size})"), column, classes)
    return [Sql(f"IF({checked} = {classes}, {element}, NULL)") for element in elements]
