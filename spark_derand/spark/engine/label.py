"""Labelling a Spark DataFrame. It is lazy, and shuffles only to join a second table of scores."""

from pyspark.sql import DataFrame

from spark_derand.core.ops.spark_planner import seeming_costly
from spark_derand.core.ops.sql import Sql, call, literal, quote
from spark_derand.core.rule.rule import Rule
from spark_derand.core.tables.labelling import BUCKET, FINGERPRINT, REASON, THRESHOLD, Request, with_scores
from spark_derand.spark.engine.rows import SparkRows
from spark_derand.spark.engine.stored_types import is_padded

_BUCKET, _EARLIER = "_derand_bucket", "_derand_reason"
_COLUMNS_A_CLASS = 5  # Checking one class's probability takes as much generated code as keeping this many columns.


def label(data: DataFrame, scores: DataFrame | None, rule: Rule, request: Request) -> DataFrame:
    rows = SparkRows(data, request.ids, lenient=request.lenient, engine=request.engine)
    kept = request.kept(rows, joined=scores is not None)
    check_width = _COLUMNS_A_CLASS * rule.classes * (rule.classes > 2)
    rows.will_keep(len(kept) + check_width)
    if request.problem:  # A record that did not parse has no score either, but that is not what is wrong with it.
        rows.ops.root_cause = rows.raw(request.problem)
    bucket = _unless_padded(rows, rule, rule.bucket(rows))
    if request.problem:
        bucket = rows.unless(rows.raw(request.problem), bucket)
    if request.weight:
        bucket = call("IF", call("isnull", rows.weight(request.weight)), Sql("NULL"), bucket)
    if scores is not None:
        # Buckets come first, so that features cross the join only if the output wants them.
        narrow = {name: Sql(quote(name)) for name in kept} | {_BUCKET: bucket, _EARLIER: rows.ops.reason()}
        rows = SparkRows(rows.select(narrow), request.ids, lenient=request.lenient)
        rows = with_scores(rows, SparkRows(scores), request.ids, request.score_columns)
        kept += request.score_columns
        rows.will_keep(len(kept) + check_width)
        bucket = rows.unless(rows.raw(_EARLIER), rows.raw(_BUCKET))

    ops = rows.ops
    bucket = ops.share(bucket) if request.details else bucket
    chances = rule.shifted(ops, rows.chances(request.score, rule.classes))
    cut = rule.threshold(ops, bucket)
    added = {request.output: rule.decision(ops, chances, cut)}
    if request.details:
        added |= {BUCKET: bucket, THRESHOLD: cut}
    if request.lenient:
        reason = ops.share(ops.reason())
        added = {name: Sql(f"IF({reason} IS NULL, {literal(value)}, NULL)") for name, value in added.items()}
        added[REASON] = reason
    if tuple(map(int, data.sparkSession.version.split(".")[:2])) >= (4, 2):
        added = {name: seeming_costly(value, rows.raw(request.score_columns[0])) for name, value in added.items()}
    elif rows.plan.split_methods:
        added = dict(zip(added, rows.plan.sealed(list(added.values())), strict=True))
    notes = {FINGERPRINT: rule.fingerprint}
    new = [rows.column(value).alias(name, metadata=notes) for name, value in added.items()]
    if kept == list(rows.columns):  # Each name would cost four calls to the JVM.
        return rows.without_steps(rows.staged().select("*", *new))
    return rows.staged().select(*map(quote, kept), *new)


def _unless_padded(rows: SparkRows, rule: Rule, bucket: Sql) -> Sql:
    """Release 0.1 hashed the padding of CHAR(n), so on such a value a format 1 policy has had two answers.

    The fault is the table's and not one row's, so it stops a lenient query too.
    """
    for feature in () if rule.table else rule.features:
        if is_padded(rows.schema, rows.path(feature.name)):
            remedy = (
                f'column "{feature.name}" is a CHAR(n) that pads this value with spaces, which would change its '
                "decision. Use rtrim() of the column, to decide as on the same rows in pandas; or cast it to STRING, "
                "to keep the decisions that release 0.1 gave on this table"
            )
            padded = f"binary(string({rows.stored(feature.name)})) <> binary(string({rows.raw(feature.name)}))"
            bucket = call("IF", Sql(padded), rows.ops.error(remedy), bucket)
    return bucket
