"""Runs in .venv-nixtla. Each line of input is one call of the real client, and each line of output is its outcome."""

import json
import sys

import pandas as pd
from nixtla import NixtlaClient
from nixtla.nixtla_client import ApiError

for line in sys.stdin:
    connection, method, arguments = json.loads(line)
    for name in {"df", "X_df"} & set(arguments):
        frame = arguments[name] = pd.DataFrame(arguments[name])
        if frame["ds"].dtype == object:
            frame["ds"] = pd.to_datetime(frame["ds"])
    call = NixtlaClient(max_retries=1, timeout=300, **connection)
    for name in method.split("."):
        call = getattr(call, name)
    try:
        result = call(**arguments)
        outcome = {"frame": result.to_dict("list")} if isinstance(result, pd.DataFrame) else {"value": result}
    except ApiError as error:
        outcome = {"status": error.status_code, "detail": error.body["detail"]}
    print(json.dumps(outcome, default=str), flush=True)
