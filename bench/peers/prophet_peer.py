"""The real Prophet, from file to file, and how paxcast's forecasts stand beside its own."""

import logging
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from prophet import Prophet

from bench.harness import timed
from bench.peers import dispatch

HORIZON = 28


def generate(out: str, count: str) -> None:
    """Daily sales with a bending trend, a week, a year and counting noise."""
    days, parts = np.arange(1913), []
    dates = pd.date_range("2021-01-01", periods=len(days)).strftime("%Y-%m-%d")
    for index in range(int(count)):
        rng = np.random.default_rng(index)
        bends = np.maximum(days[:, None] - rng.integers(0, len(days), 4), 0) / len(days)
        level = (
            rng.normal(2.5, 1) + bends @ rng.normal(0, 0.6, 4) + rng.normal(0, 0.15, 7)[days % 7]
        )
        level += rng.uniform(0, 0.4) * np.sin(days / 58.13 + rng.uniform(0, 7))
        sales = rng.poisson(np.exp(level + rng.normal(0, 0.15, len(days))))
        parts.append(pd.DataFrame({"unique_id": f"item_{index}", "ds": dates, "y": sales}))
    pd.concat(parts).to_csv(out, index=False)


def split(source: str, history: str) -> None:
    """Holds back each series' last days."""
    df = pd.read_csv(source, parse_dates=["ds"])
    last = df.groupby("unique_id").ds.transform("max")
    df[df.ds <= last - pd.Timedelta(days=HORIZON)].to_csv(history, index=False)


def forecast(history: str, out: str) -> list[float]:
    """Seconds, without the start of Python and its imports, and the number of series."""
    logging.disable(logging.WARNING)
    models = {}

    def work() -> None:
        parts = []
        for name, rows in pd.read_csv(history).groupby("unique_id"):
            if len(rows) > 1:
                model = models[name] = Prophet().fit(rows[["ds", "y"]])
                made = model.predict(model.make_future_dataframe(HORIZON, include_history=False))
                parts.append(
                    made[["ds", "yhat", "yhat_lower", "yhat_upper"]].assign(unique_id=name)
                )
        pd.concat(parts).to_csv(out, index=False)

    seconds = timed(work)
    Path(out).with_suffix(".pickle").write_bytes(pickle.dumps(models))
    return [seconds, len(models)]


def _cost(model: Any, trend: Any, seasonal: Any) -> float:
    """Minus the log posterior of Prophet's model, for the parameters that draw these curves."""
    t, y = model.history.t.to_numpy(), model.history.y_scaled.to_numpy()
    line = np.column_stack([t**0, t, np.maximum(t[:, None] - model.changepoints_t, 0)])
    features = model.make_all_seasonality_features(model.history)[0].to_numpy()
    slopes = np.linalg.lstsq(line, trend / model.y_scale)[0]
    beta = np.linalg.lstsq(features, seasonal / model.y_scale)[0]
    squares, n = ((y - line @ slopes - features @ beta) ** 2).sum(), len(y)
    variance = 2 * squares / (n + np.sqrt(n * n + 16 * squares))
    priors = (slopes[:2] ** 2).sum() / 50 + abs(slopes[2:]).sum() / 0.05 + (beta**2).sum() / 200
    return float(n * np.log(variance) / 2 + squares / variance / 2 + 2 * variance + priors)


def compare(source: str, theirs: str, ours: str) -> dict[str, float]:
    """`ours` has the history's rows too, with their components."""
    truth, own, other = (pd.read_csv(file, parse_dates=["ds"]) for file in (source, ours, theirs))
    both = other.merge(own, on=["unique_id", "ds"], suffixes=("_theirs", ""))
    models = pickle.loads(Path(theirs).with_suffix(".pickle").read_bytes())
    long = {name: model for name, model in models.items() if len(model.history) >= 100}
    gaps = (both.yhat - both.yhat_theirs).abs().groupby(both.unique_id).max()
    apart = [name for name, model in long.items() if gaps[name] > 0.05 * model.history.y.std()]
    better = 0
    for name in apart:
        fits = [own[own.unique_id == name][:-HORIZON], long[name].predict()]
        first, second = (_cost(long[name], fit.trend, fit.yhat - fit.trend) for fit in fits)
        better += first < second
    held = both.merge(truth, on=["unique_id", "ds"])
    scale = held.unique_id.map(truth.groupby("unique_id").y.std())
    ours_error, their_error = (
        ((held[c] - held.y).abs() / scale).mean() for c in ("yhat", "yhat_theirs")
    )
    counts = {"long": len(long), "apart": len(apart), "better": better}
    return counts | {"ours": ours_error, "theirs": their_error}


if __name__ == "__main__":
    dispatch(generate, split, forecast, compare)
