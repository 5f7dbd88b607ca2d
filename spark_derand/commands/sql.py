"""`spark-derand sql`."""

from spark_derand.api.policy import Policy
from spark_derand.config import Sql


def run(settings: Sql) -> None:
    # A shared settings file may name an input that only a view has a use for.
    source = settings.input.removeprefix("table:") if settings.view and settings.input else None
    print(Policy.load(settings.policy).to_sql(score=settings.score, view=settings.view, source=source))
