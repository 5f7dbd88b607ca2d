import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import spark_derand as sd


@pytest.fixture(scope="module")
def data(loans):
    rows = loans.head(600)
    return rows.assign(income=np.log(rows.income) - 10.6)[["income", "debt_ratio"]], rows.repaid, rows


def test_scores_are_the_frequencies_of_fairlearns_own_predictions(data):
    x, y, rows = data
    groups = {"sensitive_features": rows.sex}
    gradient = ExponentiatedGradient(LogisticRegression(), DemographicParity(difference_bound=0.001)).fit(
        x, y, **groups
    )
    optimizer = ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds").fit(x, y, **groups)
    for model, extra in ((gradient, {}), (optimizer, groups)):
        scores = sd.scores(model, x, **groups)
        frequencies = np.mean([model.predict(x, random_state=seed, **extra) for seed in range(150)], axis=0)
        assert ((scores > 0.01) & (scores < 0.99)).any() and np.abs(scores - frequencies).max() < 0.18


@pytest.mark.parametrize("columns", ["sex", ["sex", "housing"]])
def test_an_unseen_group_is_refused(data, columns):
    x, y, rows = data
    model = ThresholdOptimizer(estimator=LogisticRegression()).fit(x, y, sensitive_features=rows[columns])
    assert sd.scores(model, x, rows[columns]).shape == (600,)
    with pytest.raises(sd.DerandError, match=r"'female [,'].*never saw.*Did you mean 'female"):
        sd.scores(model, x, rows.replace("female", "female ")[columns])
    with pytest.raises(sd.DerandError, match="Give sensitive_features"):
        sd.scores(model, x)


def test_predict_proba(data):
    x, y, rows = data
    model = LogisticRegression().fit(x, y)
    assert (sd.scores(model, x) == model.predict_proba(x)[:, 1]).all()
    for bad in (LinearSVC().fit(x, y), LogisticRegression().fit(x, rows.housing)):
        with pytest.raises(sd.DerandError, match="probabilities"):
            sd.scores(bad, x)
