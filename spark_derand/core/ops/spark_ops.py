"""What only Spark's SQL does: digests, and shared values that its planner respects."""

from collections.abc import Sequence

from spark_derand.core.ops.base import Complaint, Listing, Value
from spark_derand.core.ops.dialects import SPARK, Dialect
from spark_derand.core.ops.spark_planner import Plan, is_long
from spark_derand.core.ops.sql import Sql, call
from spark_derand.core.ops.sql_ops import SqlOps


class SparkOps(SqlOps):
    def __init__(self, plan: Plan, dialect: Dialect = SPARK) -> None:
        super().__init__(dialect)
        self.plan = plan

    def case(self, whens: Sequence[tuple[Value, Value]], otherwise: Value) -> Sql:
        """Spark writes leaner code for IF, but its parser is slow on many nested ones."""
        if len(whens) > 2:
            return super().case(whens, otherwise)
        return call("IF", *whens[0], self.case(whens[1:], otherwise) if whens[1:] else otherwise)

    def band(self, x: Sql, edges: Sequence[float], missing: int, limit: float, complaint: Complaint) -> Sql:
        if self.plan.staged or not is_long(x):
            return self.plan.apart(super().band(self.share(x) if is_long(x) else x, edges, missing, limit, complaint))
        # A time's text is long, and a band reads it for each edge.
        cell = super().band(Sql("_x"), edges, missing, limit, complaint)
        return self.sql(SPARK.let or "", Sql("_x"), x, cell, most=cell.most)

    def lookup(self, value: Sql, listing: Listing) -> Sql:
        if {type(listed) for listed in listing.values} != {str}:
            return self.plan.apart(super().lookup(value, listing))
        return self.plan.apart(self._on_its_line(self._position(value, listing.values), len(listing.values)))

    def _position(self, value: Sql, listed: Sequence[Value]) -> Sql:
        """In a CASE, Spark would trim the text again for each value that it tries."""
        return call("array_position", call("array", *listed), value)

    def hash(self, *words: Sql) -> Sql:
        return call("xxhash64", *words)

    def bits(self, word: Sql, start: int, count: int) -> Sql:
        shifted = call("shiftrightunsigned", word, Sql(str(start)))
        return shifted if start + count == 64 else Sql(f"{shifted} & {(1 << count) - 1}L", 0)

    def least(self, value: Sql, cap: int) -> Sql:
        return call("least", value, cap)

    def reaches(self, value: Sql, bar: Value) -> Sql:
        return call("int", self._step_at(value, bar))

    def _passed(self, x: Sql, edges: Sequence[float]) -> list[Sql]:
        return [self._step_at(x, float(edge)) for edge in edges]

    def _step_at(self, value: Sql, bar: Value) -> Sql:
        # The sign of a difference is exact. Spark compares doubles with a branch, which no CPU can predict here.
        return self.sql("shiftrightunsigned(~floor({}), 63)", value - bar)

    def blocks(self, values: list[Sql]) -> list[Sql]:
        return self.plan.blocks(values)

    def share(self, value: Sql) -> Sql:
        return self.plan.step_in_own_method(value) if self.plan.staged else super().share(value)
