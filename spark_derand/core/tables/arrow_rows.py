"""`Rows` over Arrow columns, in this process."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.ops.base import Value, shortened
from spark_derand.core.ops.texts import Texts
from spark_derand.core.rule.lsh import Lsh
from spark_derand.core.tables.lazy_table import Column, LazyTable
from spark_derand.core.tables.local_join import side_by_side
from spark_derand.core.tables.rows import MATCHES, Deal, Result, Routine, Rows
from spark_derand.core.threads import in_threads
from spark_derand.core.values import arrow_values
from spark_derand.core.values.arrow_values import is_null, whole
from spark_derand.core.values.kinds import Form, Kind, Path, serves
from spark_derand.core.values.ragged import Vectors

ROWS_IN_SLICE = 1 << 17


def _name_row(table: LazyTable, ids: Sequence[Path], row: int) -> str:
    named = [f"{'.'.join(path)}={shortened(table.at(path)[row].as_py())}" for path in ids]
    return ", ".join(named) or f"at position {row}"


class ArrowRows(Rows):
    ops: ArrayOps

    def __init__(self, table: pa.Table | LazyTable, ids: Sequence[str] = (), *, lenient: bool = False) -> None:
        self.table = table if isinstance(table, LazyTable) else LazyTable.of(table)
        self.size, self.columns = self.table.size, self.table.column_names
        self.ids = [self.resolve(name) for name in ids]
        # Not a method: in a cycle, a stream's batches would wait for the garbage collector.
        self.ops = ArrayOps({} if lenient else None, partial(_name_row, self.table, list(map(self.path, ids))))
        self._values: dict[tuple[str, Kind, Form], Value] = {}
        self._texts: dict[str, Texts] = {}

    def _column(self, name: str) -> Column:
        return self.table.at(self.path(name))

    def _fields(self, path: Path) -> list[str]:
        stored = self.table.at(path).type
        return [field.name for field in stored] if pa.types.is_struct(stored) else []

    def _stored_kind(self, column: str) -> str:
        return arrow_values.kind_of(self._column(column).type)

    def noted_fingerprint(self, name: str) -> str:
        return self.table.notes.get(self.resolve(name), "")

    def _says_nothing(self, name: str, kind: Kind) -> bool:
        """pandas types a column with no values as it pleases."""
        return self._column(name).null_count == self.size and not serves(self._stored_kind(name), kind)

    def require_kind(self, name: str, kind: Kind) -> None:
        if not self._says_nothing(name, kind):
            super().require_kind(name, kind)

    def _canonical(self, column: str, kind: Kind, form: Form) -> Value:
        if kind == "text":  # Telling the texts apart is the slow step, which both forms share.
            if column not in self._texts:
                self._texts[column] = Texts.of(self._stored_as(column, kind))
            return self._texts[column] if form == "text" else self._texts[column].digests()
        if (column, kind, form) not in self._values:
            stored = self._stored_as(column, kind)
            self._values[column, kind, form] = arrow_values.canonical(self.ops, stored, column, kind, form)
        return self._values[column, kind, form]

    def _stored_as(self, column: str, kind: Kind) -> Column:
        return pa.nulls(self.size) if self._says_nothing(column, kind) else self._column(column)

    def _class_elements(self, column: str, classes: int) -> list[np.ndarray]:
        return arrow_values.class_elements(self.ops, self.value(column, "vector", "array"), column, classes)

    def raw(self, name: str) -> pa.Array:
        return whole(self._column(name))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.raw(name).to_numpy(zero_copy_only=False)

    def bucket(self, lsh: Lsh) -> np.ndarray:
        return lsh.buckets([self.feature(feature) for feature in lsh.features], self.size, self.ops)

    def group(
        self,
        keys: Mapping[str, Value],
        sums: Mapping[str, Value] = {},
        carried: Mapping[str, Value] = {},
        where: Value = None,
        mostly_distinct: bool = False,
    ) -> "ArrowRows":
        table = self.collect({**keys, **sums, **carried}, where)
        return ArrowRows(self.grouped(table, list(keys), list(sums), list(carried)))

    @staticmethod
    def grouped(table: pa.Table, keys: list[str], sums: list[str], carried: list[str]) -> pa.Table:
        """`group` of these columns. Where the table already has counts, they are summed."""
        counted = ("rows", "sum") if "rows" in table.column_names else ([], "count_all")
        figures = [counted, *((name, "sum") for name in sums), *[("row", "min")] * bool(carried)]
        numbered = table.append_column("row", pa.array(np.arange(len(table)))) if carried else table
        found = numbered.group_by(keys).aggregate(figures)
        columns = {name: found[name] for name in keys} | {name: found[f"{name}_sum"] for name in sums}
        columns |= {name: table[name].take(found["row_min"]) for name in carried}
        return pa.table({**columns, "rows": found["rows_sum" if counted[0] else "count_all"]})

    def collect(self, values: Mapping[str, Value] = {}, where: Value = None, limit: int | None = None) -> pa.Table:
        table = pa.table(dict(values) or {name: self.table[name] for name in self.columns})
        return (table if where is None else table.filter(pa.array(where))).slice(0, limit)

    def where_present(self, name: str) -> "ArrowRows":
        return self.where(~self.is_missing(name))

    def where(self, holds: np.ndarray) -> "ArrowRows":
        return self if holds.all() else ArrowRows(self.table.filter(holds), self.ids)

    def map_groups(
        self, values: Mapping[str, Value], deal: Deal, routine: Routine[Result], groups: int
    ) -> list[Result]:
        dealt: list[list[pa.Table]] = [[] for _ in range(groups)]
        for number, rows in deal(self.collect(values)):
            dealt[number].append(rows)
        filled = [number for number, rows in enumerate(dealt) if rows]
        return in_threads(lambda number: routine(number, pa.concat_tables(dealt[number])), filled)

    def with_columns(self, added: Mapping[str, Column]) -> "ArrowRows":
        """The same rows, which report their invalid ones in the same place."""
        rows = ArrowRows(self.table.with_columns(added), self.ids)
        rows.ops = self.ops
        return rows

    def slices(self) -> list["ArrowRows"]:
        """At least one, each small enough for the CPU's cache. They report their invalid rows in the same place."""
        found = []
        for first in range(0, max(self.size, 1), ROWS_IN_SLICE):
            found.append(rows := ArrowRows(self.table.slice(first, ROWS_IN_SLICE)))
            rows.ids, rows.ops, rows._paths = self.ids, self.ops.from_row(first), self._paths
        return found

    def id_keys(self, ids: Sequence[str]) -> dict[str, pa.Array]:
        """Digests: no two integers share one."""
        return {f"key{at}": pa.array(self.digest([name]), mask=is_null(self.raw(name))) for at, name in enumerate(ids)}

    def with_matches(self, by_id: "ArrowRows", ids: Sequence[str], names: Sequence[str]) -> "ArrowRows":
        keys = self.id_keys(ids)
        theirs = by_id.collect({**{key: by_id.raw(key) for key in keys}, "group": np.arange(by_id.size)})
        pairs = self.collect({**keys, "row": np.arange(self.size)}).join(theirs, list(keys), join_type="inner")
        row, group = pairs["row"].to_numpy(), pairs["group"].to_numpy()
        counts, source = np.zeros((2, self.size), np.int64)
        counts[row], source[row] = by_id["rows"][group], group
        picks = pa.array(source, mask=counts != 1)
        matches = {name: by_id.raw(f"match{at}").take(picks) for at, name in enumerate(names)}
        return self.with_columns({MATCHES: pa.array(counts), **matches})

    def join(
        self, other: "ArrowRows", ids: Sequence[str], ours: Mapping[str, Value], theirs: Mapping[str, Value]
    ) -> "ArrowRows":
        return ArrowRows(side_by_side(self, other, ids, ours, theirs))

    def count(self) -> int:
        return self.size

    def vector_size(self, name: str) -> int:
        present = pc.drop_null(self.value(name, "vector", "array"))
        return int(Vectors.of(present[:1]).sizes[0]) if len(present) else 0


def canonical_columns(table: pa.Table, names: Sequence[str]) -> list[Value]:
    """Canonical values that `collect` brought, back in the form that features read."""
    columns = [whole(table[name]) for name in names]
    return [c if pa.types.is_nested(c.type) else c.to_numpy(zero_copy_only=False) for c in columns]
