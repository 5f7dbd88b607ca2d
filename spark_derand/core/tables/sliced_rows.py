"""`Rows` for a whole local table. As on Spark, values wait for a pass; it runs in slices, on all of Arrow's threads."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa

from spark_derand.core.ops.base import TableOps, Value
from spark_derand.core.ops.deferred import DeferredOps, Program, Step
from spark_derand.core.rule.lsh import Lsh
from spark_derand.core.tables.arrow_rows import ArrowRows
from spark_derand.core.tables.local_join import side_by_side
from spark_derand.core.tables.packing import CodeColumns, Sizes
from spark_derand.core.tables.rows import Deal, Result, Routine, Rows
from spark_derand.core.tables.tallying import tallied
from spark_derand.core.threads import in_threads
from spark_derand.core.values.kinds import Form, Kind, Path, used_classes


class SlicedRows(Rows):
    def __init__(self, whole: ArrowRows) -> None:
        self.whole, self.columns, self._deferred = whole, whole.columns, DeferredOps()
        self.ops = cast(TableOps, self._deferred)

    @cached_property
    def _slices(self) -> list[ArrowRows]:
        return self.whole.slices()

    def _each_slice(self, values: Sequence[Value], use: Callable[[ArrowRows, list[Value]], Result]) -> list[Result]:
        """One pass."""
        program = Program(values, self._deferred.checks, self._slices)

        def run(part: ArrowRows) -> Result:
            with np.errstate(all="ignore"):  # Such rows are reported as invalid.
                return use(part, program.run(part))

        found = in_threads(run, self._slices)
        self._deferred.checks.clear()
        return found

    def _each_table(self, values: Mapping[str, Value], where: Value, use: Callable[[pa.Table], Result]) -> list[Result]:
        return self._each_slice(
            [where, *values.values()],
            lambda part, found: use(part.collect(dict(zip(values, found[1:], strict=True)), found[0])),
        )

    def _fields(self, path: Path) -> Sequence[str]:
        return self.whole._fields(path)

    def _stored_kind(self, column: str) -> str:
        return self.whole._stored_kind(column)

    def noted_fingerprint(self, name: str) -> str:
        return self.whole.noted_fingerprint(name)

    def require_kind(self, name: str, kind: Kind) -> None:
        self.whole.require_kind(name, kind)

    def count(self) -> int:
        return self.whole.size

    def vector_size(self, name: str) -> int:
        return next(filter(None, (part.vector_size(name) for part in self._slices)), 0)

    def _canonical(self, column: str, kind: Kind, form: Form) -> Step:
        return Step(ArrowRows._canonical, column, kind, form)

    def _class_elements(self, column: str, classes: int) -> list[Step]:
        self.require_kind(column, "vector")
        elements = Step(ArrowRows._class_elements, column, classes)
        return [Step(lambda _, found, at: found[at], elements, at) for at in range(len(used_classes(classes)))]

    def raw(self, name: str) -> Step:
        return Step(ArrowRows.raw, self.resolve(name))

    def __getitem__(self, name: str) -> Step:
        return Step(ArrowRows.__getitem__, self.resolve(name))

    def bucket(self, lsh: Lsh) -> Step:
        self.require_features(lsh.features)
        return Step(ArrowRows.bucket, lsh)

    def for_several_passes(self, value: Step) -> Step:
        value.kept = {}
        return value

    def collect(self, values: Mapping[str, Value] = {}, where: Value = None, limit: int | None = None) -> pa.Table:
        return pa.concat_tables(self._each_table(values, where, lambda table: table)).slice(0, limit)

    def group(
        self,
        keys: Mapping[str, Value],
        sums: Mapping[str, Value] = {},
        carried: Mapping[str, Value] = {},
        where: Value = None,
        mostly_distinct: bool = False,
    ) -> "SlicedRows":
        def grouped(table: pa.Table) -> pa.Table:
            return ArrowRows.grouped(table, list(keys), list(sums), list(carried))

        values = {**keys, **sums, **carried}
        if mostly_distinct or carried:
            found = grouped(self.collect(values, where))
        else:
            found = grouped(pa.concat_tables(self._each_table(values, where, grouped)))
        return SlicedRows(ArrowRows(found))

    def tally(self, keys: Mapping[str, Value], sums: Mapping[str, Value], codes: CodeColumns, sizes: Sizes) -> pa.Table:
        small = {
            name: Step(lambda _, each, dtype: each.astype(dtype), value, np.min_scalar_type(size))
            for name, (value, size) in codes.items()
        }
        table = self.collect({**keys, **sums, **small, "key": self.ops.hash(*keys.values())})
        return tallied(table, list(keys), list(sums), {name: size for name, (_, size) in codes.items()})

    def where_present(self, name: str) -> "SlicedRows":
        return self.where(self.ops.count(self.is_missing(name)) == 0)

    def where(self, holds: Step) -> "SlicedRows":
        found = self.whole.where(np.concatenate(self._each_slice([holds], lambda _, found: found[0])))
        return self if found is self.whole else SlicedRows(found)

    def map_groups(
        self, values: Mapping[str, Value], deal: Deal, routine: Routine[Result], groups: int
    ) -> list[Result]:
        return ArrowRows(self.collect(values)).map_groups({}, deal, routine, groups)

    def id_keys(self, ids: Sequence[str]) -> dict[str, Any]:
        keys = Step(ArrowRows.id_keys, ids)
        return {f"key{at}": Step(lambda _, found, at: found[f"key{at}"], keys, at) for at in range(len(ids))}

    def with_matches(self, by_id: "SlicedRows", ids: Sequence[str], names: Sequence[str]) -> "SlicedRows":
        return SlicedRows(self.whole.with_matches(by_id.whole, ids, names))

    def join(
        self, other: "SlicedRows", ids: Sequence[str], ours: Mapping[str, Value], theirs: Mapping[str, Value]
    ) -> "SlicedRows":
        return SlicedRows(ArrowRows(side_by_side(self, other, ids, ours, theirs)))
