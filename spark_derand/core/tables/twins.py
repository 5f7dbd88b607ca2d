"""Twins: texts that differ only in Unicode form, letter case or padding.

The rule compares exact text, since engines fold it differently. A twin would therefore land in another bucket.
"""

import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from spark_derand.core.ops.sql import Sql, call, literal
from spark_derand.core.policy.definition import Definition
from spark_derand.core.rule.features import Listed
from spark_derand.core.tables.rows import Rows
from spark_derand.errors import InvalidRowError

_UNSEEN = "\u200b\ufeff\x00"  # Padding that `str.strip` leaves.
_FIRST_TAG = 0x100


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip().strip(_UNSEEN).strip()


def _shown(one: str, other: str) -> tuple[str, str]:
    """Two forms of one letter look alike, so then they are spelt out."""
    show = ascii if unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other) else repr
    return show(one[:200]), show(other[:200])


def _distinct(values: pa.Array | pa.ChunkedArray) -> list[str]:
    return sorted(filter(None, pc.unique(values).to_pylist()))


def refuse_own_twins(column: str, values: pa.Array | pa.ChunkedArray | Iterable[str]) -> None:
    """For `fit`, which would take two spellings of one value for two values."""
    seen: dict[str, str] = {}
    for value in _distinct(values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, pa.string())):
        if (first := seen.setdefault(_folded(value), value)) != value:
            one, other = _shown(first, value)
            raise InvalidRowError(
                f'Column "{column}" has both {one} and {other}, which differ only in letter case, padding or Unicode '
                "form, and would be two categories. Write each value one way."
            )


def refuse_twins(rows: Rows, definition: Definition) -> None:
    """Stops at a twin of a value that the policy lists. It takes one pass, or none if no text is listed.

    Trailing spaces make no twin here, since a list ignores them.
    """
    listed = {
        rows.resolve(feature.name): [str(value) for value in feature.values]
        for feature in definition.rule.features
        if isinstance(feature, Listed) and feature.kind == "text" and rows.kind(feature.name, "text") == "text"
    }
    if not listed:
        return
    found = [_distinct(rows.raw(name)) for name in listed] if rows.in_process else _suspects(rows, listed)
    for (name, known), values in zip(listed.items(), found, strict=True):
        by_fold = {_folded(value): value for value in known}
        for value in values:
            if value.rstrip(" ") not in known and (twin := by_fold.get(_folded(value))) is not None:
                theirs, ours = _shown(value, twin)
                raise InvalidRowError(
                    f'Column "{name}" has {theirs} where the policy lists {ours}. They differ only in letter case, '
                    "padding or Unicode form, but the policy would take it for another value, and might decide "
                    "otherwise. Write it as the policy does."
                )


def _suspects(rows: Rows, listed: dict[str, list[str]]) -> list[list[str]]:
    """By column, the values that may be twins, so that few leave the cluster. SQL can fold only plain ASCII.

    Folding costs three times as much as grouping, so each distinct value is folded once. A first letter tags its
    column.
    """
    tags = [chr(_FIRST_TAG + at) for at in range(len(listed))]
    # Through bytes, since a collation would group twins as one value.
    exact = (Sql(f"string(binary(string({rows.raw(name)})))") for name in listed)
    tagged = (call("concat", *each) for each in zip(tags, exact, strict=True))
    distinct = rows.group({"tagged": call("explode", call("array", *tagged))})
    folded = ", ".join(literal(_folded(value)) for known in listed.values() for value in known)
    unsure = Sql(f"substr(tagged, 2) RLIKE '[^ -~]' OR lower(trim(substr(tagged, 2))) IN ({folded})")
    values = _distinct(distinct.collect(where=unsure)["tagged"])
    return [[value[1:] for value in values if value[0] == tag] for tag in tags]
