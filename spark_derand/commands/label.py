"""`spark-derand label`."""

from spark_derand.api.policy import Policy
from spark_derand.api.tables import listed
from spark_derand.commands.shared import spark_session
from spark_derand.config import Label
from spark_derand.errors import SettingsError


def run(settings: Label) -> None:
    policy = Policy.load(settings.policy)
    if not listed(settings.id) and (settings.mode in ("append", "merge") or settings.scores):
        raise SettingsError("Give --id, the column or columns that name a row: append, merge and --scores need it.")
    if settings.incremental and (settings.mode != "merge" or settings.scores):
        raise SettingsError("--incremental needs --mode merge, and the scores in the input table.")
    with spark_session() as spark:
        from spark_derand.commands.label_job import LabelJob

        print(LabelJob(spark, settings, policy).run())
