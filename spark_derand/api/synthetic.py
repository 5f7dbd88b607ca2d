"""`sd.synthetic_applications`: data to try the product on."""

import numpy as np
import pandas as pd

FEATURES = ["age", "income", "debt_ratio", "years_employed", "housing", "purpose"]


def synthetic_applications(rows: int, seed: int = 0) -> pd.DataFrame:
    """Made-up applicants. The score is a made-up fair model's: both sexes have the same mean."""
    random = np.random.default_rng(seed)
    sex = random.choice(["female", "male"], rows, p=[0.4, 0.6])
    age = np.clip(random.normal(41, 12, rows), 18, 80).round()
    income = (np.exp(random.normal(10.6, 0.5, rows)) * np.where(sex == "male", 1.15, 1)).round(-2)
    debt_ratio = random.beta(2, 5, rows).round(2)
    years = np.minimum(random.exponential(6, rows), age - 18).round()
    housing = random.choice(["rent", "mortgage", "own"], rows, p=[0.4, 0.45, 0.15])
    merit = 0.9 * (np.log(income) - 10.6) - 3.5 * (debt_ratio - 0.3) + 0.05 * years + 0.3 * (housing != "rent")
    chance = 1 / (1 + np.exp(-merit - 0.3))
    # Equal means but unequal spreads, so that a cut at 0.5 would favour one sex.
    centred = chance - pd.Series(chance).groupby(sex).transform("mean").to_numpy()
    score = np.clip(0.6 + centred * np.where(sex == "male", 1, 0.5), 0.01, 0.99)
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
            "score": score.round(4),
            "repaid": (random.random(rows) < chance).astype(int),
        }
    )
