"""What a policy is, and its file."""

import json
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import asdict, replace

from spark_derand.core.policy.certificate import Certificate
from spark_derand.core.policy.measured import Measured
from spark_derand.core.rule.chances import MAX_CLASSES
from spark_derand.core.rule.features import AnyFeature, AnyMerged
from spark_derand.core.rule.lsh import Lsh
from spark_derand.core.rule.rule import TABLE_STEPS, Rule, digest
from spark_derand.core.values.kinds import score_columns
from spark_derand.errors import DerandError, PolicyFileError

FORMAT = "spark_derand.policy"
FORMAT_VERSION = 2
MAX_FEATURES = 1_000
MAX_FILE_BYTES = 32 * 2**20
_REFIT_ADVICE = (
    "This policy is a certified draw of format 1. Its segments (a feature's quartiles or common values) were never "
    "checked, and their rates may be far from their mean scores. It should be refitted: preview the change with "
    "`diff --new-policy`."
)
_SINCE_FORMAT_2 = ("given", "classes", "weight", "odds", "struct_fields", "balanced", "measured")

Scheme = Literal["lsh", "pairwise", "threshold"]
SCHEMES = ("lsh", "pairwise", "threshold")


class Balanced(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parts of the rule that a balanced fit chose."""

    features: tuple[AnyFeature | AnyMerged, ...]  # In place of the metric's.
    table: Annotated[tuple[Annotated[int, msgspec.Meta(ge=1, le=TABLE_STEPS)], ...], msgspec.Meta(min_length=1)]

    def __repr__(self) -> str:
        return f"Balanced({len(self.table)} thresholds)"  # They stay out of logs.


class Definition(msgspec.Struct, frozen=True, dict=True, kw_only=True, forbid_unknown_fields=True):
    version: int = 1  # Of the format.
    scheme: Scheme
    score: str | tuple[str, ...]  # One column, or one for each class.
    features: tuple[AnyFeature, ...]
    seed: str  # Text, because many JSON tools round large integers.
    lsh_draw: int = 0
    draw: int = 0
    width: float | None = None
    groups: tuple[str, ...] = ()
    outcome: str | None = None
    given: tuple[str, ...] = ()  # The keys of the features that the user's own settings shaped, and not the width.
    classes: Annotated[int, msgspec.Meta(ge=2, le=MAX_CLASSES)] = 2
    weight: str | None = None
    odds: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    struct_fields: tuple[tuple[str, ...], ...] = ()  # The names that mean a field of a struct, in parts.
    certificate: Certificate | None = None  # Format 1's, of a draw that was chosen among many.
    balanced: Balanced | None = None
    measured: Measured | None = None

    def __repr__(self) -> str:
        return f"Definition({self.fingerprint()})"  # The seed stays out of logs.

    @cached_property
    def rule(self) -> Rule:
        plain = Rule(self.features, self.seed, self.lsh_draw, self.draw, classes=self.classes, odds=self.odds)
        return replace(plain, **asdict(self.balanced)) if self.balanced else plain

    @cached_property
    def metric(self) -> Lsh:
        """The fine buckets, of which a balanced rule's are unions."""
        return Lsh(self.features, self.seed, self.lsh_draw)

    @property
    def score_columns(self) -> tuple[str, ...]:
        return score_columns(self.score)

    @property
    def tolerance(self) -> float | None:
        """How far a rate may be from its mean score. A plain draw promises nothing."""
        figures = self.measured or self.certificate
        return figures.tolerance if figures else None

    @property
    def refit_advice(self) -> str:
        """What to tell whoever prints or uses a certified policy of format 1; nothing for any other."""
        return _REFIT_ADVICE if self.certificate else ""

    def decides_like(self, other: "Definition") -> bool:
        """The fingerprint leaves out which columns are read, so equal ones are not enough."""
        ours, theirs = (
            (
                each.fingerprint(),
                list(map(str.lower, each.score_columns)),
                {f.key: f.name.lower() for f in each.features},
                each.struct_fields,
            )
            for each in (self, other)
        )
        return ours == theirs

    def fingerprint(self) -> str:
        return self.rule.fingerprint


def _checksum(document: dict[str, Any]) -> str:
    # Every number is read as a float, so that a tool which rewrites 2.0 as 2 does no harm.
    return digest(json.loads(json.dumps(document), parse_int=float))


def encode(definition: Definition) -> str:
    body = {
        name: value
        for name, value in msgspec.to_builtins(definition).items()
        if definition.version > 1 or name not in _SINCE_FORMAT_2
    }
    document = {"format": FORMAT, "version": definition.version, "fingerprint": definition.fingerprint()} | body
    return json.dumps(document | {"checksum": _checksum(document)}, indent=2, ensure_ascii=False) + "\n"


def decode(content: bytes | str, source: str) -> Definition:
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES >> 20} MB")
        document = json.loads(content)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        version = document.get("version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise PolicyFileError(
                f"{source} is in policy format {version}, and this release reads formats up to {FORMAT_VERSION}. "
                "Upgrade spark_derand."
            )
        checksum = document.pop("checksum", None)
        body = {key: value for key, value in document.items() if key not in ("format", "fingerprint")}
        definition = msgspec.convert(body, Definition)
        if checksum != _checksum(document) or document["fingerprint"] != definition.fingerprint():
            raise ValueError("its content does not match its checksum, so it was changed after it was saved")
    except PolicyFileError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.MsgspecError, DerandError) as error:
        raise PolicyFileError(
            f"{source} is not a sound policy file: {str(error).rstrip('.')}. Restore it from a copy: "
            "a new fit would change people's decisions."
        ) from None
    return definition
