"""What `label` adds to a table, whichever engine runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from spark_derand.core.tables.rows import Rows
from spark_derand.core.values.kinds import WORDS, score_columns
from spark_derand.errors import SchemaError, SettingsError, require_choice

DECISION, BUCKET, THRESHOLD, REASON = "decision", "bucket", "threshold", "invalid_reason"
FINGERPRINT, OVERRIDE_REASON = "policy_fingerprint", "override_reason"

SomeRows = TypeVar("SomeRows", bound=Rows)


@dataclass(frozen=True)
class Request:
    score: str | tuple[str, ...]  # One column, or one for each class.
    ids: tuple[str, ...] = ()
    engine: str = "auto"
    on_invalid: str = "error"
    details: bool = False
    keep: tuple[str, ...] | None = None
    output: str = DECISION
    problem: str | None = None  # A column in which a reader has already said why a row is invalid.
    weight: str | None = None  # A column of weights. It decides nothing, but a bad one makes its row invalid.

    def __post_init__(self) -> None:
        require_choice("engine", self.engine, ("auto", "sql", "udf"))
        require_choice("on_invalid", self.on_invalid, ("error", "null"))

    @property
    def score_columns(self) -> tuple[str, ...]:
        return score_columns(self.score)

    @property
    def lenient(self) -> bool:
        return self.on_invalid == "null"

    def kept(self, rows: Rows, *, joined: bool) -> list[str]:
        """The input's columns that stay. No new column may take the name of one. A struct stays whole."""
        wanted = (*self.ids, *(self.keep or ()))
        names = rows.columns if self.keep is None else dict.fromkeys(rows.path(name)[0] for name in wanted)
        added = [
            self.output,
            *self.score_columns * joined,
            *[BUCKET, THRESHOLD] * self.details,
            *[REASON] * self.lenient,
        ]
        for name in names:
            if name.lower() in map(str.lower, added):
                other = (
                    " Or give the decisions another name with `output`." if name.lower() == self.output.lower() else ""
                )
                raise SchemaError(
                    f'The table already has a column "{name}", which label adds. Rename or drop it.{other}'
                )
        return [name for name in names if name != self.problem]


def check_join(data: Rows, scores: Rows, ids: tuple[str, ...]) -> None:
    if not ids:
        raise SettingsError("A second table needs `id`: the column or columns that both tables share.")
    for name in ids:
        ours = data.kind(name, scores.kind(name, "text"))
        if (theirs := scores.kind(name, ours)) != ours:
            raise SchemaError(
                f'The id "{name}" holds {WORDS[ours]} in the first table and {WORDS[theirs]} in the second. '
                "Cast one of them."
            )


def with_scores(rows: SomeRows, scores: SomeRows, ids: tuple[str, ...], names: Sequence[str]) -> SomeRows:
    """Every row once, with its scores from the second table. `Rows.chances` refuses an id with none or several."""
    check_join(rows, scores, ids)
    scores.check_classes(names[0])
    by_id = scores.group(scores.id_keys(ids), carried={f"match{at}": scores.raw(name) for at, name in enumerate(names)})
    return rows.with_matches(by_id, ids, names)
