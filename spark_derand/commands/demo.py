"""`spark-derand demo`: the three jobs, on synthetic loan applications."""

from pathlib import Path

import numpy as np
import pandas as pd

from spark_derand import config
from spark_derand.commands import audit, fit, label
from spark_derand.commands.shared import spark_session
from spark_derand.errors import SettingsError
from spark_derand.report import require_drawing

FEATURES = ["age", "income", "debt_ratio", "years_employed", "housing", "purpose"]
_TABLE = "synthetic_applications.parquet"


def synthetic_applications(rows: int, seed: int = 0) -> pd.DataFrame:
    """Made-up applicants. The score is a made-up fair model's: both sexes have the same mean."""
    random = np.random.default_rng(seed)
    sex = random.choice(["female", "male"], rows, p=[0.4, 0.6])
    age = np.clip(random.normal(41, 12, rows), 18, 80).round()
    income = (np.exp(random.normal(10.6, 0.5, rows)) * np.where(sex == "male", 1.15, 1)).round(-2)
    debt_ratio = random.beta(2, 5, rows).round(2)
    years = np.minimum(random.exponential(6, rows), age - 18).round()
    housing = random.choice(["rent", "mortgage", "own"], rows, p=[0.4, 0.45, 0.15])
    merit = (
        0.9 * (np.log(income) - 10.6) - 3.5 * (debt_ratio - 0.3) + 0.05 * years + 0.3 * (housing != "rent")
    )
    level = merit - pd.Series(merit).groupby(sex).transform("mean").to_numpy() + 0.6
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "sex": sex,
            "age": age.astype(int),
            "income": income,
            "debt_ratio": debt_ratio,
            "years_employed": years.astype(int),
            "housing": housing,
            "purpose": random.choice(["car", "home", "education", "other"], rows, p=[0.4, 0.3, 0.1, 0.2]),
            "score": (1 / (1 + np.exp(-level))).round(4),
            "repaid": (random.random(rows) < 1 / (1 + np.exp(-merit))).astype(int),
        }
    )


def run(settings: config.Demo) -> None:
    require_drawing()
    folder = Path(settings.output)
    table, policy, decisions = (str(folder / name) for name in (_TABLE, "policy.json", "decisions"))
    if folder.exists() and not Path(table).exists() and (folder.is_file() or any(folder.iterdir())):
        raise SettingsError(
            f"{folder} holds files that are not the demo's. Give an empty folder with --output."
        )
    with spark_session():
        folder.mkdir(parents=True, exist_ok=True)
        synthetic_applications(settings.rows).to_parquet(table)
        print(f"Wrote {settings.rows:,} synthetic loan applications to {table}.\n")
        fit.run(
            config.Fit(
                input=table,
                policy=policy,
                features=[*FEATURES],
                groups="sex",
                outcome="repaid",
                seed=1,
                overwrite=True,
            )
        )
        print()
        label.run(config.Label(input=table, policy=policy, output=decisions, id="id", mode="overwrite"))
        print()
        audit.run(config.Audit(input=decisions, policy=policy, id="id", report=str(folder / "report.html")))
