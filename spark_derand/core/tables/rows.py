"""A table, whichever engine holds it. Sampling and statistics are written once, over this."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import Self, TypeVar, cast

import pyarrow as pa
from xxhash import xxh64_digest

from spark_derand.core.ops.base import XXHASH_SEED, Complaint, TableOps, Value
from spark_derand.core.rule import hashing
from spark_derand.core.rule.chances import MAX_CLASSES, running_sums
from spark_derand.core.rule.features import Feature
from spark_derand.core.rule.features.base import fitted_setting
from spark_derand.core.rule.lsh import Lsh
from spark_derand.core.tables.packing import CodeColumns, Packing, Sizes
from spark_derand.core.values.kinds import (
    WORDS,
    Form,
    Kind,
    Path,
    check_kind,
    check_score_columns,
    descend,
    locate,
    score_columns,
)
from spark_derand.errors import SchemaError, SettingsError

NO_FLAG = -1
MAX_WEIGHT = 1e18
MATCHES = "_derand_matches"  # After `with_matches`: how many rows of the second table have the row's id.

Result = TypeVar("Result")
Deal = Callable[[pa.Table], Iterable[tuple[int, pa.Table]]]
Routine = Callable[[int, pa.Table], Result]


def text_digest(text: str) -> int:
    """What `Rows.value` gives for this text."""
    return int.from_bytes(xxh64_digest(text.encode(), XXHASH_SEED), signed=True)


EMPTY_TEXT_DIGEST = text_digest("")


class Rows(ABC):
    ops: TableOps
    columns: Sequence[str]
    in_process = True  # Whether NumPy computes the values, and not SQL.

    @abstractmethod
    def _fields(self, path: Path) -> Sequence[str]:
        """The names within a struct; none for any other column."""

    @abstractmethod
    def _stored_kind(self, column: str) -> str: ...

    @abstractmethod
    def _canonical(self, column: str, kind: Kind, form: Form) -> Value: ...

    @abstractmethod
    def _class_elements(self, column: str, classes: int) -> list[Value]:
        """The `used_classes` of a vector of probabilities."""

    @abstractmethod
    def noted_fingerprint(self, name: str) -> str:
        """The fingerprint that `label` left on this column; "" if it is unknown."""

    @abstractmethod
    def raw(self, name: str) -> Value:
        """A column as it is stored: to group by, or to show."""

    @abstractmethod
    def __getitem__(self, name: str) -> Value:
        """A numeric column that `group` or `join` made, to compute with."""

    @abstractmethod
    def bucket(self, lsh: Lsh) -> Value: ...

    @abstractmethod
    def group(
        self,
        keys: Mapping[str, Value],
        sums: Mapping[str, Value] = {},
        carried: Mapping[str, Value] = {},
        where: Value = None,
        mostly_distinct: bool = False,
    ) -> Self:
        """A row for each distinct key: its count `rows`, the sums, and any one row's `carried` values.

        `mostly_distinct` says that few rows share a key. It changes only the speed.
        """

    @abstractmethod
    def collect(self, values: Mapping[str, Value] = {}, where: Value = None, limit: int | None = None) -> pa.Table:
        """Bring these values, or else all columns, to this process. On Spark each call is one pass."""

    @abstractmethod
    def count(self) -> int:
        """Delta and Parquet answer from their metadata."""

    @abstractmethod
    def vector_size(self, name: str) -> int:
        """The length of some vector in the column; 0 if there is none."""

    @abstractmethod
    def where_present(self, name: str) -> "Rows":
        """The rows in which this column has a value."""

    @abstractmethod
    def where(self, holds: Value) -> "Rows":
        """The rows for which this holds. Spark may apply it as it reads, before it computes other columns."""

    @abstractmethod
    def map_groups(
        self, values: Mapping[str, Value], deal: Deal, routine: Routine[Result], groups: int
    ) -> list[Result]:
        """`deal` hands batches of these values out to numbered groups, and `routine` gets each group whole.

        On Spark both run on the executors. The results come in the order of the groups that got any rows.
        """

    @abstractmethod
    def id_keys(self, ids: Sequence[str]) -> dict[str, Value]:
        """Values to join on, named key0, key1, ... They match equal ids in any storage, and a null matches nothing."""

    @abstractmethod
    def with_matches(self, by_id: Self, ids: Sequence[str], names: Sequence[str]) -> Self:
        """These rows, joined to a `group` by `id_keys`: its count as `MATCHES` and, if 1, match0, ... as `names`."""

    @abstractmethod
    def join(self, other: Self, ids: Sequence[str], ours: Mapping[str, Value], theirs: Mapping[str, Value]) -> Self:
        """These values of each table, side by side for each id that both have. Ids must be unique."""

    def tally(self, keys: Mapping[str, Value], sums: Mapping[str, Value], codes: CodeColumns, sizes: Sizes) -> pa.Table:
        """A collected `group`, in the order of its keys, which are integers.

        The column NAME_1 counts the rows in which that one of `codes` is 1, and so on. `sizes` changes only the speed.
        """
        packing = Packing(codes, sizes)
        table = self.group(keys, {**sums, **packing.sums(self.ops)}).collect()
        if not packing.holds(table):
            return self.tally(keys, sums, codes, Sizes.of(table))
        return packing.unpacked(table).sort_by([(key, "ascending") for key in keys])

    def for_several_passes(self, value: Value) -> Value:
        """`ops.share`, for a costly value. An engine that has the memory may keep it from one pass to the next."""
        return self.ops.share(value)

    def for_another_thread(self) -> "Rows":
        """The same rows. Two threads cannot build their queries on one `Rows` of a cluster."""
        return self

    def brought_here(self, names: Sequence[str], most_rows: int) -> "Rows":
        """At least these columns, for several passes. A cluster's table of few rows is read once, into this process."""
        return self

    def map_groups_on_executors(
        self, values: Mapping[str, Value], deal: Deal, routine: Routine[Result], groups: int
    ) -> list[Result] | None:
        """`map_groups`, or None where no executors can run it."""
        return None

    def is_missing(self, name: str) -> Value:
        kind = self.kind(name, "text")
        if kind == "text":
            return self.value(name, kind, "digest") == EMPTY_TEXT_DIGEST
        return self.ops.is_missing(self.value(name, "flag" if kind == "boolean" else kind, "real"))

    def _names_in(self, path: Path) -> Sequence[str]:
        return self._fields(path) if path else self.columns

    @cached_property
    def _paths(self) -> dict[str, Path]:
        """Those found so far. A search reads every column's name, and a wide table has many of both."""
        spellings = Counter(map(str.lower, self.columns))
        return {column: (column,) for column in self.columns if spellings[column.lower()] == 1}

    def path(self, name: str) -> Path:
        """The column that a name means and, for a name such as `applicant.income`, the fields within it."""
        if name not in self._paths:
            self._paths[name] = locate(str(name), self._names_in)
        return self._paths[name]

    def resolve(self, name: str) -> str:
        """The name as the table spells it."""
        return ".".join(self.path(name))

    def has(self, name: str) -> bool:
        if name in self._paths:
            return True
        parent, rest = descend(str(name), self._names_in)
        return rest.lower() in map(str.lower, self._names_in(parent))

    def has_kind(self, name: str) -> bool:
        return self.has(name) and self._stored_kind(self.resolve(name)) in WORDS

    def kind(self, name: str, default: Kind | None = None) -> Kind:
        """`default` serves for a column with no values and so no type."""
        found = self._stored_kind(self.resolve(name))
        if found == "null" and default:
            return default
        if found not in WORDS:
            what = "has no values" if found == "null" else f"holds {found}"
            remedy = "Cast it to numbers, dates, text, booleans or an array"
            if fields := self._fields(self.path(name)):
                what, remedy = "is a struct", f'Name one of its fields, such as "{name}.{fields[0]}"'
            raise SchemaError(f'Column "{name}" {what}. {remedy}.')
        return cast(Kind, found)

    def require_kind(self, name: str, kind: Kind) -> None:
        column = self.resolve(name)
        check_kind(column, self._stored_kind(column), kind)

    def require_features(self, features: Sequence[Feature]) -> None:
        """Each has its column, of the right kind. No value is read."""
        for feature in features:
            self.require_kind(feature.name, fitted_setting(feature.kind))

    def value(self, name: str, kind: Kind, form: Form) -> Value:
        self.require_kind(name, kind)
        return self._canonical(self.resolve(name), kind, form)

    def feature(self, feature: Feature) -> Value:
        return self.value(feature.name, fitted_setting(feature.kind), feature.form)

    def digest(self, names: Sequence[str]) -> Value:
        """64 bits for the exact values of these columns."""
        return hashing.combine(self.ops, [self.value(name, self.kind(name, "text"), "digest") for name in names])

    def check_classes(self, name: str) -> None:  # noqa: B027
        """Refuse a vector of probabilities whose second class is known not to be the positive one."""

    def classes(self, score: str | Sequence[str]) -> int:
        """How many classes these probabilities are of. For a vector on Spark, it reads one row."""
        first, *others = names = score_columns(score)
        is_vector = not others and self._stored_kind(self.resolve(first)) in ("vector", "integers")
        if (found := max(self.vector_size(first) if is_vector else len(names), 2)) > MAX_CLASSES:
            raise SettingsError(f"The score has {found:,} classes, and the limit is {MAX_CLASSES}. Join the rare ones.")
        return found

    def chances(self, score: str | Sequence[str], classes: int = 2) -> list[Value]:
        """From one score, a vector of the classes' probabilities, or a column for each. See `rule/chances.py`."""
        ops, columns = self.ops, [self.resolve(name) for name in score_columns(score)]
        check_score_columns(columns, classes)
        self.check_classes(columns[0])
        if len(columns) == 1 and (classes > 2 or self._stored_kind(columns[0]) == "vector"):
            found = self._class_elements(columns[0], classes)
        else:
            found = [self.value(column, "number", "real") for column in columns]
        if MATCHES in self.columns:
            one = Complaint(columns[0], "the table of scores must have exactly one row with this id", "has a count of")
            is_matched = ops.require(self[MATCHES] == 1, self[MATCHES], one) == 1
            found = [ops.where(is_matched, each, 1 / classes) for each in found]
        return running_sums(ops, found, columns)

    def weight(self, name: str) -> Value:
        real = self.value(name, "number", "real")
        complaint = Complaint(self.resolve(name), f"a weight must be a number from 0 to {MAX_WEIGHT:g}")
        return self.ops.require((real >= 0.0) & (real <= MAX_WEIGHT), real, complaint)

    def flag(self, name: str, classes: int = 2) -> Value:
        """An outcome or a decision: a class from 0 up, or `NO_FLAG` where it is missing."""
        ops, real = self.ops, self.value(name, "flag", "real")
        fits = reduce(or_, (real == float(each) for each in range(classes)), ops.is_missing(real))
        allowed = "0, 1" if classes == 2 else f"a whole number from 0 to {classes - 1},"
        checked = ops.require(fits, real, Complaint(self.resolve(name), f"it must be {allowed} or null"))
        return ops.floor(ops.where(ops.is_missing(real), float(NO_FLAG), checked))
