"""One run of the label job."""

from dataclasses import replace

from spark_derand import config
from spark_derand.api.policy import Policy
from spark_derand.api.tables import listed
from spark_derand.core.tables.labelling import FINGERPRINT, Request
from spark_derand.core.threads import together
from spark_derand.errors import SettingsError
from spark_derand.jobs.inputs import score_of
from spark_derand.jobs.labelling import checks, quarantine
from spark_derand.jobs.labelling.deciding import Deciding
from spark_derand.jobs.labelling.incremental import Scope, changes_since_last_run
from spark_derand.jobs.labelling.opening import Places, open_tables, weight_of
from spark_derand.jobs.labelling.plan import Plan, Planner
from spark_derand.jobs.labelling.result import Flips, LabelResult
from spark_derand.jobs.labelling.summary import counts_of, summary
from spark_derand.jobs.running import job, load_policy, route_for, step
from spark_derand.storage.route import Record, Route
from spark_derand.storage.table import Table
from spark_derand.text.columns import PROBLEM


@job(config.Label)
def label(settings: config.Label) -> LabelResult:
    """Decide every row with a saved policy, check the result, and write it."""
    policy, places = load_policy(settings.policy), Places.of(settings)
    with route_for(*places, where=settings.where) as route:
        return LabelJob(route, settings, places, policy).run()


class LabelJob:
    def __init__(self, route: Route, settings: config.Label, places: Places, policy: Policy) -> None:
        self.route, self.settings, self.policy = route, settings, policy
        self.tables = open_tables(route, settings, places, policy)
        self.ids = tuple(map(self.tables.source.table.header.resolve, listed(settings.id)))
        self.score = score_of(settings.score, policy.definition)

    def run(self) -> LabelResult:
        route, settings, tables = self.route, self.settings, self.tables
        with step(route, "choosing the rows"):
            record = self._record()
            scope = self._scope(record)
            planner = Planner(route, settings, tables, self._deciding(scope.rows))
        with step(route, "checking the ids and the decisions"):
            rows_in, _, batch, compared = together(
                lambda: checks.check_ids(scope.rows, self.ids, settings) if self.ids else None,
                lambda: checks.check_twins(planner.deciding.rows, self.policy),
                lambda: checks.measure(planner.deciding, settings),
                planner.count_flips,
                in_process=route.in_process,
            )
            checks.check_decisions(batch, planner.deciding, settings, rows_in)
        with step(route, "checking what would change"):
            skipped = rows_in - batch.decided - batch.invalid if rows_in else 0
            plan = planner.plan(
                compared or Flips(added=batch.decided),
                batch.decided,
                skipped,
                partial=settings.incremental and not scope.why_all,
            )
        counts = counts_of(batch, plan, skipped)
        record |= counts | {"rows_in": batch.decided + batch.invalid, "decided": batch.decided}
        # Quarantine goes first: if the run dies between the two, no row is missing from both.
        erased = self._write_quarantine(planner.deciding, batch.invalid, record)
        with step(route, f"writing {settings.output}"):
            wrote = self._write(plan, record)
            if not wrote and settings.incremental and not scope.unchanged:
                tables.output.leave_record(record)
        result = LabelResult(
            output=settings.output,
            policy_fingerprint=self.policy.fingerprint,
            rows=batch.decided,
            mean_score=batch.mean_score if batch.decided else None,
            rate=batch.rate if batch.decided else None,
            wrote=wrote,
            **counts,
        )
        return replace(result, summary=summary(result, settings, self.policy, tables, scope, plan, erased))

    def _record(self) -> Record:
        source, scores = self.tables.source, self.tables.scores
        by_key = sorted(self.policy.definition.rule.features, key=lambda feature: str(feature.key))
        return {
            FINGERPRINT: self.policy.fingerprint,
            "features": [feature.name for feature in by_key],
            "input": str(source),
            "input_location": source.address and source.address.path,
            "input_id": self.route.identity(source),
            "input_version": source.version,
            "scores": scores and str(scores),
            "scores_version": scores and scores.version,
            "output_version": self.tables.output.version,
            "score": self.score if isinstance(self.score, str) else list(self.score),
            "where": self.settings.where,
            "mode": self.settings.mode,
        }

    def _scope(self, record: Record) -> Scope:
        """The input's rows that this run looks at."""
        source, settings = self.tables.source, self.settings
        if not settings.incremental:
            scope = Scope(source.table)
        elif source.version is not None:
            scope = changes_since_last_run(self.route, source, self.tables.output, self.ids, record)
        elif source.location:
            scope = Scope(source.table, why_all="the input's versions cannot be read")
        else:
            raise SettingsError(f"--incremental needs a Delta input, and {source} is not one.")
        return replace(scope, rows=scope.rows.where(settings.where)) if settings.where else scope

    def _deciding(self, rows: Table) -> Deciding:
        settings, tables = self.settings, self.tables
        request = Request(
            self.score,
            self.ids,
            settings.engine,
            on_invalid="null" if tables.quarantine else "error",
            details=settings.details,
            keep=None if settings.keep is None else listed(settings.keep),
            weight=weight_of(settings, self.policy),
            problem=PROBLEM if tables.source.is_text else None,
        )
        return Deciding(self.policy, request, rows, tables.scores.strict() if tables.scores else None)

    def _write_quarantine(self, deciding: Deciding, invalid: int, record: Record) -> int:
        """Gives the rows that it removed."""
        present = self.tables.source.table if self.settings.propagate_deletes else None
        if not self.tables.quarantine or not (invalid or present):
            return 0
        with step(self.route, f"writing {self.settings.quarantine}"):
            rows = deciding.for_quarantine() if invalid else None
            return quarantine.update(self.tables.quarantine, self.ids, rows, present, record)

    def _write(self, plan: Plan, record: Record) -> bool:
        output, settings = self.tables.output, self.settings
        if plan.change:
            return bool(plan.change.rows or plan.change.removed) and output.change(plan.change, record)
        output.replace(plan.rows, plan.partition_by, record, settings.where if output.stored else None)
        return True
