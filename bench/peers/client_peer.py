"""paxcast's own Python client, beside the raw HTTP call."""

import json
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import paxcast
import polars as pl

from bench import fleet
from bench.harness import Service, timed
from bench.peers import dispatch


def predict(url: str, token: str, count: str, models: str) -> dict[str, float]:
    """Seconds for each way. The raw call's body is ready, and its reply is not parsed."""
    indices = [index % int(models) for index in range(int(count))]
    body, client = fleet.batch(indices), paxcast.Client(url, token, progress=False)
    names = [
        "/".join(fleet.key(index)) if models == count else f"s{n}"
        for n, index in enumerate(indices)
    ]
    columns = {
        "unique_id": np.repeat(names, 120),
        "ds": np.tile(pd.date_range("2026-01-01", periods=120), len(names)),
        "y": np.concatenate([item["history"] for item in json.loads(body)["items"]]),
    }
    call = partial(client.predict, key=None if models == count else "/".join(fleet.key(0)))
    ways: dict[str, Callable[[], object]] = {
        "raw": partial(Service(url, 0, 0, token).call, "/v1/predict", body),
        "pandas": partial(call, pd.DataFrame(columns)),
        "Polars": partial(call, pl.DataFrame(columns)),
    }
    rounds = [{name: timed(way) for name, way in ways.items()} for _ in range(3)]
    return {name: statistics.median(each[name] for each in rounds) for name in ways}


def publish(url: str, token: str, folder: str) -> float:
    """Models a second."""
    client, found = paxcast.Client(url, token, progress=False), []
    seconds = timed(
        lambda: found.extend(client.publish_fleet(folder, promote="production").versions)
    )
    return len(found) / seconds


def calls(url: str, token: str, key: str) -> dict[str, float]:
    """Seconds for each of the client's other calls."""
    client, day = paxcast.Client(url, token, progress=False), "2027-01-15"
    wanted = pd.DataFrame({"unique_id": [key], "ds": [day]})
    ways: dict[str, Callable[[], object]] = {
        "resolve": partial(client.resolve, key),
        "version": partial(client.version, f"{key}@1"),
        "versions(latest=True)": partial(client.versions, latest=True),
        "releases": client.releases,
        "runs": client.runs,
        "forecast": partial(client.forecast, wanted, channel="classic"),
        "history": partial(client.history, key),
        "trace": partial(client.trace, key, day, channel="classic"),
    }
    return {name: min(timed(way), timed(way)) for name, way in ways.items()}


if __name__ == "__main__":
    dispatch(predict, publish, calls)
