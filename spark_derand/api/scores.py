"""`sd.scores`."""

from typing import Any

import numpy as np
import pandas as pd

from spark_derand.errors import InvalidRowError, SettingsError, suggest


def scores(model: Any, X: Any, sensitive_features: Any = None) -> np.ndarray:
    """Each row's probability of a 1, from a fitted fairlearn classifier or anything with `predict_proba`."""
    if hasattr(model, "interpolated_thresholder_"):  # ThresholdOptimizer
        if sensitive_features is None:
            raise SettingsError("A ThresholdOptimizer scores each group its own way. Give sensitive_features.")
        _require_known_groups(model, X, sensitive_features)
        probabilities = model._pmf_predict(X, sensitive_features=sensitive_features)
    elif hasattr(model, "weights_") and hasattr(model, "_pmf_predict"):  # ExponentiatedGradient
        probabilities = model._pmf_predict(X)  # fairlearn has no public method for it.
    elif hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
    else:
        raise SettingsError(
            f"{type(model).__name__} gives no probabilities. Give a fitted ExponentiatedGradient or "
            "ThresholdOptimizer, or a model with predict_proba."
        )
    probabilities = np.asarray(probabilities, float)
    if (
        probabilities.ndim != 2
        or probabilities.shape[1] != 2
        or not np.allclose(probabilities.sum(axis=1), 1, atol=1e-4)
    ):
        raise SettingsError(f"The model gave an array of shape {probabilities.shape}, not two classes' probabilities.")
    return probabilities[:, 1]


def _require_known_groups(model: Any, X: Any, sensitive_features: Any) -> None:
    """fairlearn would give a group that it never saw the score 0."""
    # Its own function, since it has its own way to join several columns into one group's name.
    from fairlearn.utils._input_validation import _validate_and_reformat_input

    groups = _validate_and_reformat_input(X, sensitive_features=sensitive_features, expect_y=False)[2]
    known = list(model.interpolated_thresholder_.interpolation_dict)
    unseen = pd.Series(groups)[~pd.Series(groups).isin(known)]
    if len(unseen):
        value = unseen.tolist()[0]
        raise InvalidRowError(
            f"sensitive_features is {value!r} at position {unseen.index[0]}, a group that the model never saw, so "
            f"it would be scored 0 ({len(unseen):,} such rows). {suggest(str(value), map(str, known))}"
        )
