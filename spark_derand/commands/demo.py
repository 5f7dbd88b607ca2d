"""`spark-derand demo`: the three jobs, on synthetic loan applications."""

from pathlib import Path

from spark_derand import config
from spark_derand.api.synthetic import FEATURES, synthetic_applications
from spark_derand.commands import audit, fit, label
from spark_derand.commands.shared import spark_session
from spark_derand.errors import SettingsError
from spark_derand.report import require_drawing

_TABLE = "synthetic_applications.parquet"


def run(settings: config.Demo) -> None:
    require_drawing()
    folder = Path(settings.output)
    table, policy, decisions = (str(folder / name) for name in (_TABLE, "policy.json", "decisions"))
    if folder.exists() and not Path(table).exists() and (folder.is_file() or any(folder.iterdir())):
        raise SettingsError(f"{folder} holds files that are not the demo's. Give an empty folder with --output.")
    with spark_session():
        folder.mkdir(parents=True, exist_ok=True)
        synthetic_applications(settings.rows).to_parquet(table)
        print(f"Wrote {settings.rows:,} synthetic loan applications to {table}.\n")
        fit.run(
            config.Fit(
                input=table, policy=policy, features=[*FEATURES], groups="sex", outcome="repaid", seed=1, overwrite=True
            )
        )
        print()
        label.run(config.Label(input=table, policy=policy, output=decisions, id="id", mode="overwrite"))
        print()
        audit.run(config.Audit(input=decisions, policy=policy, id="id", report=str(folder / "report.html")))
