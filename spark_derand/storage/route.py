"""The two things that a job runs on: a way to read and write tables, and an output."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from spark_derand.core.guard import Content
from spark_derand.errors import ConflictError, SchemaError
from spark_derand.storage.address import Address
from spark_derand.storage.table import Source, Table
from spark_derand.text.columns import Column, TextOptions

Record = dict[str, Any]  # What a run leaves in its Delta commit.


@dataclass(frozen=True)
class TextReading:
    """How to type the columns of CSV and JSON Lines. Other formats ignore it."""

    wanted: Mapping[str, Column] = field(default_factory=dict)
    optional: Mapping[str, Column] = field(default_factory=dict)  # These may be absent.
    options: TextOptions = field(default_factory=TextOptions)
    source_rows: bool = False


@dataclass(frozen=True)
class Change:
    """To a table that stays. It is made all at once, or not at all."""

    ids: Sequence[str]
    added: Table | None = None  # Rows with new ids.
    replacing: Sequence[Table] = ()  # Rows that take the place of the stored ones with their ids, if there are any.
    removed: Table | None = None  # Ids.
    certain: bool = True  # False if every row may turn out to be as it was.

    @property
    def rows(self) -> list[Table]:
        return [rows for rows in (self.added, *self.replacing) if rows]

    @property
    def columns(self) -> list[str]:
        return self.rows[0].columns if self.rows else []


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    record: Record | None
    by_others: bool  # Whether it may have changed rows, and was not made by a job.


class Output(ABC):
    address: Address
    location: str | None  # Of its files.
    stored: Table | None  # What was there when it was opened.
    version: int | None = None

    @abstractmethod
    def replace(self, rows: Table, partition_by: Sequence[str], record: Record, where: str | None = None) -> None:
        """Create the table, or replace it or the rows of it that meet a condition."""

    @abstractmethod
    def change(self, change: Change, record: Record) -> bool:
        """Whether anything was written."""

    def partitions(self) -> list[str]:
        return []

    def commits(self) -> list[Commit]:
        """Newest first. Files have none."""
        return []

    def leave_record(self, record: Record) -> None:  # noqa: B027
        """For a run that changed no row. Files have no place for it."""

    def stored_types(self) -> dict[str, str]:
        """Of the columns that keep a type."""
        assert self.stored is not None
        return {} if self.address.is_text else self.stored.types

    def fitted(self, rows: Table, new: Sequence[str] = ()) -> Table:
        """The rows under the stored columns' names and order. Raises if they have others than those and `new`."""
        assert self.stored is not None
        # A small batch may have no value in a column, and so no type for it.
        untyped = [name for name in self.stored_types() if rows.types.get(name) == "void"]
        rows, typed = rows.cast(untyped, self.stored), {name.lower() for name in self.stored_types()}
        there, here = (
            {
                f"{name.lower()} {kind}" if name.lower() in typed else name.lower()
                for name, kind in table.types.items()
                if name not in new
            }
            for table in (self.stored, rows)
        )
        if there - here or (here - there and self.address.format != "json"):  # JSON leaves out nulls.
            raise SchemaError(
                f"{self.address} has other columns than this run would write. Only there: {sorted(there - here)}. "
                f"Only here: {sorted(here - there)}. Make them the same, or use --mode overwrite."
            )
        return rows.select([*self.stored.columns, *(name for name in rows.columns if not self.stored.header.has(name))])

    def conflict(self) -> ConflictError:
        return ConflictError(
            f"Something else changed {self.address} while this job ran, so this job wrote nothing to it. "
            "Run one job at a time on one output, and run this one again."
        )


class Route(ABC):
    in_process = True

    @abstractmethod
    def read(self, address: Address, reading: TextReading, as_text: Sequence[str] = ()) -> Source | None:
        """None if nothing is there. `as_text` names partition columns to read as their folders spell them."""

    @abstractmethod
    def adopt(self, frame: Any) -> Table:
        """A DataFrame that the caller holds."""

    @abstractmethod
    def output(self, address: Address, content: Content) -> Output:
        """Raises if something of another kind is there."""

    @abstractmethod
    def write_parts(self, rows: Table, folder: Address, partition_by: Sequence[str], delimiter: str = ",") -> None:
        """Add files with new names to a folder. Text is compressed if the folder's name ends in .gz."""

    def identity(self, source: Source) -> str | None:
        """Of a Delta table. One that is dropped and made again gets another, and its versions start again."""
        return None

    def changed_ids(self, source: Source, ids: Sequence[str], since: int) -> Table | str:
        """The ids whose rows changed after a version, or else why they cannot be known."""
        return "only Delta keeps one"

    def failures(self, doing: str) -> AbstractContextManager[None]:
        """Turns the engine's errors into ours."""
        return nullcontext()
