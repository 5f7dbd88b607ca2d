"""The settings of the commands. Each is declared once, and is both a TOML key and a flag."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from spark_derand.core import files
from spark_derand.core.fit.fitting import MAX_BUCKET
from spark_derand.core.ops.dialects import DIALECTS
from spark_derand.core.policy.definition import Scheme
from spark_derand.core.rule.features import AnyFeature
from spark_derand.errors import DerandError, SettingsError, suggest

MAX_FILE_BYTES = 2**20
Format = Literal["delta", "parquet", "csv", "json"]
Names = str | list[str]


def _help(text: str) -> Meta:
    return Meta(description=text)


Id = Annotated[Names, _help("the column or columns that name a row")]
# From Python, a table that is read may also be a DataFrame, and a policy that is read a `Policy`.
Table: TypeAlias = Any
PolicyOrPath: TypeAlias = Any
PolicyPath = Annotated[PolicyOrPath, _help("the policy file")]
Score = Annotated[Names | None, _help("the score column, or one for each class (default: the policy's)")]
Scores = Annotated[Table, _help("a second table that holds the scores, joined on id")]
Groups = Annotated[Names | None, _help("group columns (default: the policy's)")]
Report = Annotated[str | None, _help("write an HTML page here")]
Json = Annotated[str | None, _help("write the figures here as JSON")]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Reading(Settings, frozen=True, kw_only=True):
    input_format: Annotated[
        Format | None, _help("the format of input paths (default: by extension; none is Delta)")
    ] = None
    delimiter: Annotated[str | None, _help("CSV: the separator (default: detected)")] = None
    decimal: Annotated[Literal[".", ","] | None, _help("CSV: the decimal mark (default: detected)")] = None
    encoding: Annotated[str, _help("CSV and JSON Lines: the character set")] = "UTF-8"
    date_format: Annotated[str | None, _help("CSV and JSON Lines: a Spark pattern such as dd/MM/yyyy")] = None
    missing: Annotated[
        list[str], _help("CSV and JSON Lines: other words than NA and the like for a missing value")
    ] = []
    percent: Annotated[
        Literal["fraction", "points"] | None, _help("CSV and JSON Lines: read a feature's 12% as 0.12 or as 12")
    ] = None


class Fit(Reading, frozen=True, kw_only=True):
    """Learn a policy from scored rows, and save it."""

    input: Annotated[Table, _help("the rows: a path, or table:catalog.schema.name; Delta takes @v12")]
    policy: Annotated[str, _help("where to save the policy")]
    features: Annotated[str | list[str | AnyFeature], _help("the columns that make two people alike")] = []
    score: Annotated[Names, _help("the score column, or a column of probabilities for each class")] = "score"
    scores: Scores = None
    id: Id = []
    groups: Annotated[Names, _help("the columns whose groups' rates must survive")] = []
    outcome: Annotated[str | None, _help("the true label, 0 or 1")] = None
    weight: Annotated[str | None, _help("a column of weights or amounts, by which rates must survive too")] = None
    scheme: Annotated[Scheme, _help("how rows share thresholds")] = "lsh"
    seed: Annotated[int | str | None, _help("the seed (default: a fresh, unguessable one)")] = None
    width: Annotated[float | None, _help("bucket width in standard deviations (default: chosen)")] = None
    draws: Annotated[int, _help("1 takes the plain draw, which balances nothing")] = 512
    tolerance: Annotated[float, _help("how far a group's rate may be from its mean score")] = 0.01
    max_bucket: Annotated[float, _help("the largest share of the rows that one bucket may hold")] = MAX_BUCKET
    allow_group_features: Annotated[bool, _help("allow a group column among the features")] = False
    overwrite: Annotated[bool, _help("replace a different policy")] = False
    report: Report = None


class Label(Reading, frozen=True, kw_only=True):
    """Decide every row with a saved policy, check the result, and write it."""

    input: Annotated[Table, _help("the rows: a path, or table:catalog.schema.name; Delta takes @v12")]
    policy: PolicyPath
    output: Annotated[str, _help("the table of decisions: a path, or table:catalog.schema.name")]
    id: Id = []
    score: Score = None
    scores: Scores = None
    format: Annotated[Format | None, _help("the output's format (default: by extension; none is Delta)")] = None
    mode: Annotated[
        Literal["error", "insert", "merge", "append", "overwrite"],
        _help("what to do if the output exists; insert decides only ids that have no decision"),
    ] = "error"
    where: Annotated[
        str | None, _help("a Spark SQL condition: read only these rows and, with overwrite, replace only these")
    ] = None
    partition_by: Annotated[Names, _help("partition a new output by these columns")] = []
    incremental: Annotated[
        bool, _help("with merge or insert: label only what the input's change data feed has since the last run")
    ] = False
    keep: Annotated[Names | None, _help("input columns to write besides the id (default: all)")] = None
    details: Annotated[bool, _help("also write bucket and threshold")] = False
    engine: Annotated[Literal["auto", "sql", "udf"], _help("where scalar columns are hashed")] = "auto"
    quarantine: Annotated[str | None, _help("write invalid rows here, with reasons, instead of stopping")] = None
    max_invalid: Annotated[float, Meta(ge=0, le=1, description="the largest share of rows to quarantine")] = 0.01
    groups: Groups = None
    weight: Annotated[str | None, _help("the column of weights (default: the policy's; '' for none)")] = None
    tolerance: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None, _help("the drift allowed (default: the policy's)")
    ] = None
    allow_empty: Annotated[bool, _help("let an empty input replace the output")] = False
    allow_mixed_policies: Annotated[bool, _help("add to a table that another policy decided")] = False
    max_flips: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None, _help("the largest share of the stored decisions that may flip")
    ] = None
    overrides: Annotated[Table, _help("decisions that people made: a table of the id, decision and reason")] = None
    propagate_deletes: Annotated[
        bool, _help("remove the ids that left the input from the output and the quarantine")
    ] = False


class Audit(Reading, frozen=True, kw_only=True):
    """Measure how fair a table of decisions came out. Exits with 1 unless every gate passes."""

    input: Annotated[Table, _help("the decided rows, with their features and scores")]
    id: Id
    policy: Annotated[PolicyOrPath, _help("the policy file (leave out for decisions made elsewhere)")] = None
    where: Annotated[str | None, _help("a Spark SQL condition: audit only these rows")] = None
    score: Score = None
    decision: Annotated[str, _help("the decision column")] = "decision"
    groups: Groups = None
    outcome: Annotated[str | None, _help("the true label (default: the policy's, if the table has it)")] = None
    weight: Annotated[str | None, _help("the column of weights (default: the policy's)")] = None
    features: Annotated[str | list[str | AnyFeature] | None, _help("another metric's columns")] = None
    width: Annotated[float | None, _help("another metric's width, in standard deviations")] = None
    radius: Annotated[float | None, _help("pairs within this distance are similar (default: from the data)")] = None
    max_pairs: Annotated[int | None, _help("the most pairs to compare (default: 1M; 12M for a close call)")] = None
    seed: Annotated[int, _help("the sampling seed")] = 0
    tolerance: Annotated[float | None, _help("the rate error allowed (default: the policy's, or 0.01)")] = None
    limit: Annotated[float | None, _help("the disagreement allowed among similar pairs")] = None
    alpha: Annotated[float, _help("scores are checked against |f - f'| <= alpha d + beta")] = 1.0
    beta: Annotated[float, _help("see alpha")] = 0.0
    intersections: Annotated[bool, _help("also check the intersections of the groups")] = False
    show_values: Annotated[bool, _help("show individuals' feature values")] = False
    model: Annotated[str | None, _help("the model's name, for the report")] = None
    report: Report = None
    json: Json = None
    history: Annotated[str | None, _help("append the figures to this Delta table")] = None


class Explain(Reading, frozen=True, kw_only=True):
    """Replay one decision, from a row's values or from the record of it."""

    policy: PolicyPath
    row: Annotated[Any, _help("a JSON object, or a file that holds one: the features and score, or with input the id")]
    input: Annotated[Table, _help("the table of decisions in which to look the row up")] = None
    id: Id = []
    score: Score = None
    json: Json = None


class Diff(Reading, frozen=True, kw_only=True):
    """Count who flipped between two tables of decisions, and why."""

    before: Annotated[Table, _help("the earlier decisions; Delta takes @v12")]
    id: Id
    after: Annotated[Table, _help("the later decisions")] = None
    new_policy: Annotated[PolicyOrPath, _help("instead of after: preview this policy on the same rows")] = None
    policy: Annotated[PolicyOrPath, _help("the policy that made the earlier decisions")] = None
    score: Score = None
    groups: Groups = None
    report: Report = None
    json: Json = None


class Sql(Settings, frozen=True, kw_only=True):
    """Print the policy as a SQL expression, or as a CREATE VIEW."""

    policy: PolicyPath
    score: Score = None
    dialect: Annotated[str, _help(f"one of {', '.join(DIALECTS)}")] = "spark"
    view: Annotated[str | None, _help("the name of the view to create")] = None
    input: Annotated[str | None, _help("the table that the view reads: table:catalog.schema.name")] = None


class Demo(Settings, frozen=True, kw_only=True):
    """Fit, label and audit synthetic loan applications."""

    output: Annotated[str, _help("the folder to write in")] = "demo"
    rows: Annotated[int, Meta(ge=1000, le=10_000_000, description="how many applications")] = 50_000


COMMANDS: dict[str, type[Settings]] = {
    kind.__name__.lower(): kind for kind in (Fit, Label, Audit, Explain, Diff, Sql, Demo)
}
Chosen = TypeVar("Chosen", bound=Settings)


def decode(kind: type[Chosen], given: Mapping[str, Any]) -> Chosen:
    """Every setting is checked here, whether it came from a file, a flag or a keyword argument."""
    try:
        return msgspec.convert({key: _plain(value) for key, value in given.items()}, kind, strict=False)
    except msgspec.ValidationError as error:
        if found := re.fullmatch("Object missing required field `(.*)`", str(error)):
            message = f"Give --{found[1].replace('_', '-')}, or the setting `{found[1]}`."
        elif found := re.fullmatch("Object contains unknown field `(.*)`", str(error), re.S):
            known = [*kind.__struct_fields__, *(f"[{name}]" for name in COMMANDS)]
            message = f'There is no setting "{found[1]}" in [{kind.__name__.lower()}]. {suggest(found[1], known)}'
        else:
            message = f"A setting is wrong: {error}."
        raise SettingsError(message) from None


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [msgspec.to_builtins(item) if isinstance(item, Struct) else item for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def from_file(kind: type[Settings], path: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Flags override a table such as [label], which overrides the keys at the top, which all commands share."""
    content = files.read(path, MAX_FILE_BYTES)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise SettingsError(f"it is over {MAX_FILE_BYTES >> 20} MB")
        top = msgspec.toml.decode(content.decode("utf-8-sig"))
    except (ValueError, msgspec.DecodeError, RecursionError, DerandError) as error:
        raise SettingsError(f"{path} is not a TOML file in UTF-8: {error}.") from None
    sections = {name: top.pop(name) for name in COMMANDS if isinstance(top.get(name), dict)}
    own = sections.get(kind.__name__.lower(), {}) | dict(flags)
    for_others = {name for other in COMMANDS.values() for name in other.__struct_fields__} - set(kind.__struct_fields__)
    # Here these names mean something else than they do for fit and label.
    if kind is Audit and "policy" in top | own:
        for_others |= {"features", "width", "seed"}
    elif kind is Explain:
        for_others |= {"input"}
    return {key: value for key, value in top.items() if key not in for_others} | own
