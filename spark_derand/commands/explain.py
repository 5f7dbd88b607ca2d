"""`spark-derand explain`."""

import json
from datetime import datetime
from typing import Any

from spark_derand.api.policy import Policy
from spark_derand.commands.shared import check_results
from spark_derand.config import Explain
from spark_derand.core import files
from spark_derand.errors import SettingsError

_MAX_ROW_BYTES = 64 * 2**20


def run(settings: Explain) -> None:
    policy, inline = Policy.load(settings.policy), settings.row.lstrip().startswith("{")
    check_results(None, settings.json, settings.policy, None if inline else settings.row)
    times = {feature.name.lower() for feature in policy.features if feature.kind == "time"}
    try:
        given: Any = json.loads(settings.row if inline else files.read(settings.row, _MAX_ROW_BYTES))
        row = {
            name: datetime.fromisoformat(value) if value and name.lower() in times else value
            for name, value in given.items()
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise SettingsError(f"--row must be one JSON object, with dates such as 2024-01-31: {error}.") from None
    explanation = policy.explain(row)
    print(explanation)
    if settings.json:
        files.write(settings.json, json.dumps(explanation, indent=2) + "\n")
