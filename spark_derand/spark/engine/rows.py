"""`Rows` over a Spark DataFrame: values are SQL text, and nothing runs until `collect`."""

import secrets
import warnings
from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_derand.core.ops.base import LONGEST_SHOWN, Value
from spark_derand.core.ops.spark_planner import (
    MOST_WHOLE_STAGE_COLUMNS,
    Plan,
    outside_whole_stage,
    own_method,
    unmovable,
    used_twice,
)
from spark_derand.core.ops.sql import Sql, call, literal, quote
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.features.base import fitted_setting
from spark_derand.core.rule.lsh import Lsh
from spark_derand.core.tables.arrow_rows import ArrowRows
from spark_derand.core.tables.labelling import FINGERPRINT
from spark_derand.core.tables.rows import MATCHES, Deal, Result, Routine, Rows
from spark_derand.core.tables.sliced_rows import SlicedRows
from spark_derand.core.tables.warehouse import require_scalars
from spark_derand.core.values import sql_values
from spark_derand.core.values.kinds import ARRAY_KINDS, SCALAR_KINDS, Form, Kind, Path
from spark_derand.spark.engine import arrays, shuffling, udfs
from spark_derand.spark.engine.barrier import behind_barrier
from spark_derand.spark.engine.classes import check_score_vector
from spark_derand.spark.engine.collecting import is_small, to_arrow
from spark_derand.spark.engine.failures import is_from_spark, readable_errors
from spark_derand.spark.engine.frame_ops import FrameOps
from spark_derand.spark.engine.stored_types import field_at, is_padded, kind_of

_PLAIN_TOKENS = ("array<string>", "array<int>", "array<bigint>")


class SparkRows(Rows):
    ops: FrameOps
    in_process = False

    def __init__(
        self, frame: DataFrame, ids: Sequence[str] = (), *, lenient: bool = False, engine: str = "auto"
    ) -> None:
        self.frame, self.ids, self.engine = frame, ids, engine
        self.columns = [field.name for field in frame.schema]
        self.schema = frame.schema
        self.plan = Plan(staged=True, prefix=f"_derand_{secrets.token_hex(3)}_")
        self.ops = FrameOps(self.plan, self._row_name(), lenient=lenient)
        self._staged, self._steps_taken = frame, 0
        self._values: dict[tuple[str, Kind, Form], Sql] = {}
        self._sent_as: dict[str, pa.DataType] = {}

    def _row_name(self) -> Sql:
        """Every check repeats it, so it must be short."""
        parts: list[Value] = [""]
        for at, name in enumerate(self.ids):
            shown = Sql(f"coalesce(substr(string({self.raw(name)}), 1, {LONGEST_SHOWN}), 'None')")
            parts += [f"{', ' if at else ' '}{self.resolve(name)}=", shown]
        return call("concat", *parts)

    def stored_type(self, name: str) -> T.DataType:
        return field_at(self.schema, self.path(name)).dataType

    def _fields(self, path: Path) -> list[str]:
        stored = field_at(self.schema, path).dataType
        return stored.names if isinstance(stored, T.StructType) else []

    def _stored_kind(self, column: str) -> str:
        return kind_of(self.stored_type(column))

    def noted_fingerprint(self, name: str) -> str:
        return field_at(self.schema, self.path(name)).metadata.get(FINGERPRINT, "")

    def _canonical(self, column: str, kind: Kind, form: Form) -> Sql:
        if (column, kind, form) not in self._values:
            if kind not in ARRAY_KINDS:
                value = sql_values.canonical(
                    self.ops, self.raw(column), column, kind, form, self.stored_type(column).simpleString()
                )
                if form == "digest" and kind in ("number", "time"):
                    value = own_method(value)
            elif form == "array":
                value, sent_as = arrays.canonical(self.ops, self.raw(column), column, kind, self.stored_type(column))
                self._sent_as[value.text] = sent_as
            else:
                value = self._in_python(udfs.Digests(kind), [(column, kind, "array")])
            self._values[column, kind, form] = value
        return self._values[column, kind, form]

    def check_classes(self, name: str) -> None:
        # After a join, the label's metadata would be the wrong table's.
        if len(path := self.path(name)) == 1 and MATCHES not in self.columns:
            check_score_vector(self.schema, path[0])

    def _class_elements(self, column: str, classes: int) -> list[Sql]:
        vector = self.value(column, "vector", "array")
        return arrays.class_elements(self.ops, vector, column, classes, self.stored_type(column))

    def stored(self, name: str) -> Sql:
        return Sql(".".join(map(quote, self.path(name))))

    def raw(self, name: str) -> Sql:
        """The spaces with which CHAR(n) pads a value are no part of it."""
        if not is_padded(self.schema, self.path(name)):
            return self.stored(name)
        is_array = isinstance(self.stored_type(name), T.ArrayType)
        return Sql(
            f"transform({self.stored(name)}, _padded -> rtrim(_padded))" if is_array else f"rtrim({self.stored(name)})"
        )

    __getitem__ = raw

    def bucket(self, lsh: Lsh) -> Sql:
        if self.engine == "sql":
            require_scalars(lsh.features)
        in_python: list[Feature] = [f for f in lsh.features if f.form == "array" or self.engine == "udf"]
        in_sql = lsh.only([feature for feature in lsh.features if feature not in in_python])
        bucket = in_sql.bucket(self.ops, [self.feature(feature) for feature in in_sql.features])
        if not in_python:
            return bucket
        inputs = [(feature.name, fitted_setting(feature.kind), feature.form) for feature in in_python]
        return self.ops.mod(bucket + self._in_python(udfs.Buckets(lsh.only(in_python)), inputs))

    def _to_send(self, name: str, kind: Kind, form: Form) -> tuple[Sql, udfs.Sent]:
        value, column = self.value(name, kind, form), self.resolve(name)
        if form == "text":
            value, form = self.ops.hash(value), "digest"
        if form == "digest":  # In a column of its own, so that the text need not wait in Spark's queue of rows.
            return used_twice(self.plan.step(value)), udfs.Sent()
        # Spark interprets `transform`, so Python hashes tokens sooner. But pandas would make an object of each.
        if udfs.HAS_ARROW_UDF and kind != "vector" and self.stored_type(column).simpleString() in _PLAIN_TOKENS:
            return arrays.within_limit(self.ops, self.raw(column), column), udfs.Sent(tokens=kind)
        return value, udfs.Sent(stored=self._sent_as.get(value.text))

    def _in_python(self, job: udfs.Buckets | udfs.Digests, inputs: Sequence[tuple[str, Kind, Form]]) -> Sql:
        values, sent = zip(*(self._to_send(*column) for column in inputs), strict=True)
        # Straight from a scan, Spark 4.2 takes a slower way to Python. A column between keeps them apart.
        spacer = self.plan.step(call("isnull", self.raw(inputs[0][0])))
        columns = [F.expr(value.text) for value in (*values, used_twice(spacer))]
        result = self.plan.step(udfs.in_python(self.frame.sparkSession, job, columns, sent))
        return self.unless(Sql(f"{result}.reason"), Sql(f"{result}.value"))

    def unless(self, reason: Sql, value: Sql) -> Sql:
        """The value; the row is invalid where the reason is not null."""
        return Sql(f"IF({reason} IS NULL, {value}, {self.ops.refuse(Sql(f'{reason} IS NOT NULL'), reason)})")

    def will_keep(self, columns: int) -> None:
        """Whole-stage code reads and writes every column in one method, too long for the JVM past this width."""
        self.plan.split_methods = columns <= (48 if self.ops.lenient else MOST_WHOLE_STAGE_COLUMNS)

    def column(self, value: Value) -> Column:
        return F.expr(literal(value if self.plan.split_methods else outside_whole_stage(value)))

    def staged(self) -> DataFrame:
        """The frame with every shared value as a column."""
        for level in self.plan.levels(self._steps_taken):
            columns = [(self.column(step) if isinstance(step, Sql | int) else step).alias(name) for name, step in level]
            self._staged = self._staged.select("*", *columns)
        self._steps_taken = len(self.plan.steps)
        return self._staged

    def without_steps(self, staged: DataFrame) -> DataFrame:
        return staged.drop(*(name for name, _ in self.plan.steps)) if self.plan.steps else staged

    def select(self, values: Mapping[str, Value], where: Value = None) -> DataFrame:
        self.will_keep(len(values))
        if self._staged is self.frame:
            self._staged = behind_barrier(self.frame)
        named = [f"{literal(value)} AS {quote(name)}" for name, value in values.items()]
        if where is None:
            return self.staged().selectExpr(*named)
        keep = f"{unmovable(where)} AS _derand_keep"
        return self.staged().selectExpr("*", keep).where("_derand_keep = 1").selectExpr(*named)

    def group(
        self,
        keys: Mapping[str, Value],
        sums: Mapping[str, Value] = {},
        carried: Mapping[str, Value] = {},
        where: Value = None,
        mostly_distinct: bool = False,
    ) -> "SparkRows":
        figures = [*(F.sum(name).alias(name) for name in sums), *(F.first(name).alias(name) for name in carried)]
        selected = self.select({**keys, **sums, **carried}, where)
        if mostly_distinct:  # Spark would first try to combine rows in each partition, for nothing.
            selected = selected.repartition(*keys)
        return SparkRows(selected.groupBy(*keys).agg(F.count("*").alias("rows"), *figures))

    def collect(self, values: Mapping[str, Value] = {}, where: Value = None, limit: int | None = None) -> pa.Table:
        values = values or {name: self.raw(name) for name in self.columns}
        sent_as = {literal(value): name for name, value in values.items()}  # A value with two names is sent once.
        frame = self.select({name: values[name] for name in sent_as.values()}, where)
        table = to_arrow(frame if limit is None else frame.limit(limit))
        return pa.table({name: table[sent_as[literal(value)]] for name, value in values.items()})

    def for_another_thread(self) -> "SparkRows":
        return SparkRows(self.frame, self.ids)

    def brought_here(self, names: Sequence[str], most_rows: int) -> Rows:
        names = [*map(self.resolve, (*self.ids, *names)), *[MATCHES] * (MATCHES in self.columns)]
        columns, kinds = {name: self.raw(name) for name in names}, {name: self._stored_kind(name) for name in names}
        texts = [column for name, column in columns.items() if kinds[name] == "text"]
        if not (set(kinds.values()) <= set(SCALAR_KINDS) and is_small(self.frame, most_rows, texts)):
            return self
        table = self.collect({f"column{at}": column for at, column in enumerate(columns.values())})
        return SlicedRows(ArrowRows(table.rename_columns(list(columns)), self.ids))

    def where_present(self, name: str) -> "SparkRows":
        return SparkRows(self.frame.where(f"NOT {self.is_missing(name)}"), self.ids)

    def where(self, holds: Sql) -> "SparkRows":
        return SparkRows(self.without_steps(self.staged().where(holds.text)), self.ids)

    def map_groups(
        self, values: Mapping[str, Value], deal: Deal, routine: Routine[Result], groups: int
    ) -> list[Result]:
        if (found := self.map_groups_on_executors(values, deal, routine, groups)) is not None:
            return found
        warnings.warn("The executors lack spark_derand, so the driver does their work. Install it there.", stacklevel=2)
        return ArrowRows(self.collect(values)).map_groups({}, deal, routine, groups)

    def map_groups_on_executors(
        self, values: Mapping[str, Value], deal: Deal, routine: Routine[Result], groups: int
    ) -> list[Result] | None:
        try:
            return shuffling.map_groups(self.select(values), deal, routine, groups)
        except Exception as error:
            if is_from_spark(error) and "ModuleNotFoundError" in str(error):
                return None
            raise

    def id_keys(self, ids: Sequence[str]) -> dict[str, Sql]:
        return {f"key{at}": self.raw(name) for at, name in enumerate(ids)}

    def with_matches(self, by_id: "SparkRows", ids: Sequence[str], names: Sequence[str]) -> "SparkRows":
        keys, count = self.id_keys(ids), by_id["rows"]
        matches = {name: Sql(f"IF({count} = 1, match{at}, NULL)") for at, name in enumerate(names)}
        theirs = {f"_derand_{key}": by_id.raw(key) for key in keys}
        found = by_id.select({**theirs, MATCHES: count, **matches})
        same = [F.expr(f"{ours} = {key}") for ours, key in zip(keys.values(), theirs, strict=True)]
        joined = (
            self.frame.join(found, same, "left").drop(*theirs).withColumn(MATCHES, F.expr(f"coalesce({MATCHES}, 0)"))
        )
        return SparkRows(joined, self.ids, lenient=self.ops.lenient)

    def join(
        self, other: "SparkRows", ids: Sequence[str], ours: Mapping[str, Value], theirs: Mapping[str, Value]
    ) -> "SparkRows":
        left, right = (side.select({**side.id_keys(ids), **values}) for side, values in ((self, ours), (other, theirs)))
        # Spark judges a few columns of a wide, well-compressed table to be small, and would broadcast them.
        return SparkRows(left.hint("merge").join(right, left.columns[: len(ids)], "inner"))

    def count(self) -> int:
        with readable_errors():
            return self.frame.count()

    def vector_size(self, name: str) -> int:
        vector = self.value(name, "vector", "array")
        some = self.staged().where(f"{self.raw(name)} IS NOT NULL").select(self.column(vector).alias("vector")).limit(1)
        return ArrowRows(to_arrow(some)).vector_size("vector")
