"""The operations on a DataFrame's columns: Spark's SQL, with statistics, and with a name or a reason for a bad row."""

from collections.abc import Sequence

import numpy as np

from spark_derand.core.ops.base import Complaint, Listing, Value
from spark_derand.core.ops.spark_ops import SparkOps
from spark_derand.core.ops.spark_planner import Plan
from spark_derand.core.ops.sql import ERROR_CLOSE, ERROR_OPEN, Sql, call, literal
from spark_derand.core.tables.rows import text_digest
from spark_derand.spark.engine import lookups
from spark_derand.spark.engine.small_integers import SmallInteger

_REASONS_IN_BLOCK = 8
_FEW_EDGES = 8  # Comparing with each of these takes as long as looking up which one matters.


class FrameOps(SparkOps):
    """An invalid row raises an error in the query or, with `lenient`, is left to `reason()`."""

    def __init__(self, plan: Plan, row_name: Sql, *, lenient: bool) -> None:
        super().__init__(plan)
        self.row_name, self.lenient = row_name, lenient
        self._reasons: list[Sql] = []
        self.root_cause: Sql | None = None  # Where a row has one, it is given in place of any other reason.

    def _explained(self, reason: Value) -> Sql:
        return reason if self.root_cause is None else call("coalesce", self.root_cause, reason)

    def refuse(self, fails: Sql, reason: Sql) -> Sql:
        if self.lenient:
            self._reasons.append(call("IF", fails, reason, Sql("NULL")))
            return Sql("NULL")
        return self.error(reason)

    def error(self, reason: Sql | str) -> Sql:
        reason = self._explained(reason)
        marked = call("concat", f"{ERROR_OPEN}Invalid row", self.row_name, ": ", reason, f".{ERROR_CLOSE}")
        return self.sql(self.dialect.error, marked)

    def _checked(self, holds: Sql, value: Sql, fails: Sql, refusal: Sql) -> Sql:
        """A query has many results, so a check travels with its value."""
        return self.where(holds, value, refusal)

    def reason(self) -> Sql:
        """Why the row is invalid, or null."""
        none = Sql("CAST(NULL AS STRING)")
        starts = range(0, len(self._reasons), _REASONS_IN_BLOCK)
        blocks = [call("least", none, *self._reasons[at : at + _REASONS_IN_BLOCK]) for at in starts]
        return self._explained(call("least", none, none, *(self.blocks(blocks) if len(blocks) > 1 else blocks)))

    def band(self, x: Sql, edges: Sequence[float], missing: int, limit: float, complaint: Complaint) -> Sql:
        return SmallInteger.of(super().band(x, edges, missing, limit, complaint))

    def lookup(self, value: Sql, listing: Listing) -> Sql:
        return SmallInteger.of(super().lookup(value, listing))

    def _position(self, value: Sql, listed: Sequence[Value]) -> Sql:
        """By digest, as in `decide`: Spark hashes a text sooner than it compares it with two others."""
        return super()._position(self.hash(value), list(map(text_digest, listed)))

    def _passed(self, x: Sql, edges: Sequence[float]) -> list[Sql]:
        terms = []
        for run in lookups.even_runs(edges):
            if len(run) <= _FEW_EDGES:
                terms += super()._passed(x, run)
            else:
                at = lookups.next_edge(x, run)
                terms += [at, self._step_at(x, lookups.entry(run, "DOUBLE", at))]
        return terms

    def pick(self, table: np.ndarray, index: Value) -> Sql:
        return lookups.entry(table.tolist(), "BIGINT", self._remainder("mod({}, {})", index, len(table)))

    def where(self, holds: Sql, then: Value, otherwise: Value) -> Sql:
        return call("IF", holds, then, otherwise)

    def is_in(self, value: Sql, choices: Sequence[int]) -> Sql:
        return Sql(f"({value} IN ({', '.join(map(literal, choices))}))" if choices else "false")

    def hashable(self, real: Sql) -> Sql:
        return call("coalesce", real, call("double", "NaN")) + 0.0
