"""What each of the two tables brings to the join."""

from dataclasses import dataclass

from spark_derand.core.ops.base import Value
from spark_derand.core.policy.definition import Definition
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.rule.rule import Rule
from spark_derand.core.tables.labelling import DECISION, FINGERPRINT, OVERRIDE_REASON, THRESHOLD
from spark_derand.core.tables.rows import EMPTY_TEXT_DIGEST, Rows, text_digest
from spark_derand.errors import SettingsError

UNNAMED = EMPTY_TEXT_DIGEST


@dataclass(frozen=True)
class Side:
    everyone: Rows
    rows: Rows  # Those with a decision.
    scoring: Scoring
    decision: str

    @property
    def _names_policy_by_row(self) -> bool:
        """The label job's column speaks for the job's decisions, not for another column that `label` added later."""
        is_jobs = self.decision.lower() == DECISION or not self.rows.noted_fingerprint(self.decision)
        return is_jobs and self.rows.has(FINGERPRINT)

    def _decided(self) -> Value:
        return self.rows.flag(self.decision, self.scoring.classes)

    def _fingerprint(self) -> Value:
        if self._names_policy_by_row:
            return self.rows.value(FINGERPRINT, "text", "digest")
        return self._decided() * 0 + text_digest(self.rows.noted_fingerprint(self.decision))

    def _count(self, holds: Value) -> int:
        counts = self.rows.group({"holds": self.rows.ops.count(holds)}).collect().to_pydict()
        return dict(zip(counts["holds"], counts["rows"], strict=True)).get(1, 0)

    def require_policy(self, policy: Definition) -> None:
        """One pass over one column, if the table may name another policy."""
        if not self._names_policy_by_row and self.rows.noted_fingerprint(self.decision) in ("", policy.fingerprint()):
            return
        named = self._fingerprint()
        if count := self._count((named != text_digest(policy.fingerprint())) & (named != UNNAMED)):
            raise SettingsError(
                f"{count:,} rows of the first table were decided by another policy, not by {policy.fingerprint()}, so "
                "their flips would be put down to the wrong cause. Give the policy that decided them, or none."
            )

    def threshold_under(self, policy: Definition | None) -> Value:
        """None if there is no policy, or the features that it reads are not here."""
        if policy and all(self.rows.has(feature.name) for feature in policy.rule.features):
            return policy.rule.threshold(self.rows.ops, policy.rule.bucket(self.rows))
        return None

    def stored_threshold(self) -> Value:
        """None unless a column of that name gives every stored decision. The name alone proves nothing."""
        rows, ops = self.rows, self.rows.ops
        if not rows.has_kind(THRESHOLD) or rows.kind(THRESHOLD) != "number":
            return None
        stored = rows.value(THRESHOLD, "number", "real")
        usable = ops.where(ops.is_missing(stored), -1.0, stored)
        usable = ops.where((usable > 0.0) & (usable <= 1.0), usable, -1.0)
        gives = (usable > 0.0) & (Rule.decision(ops, self.scoring.chances(rows), usable) == self._decided())
        return None if self._count(ops.count(gives) + self._overridden() == 0) else usable

    def _overridden(self) -> Value:
        return 1 - self.rows.ops.count(self.rows.is_missing(OVERRIDE_REASON)) if self.rows.has(OVERRIDE_REASON) else 0

    def unmatched(self, table_rows: int, matched: int) -> int:
        """The decisions that the other table lacks. Counting them here is quicker than an outer join."""
        return 0 if matched == table_rows else self.rows.count() - matched

    def narrow(self) -> dict[str, Value]:
        found = {"decision": self._decided(), "fingerprint": self._fingerprint()}
        found |= {f"chance{at}": chance for at, chance in enumerate(self.scoring.chances(self.rows))}
        return found | ({"overridden": self._overridden()} if self.rows.has(OVERRIDE_REASON) else {})
