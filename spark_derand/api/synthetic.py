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
