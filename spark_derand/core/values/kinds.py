"""What a column holds, and the canonical forms that features read it in."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal

from spark_derand.core.ops.base import Complaint, Ops, Value
from spark_derand.errors import SchemaError, SettingsError, suggest

# "texts" and "integers" are arrays of them. "flag" is an outcome or a decision: a number or a boolean.
Kind = Literal["number", "time", "text", "boolean", "vector", "texts", "integers", "flag"]
# "real": a double, NaN or null if missing. "digest": 64 bits that stand for the exact value.
# "array": an Arrow column of vectors, or of lists of the tokens' digests.
# "text": to compare with listed texts. Trailing spaces are dropped, since CHAR(n) adds them and no query can tell.
# In SQL it is the text, in a local table `Texts`, and elsewhere its digest.
Form = Literal["real", "digest", "array", "text"]

SCALAR_KINDS = ("number", "time", "text", "boolean")
ARRAY_KINDS = ("vector", "texts", "integers")
MICROSECONDS_A_DAY = 86_400_000_000.0
EXACT_FLOAT_LIMIT = 2.0**53
MAX_TOKENS = 1_000_000

WORDS = {
    "number": "numbers",
    "time": "dates or timestamps",
    "text": "text",
    "boolean": "booleans",
    "vector": "vectors",
    "texts": "arrays of text",
    "integers": "arrays of integers",
    "flag": "0 and 1, or booleans",
}
_ALSO_SERVED_BY = {"vector": ("integers",), "flag": ("number", "boolean")}


def serves(found: str, wanted: Kind) -> bool:
    return found == wanted or found in _ALSO_SERVED_BY.get(wanted, ())


def check_kind(column: str, found: str, wanted: Kind) -> None:
    """`found` is a kind, "null" for a column with no values, or the name of a type that has no kind."""
    if found != "null" and not serves(found, wanted):
        raise SchemaError(
            f'Column "{column}" holds {WORDS.get(found, found)}, where {WORDS[wanted]} must be. '
            "Cast the column, or name another."
        )


def resolve(name: str, columns: Collection[str]) -> str:
    """The column that a name means. Case is ignored, as in Spark."""
    matches = [column for column in columns if column.lower() == name.lower()]
    if not matches:
        raise SchemaError(f'There is no column "{name}". {suggest(name, columns)}')
    if len(matches) > 1:
        raise SchemaError(f'"{name}" could mean any of the columns {matches}. Rename or drop all but one.')
    return matches[0]


Path = tuple[str, ...]  # A column, and then the fields of structs within it.


def descend(name: str, names_in: Callable[[Path], Collection[str]], parent: Path = ()) -> tuple[Path, str]:
    """The struct that a name such as `applicant.income` leads into, and the rest of the name.

    `names_in(())` lists the columns. A column with a dot in its own name comes first.
    """
    if "." in name and name.lower() not in map(str.lower, names := names_in(parent)):
        for outer in names:
            if name.lower().startswith(f"{outer.lower()}.") and names_in((*parent, outer)):
                return descend(name[len(outer) + 1 :], names_in, (*parent, resolve(outer, names)))
    return parent, name


def locate(name: str, names_in: Callable[[Path], Collection[str]]) -> Path:
    parent, rest = descend(name, names_in)
    prefix = "".join(f"{part}." for part in parent)
    return (*parent, resolve(prefix + rest, [prefix + inner for inner in names_in(parent)])[len(prefix) :])


def checked_length(ops: Ops, tokens: Value, column: str) -> Value:
    """Every engine asks this before it reads a set's tokens."""
    complaint = Complaint(column, f"a set may have {MAX_TOKENS:,} tokens at most", "has a length of")
    return ops.require(tokens <= MAX_TOKENS, tokens, complaint)


def checked_classes(ops: Ops, size: Value, column: str, classes: int) -> Value:
    """The length of a vector that is given as a score; -1 for a null."""
    complaint = Complaint(column, f"a score vector must hold the probabilities of {classes} classes", "has a length of")
    return ops.require((size == classes) | (size < 0), size, complaint)


def score_columns(score: str | Sequence[str]) -> tuple[str, ...]:
    """A score is one column, or one for each class."""
    return (score,) if isinstance(score, str) else tuple(score)


def check_score_columns(columns: Sequence[str], classes: int) -> None:
    if len(columns) not in (1, classes) or len({column.lower() for column in columns}) < len(columns):
        raise SettingsError(f"The score is {list(columns)}; give one column for each of the {classes} classes.")


def used_classes(classes: int) -> range:
    """The elements of a score vector that are read. Of two, the second is the score."""
    return range(classes == 2, classes)


def inexact_key(column: str) -> Complaint:
    return Complaint(column, "a key this large must be stored as a 64-bit integer or as text, to keep every digit")
