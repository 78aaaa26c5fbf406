"""neuralforecast and PyTorch, on one thread."""

import json
import logging
import multiprocessing
import statistics
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MSE
from neuralforecast.models import Autoformer

from bench.harness import timed
from bench.peers import dispatch

INPUT_SIZE, H = 120, 60
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def frame(values: Any) -> pd.DataFrame:
    days = pd.date_range("2026-01-01", periods=len(values))
    return pd.DataFrame({"unique_id": "a", "ds": days, "y": np.asarray(values, dtype=float)})


def counts(*shape: int) -> Any:
    return np.random.default_rng(1).poisson(3, shape)


def save(folder: str, hidden_size: str) -> None:
    """A briefly trained model, with its training data."""
    steps = {"max_steps": 5, "windows_batch_size": 16, "num_lr_decays": 1}
    model = Autoformer(H, INPUT_SIZE, hidden_size=int(hidden_size), **steps, **QUIET)
    forecaster = NeuralForecast([model], freq="D")
    forecaster.fit(frame(counts(365)))
    forecaster.save(folder, overwrite=True)


def forward(folder: str) -> float:
    """Milliseconds for each series in a warm forward pass, at the best batch size."""
    model = NeuralForecast.load(folder).models[0].eval()

    def each(size: int) -> float:
        window = torch.tensor(counts(size, INPUT_SIZE, 1), dtype=torch.float32)
        times = [timed(lambda: model({"insample_y": window, "futr_exog": None})) for _ in range(9)]
        return statistics.median(times) / size * 1000

    with torch.inference_mode():
        return min(each(size) for size in (1, 4, 16, 64))


def sweep(fleet: str) -> float:
    """Milliseconds to load a model and predict with it, over 100 folders."""
    history, folders = frame(counts(INPUT_SIZE)), sorted(Path(fleet).glob("*/*/*"))[:100]

    def each(folder: Path) -> float:
        return timed(lambda: NeuralForecast.load(str(folder)).predict(history))

    return statistics.median(each(folder) for folder in folders) * 1000


def forecasts(items_file: str) -> list[dict[str, Any]]:
    """Each item's forecast, and whether any of its choices of lags was nearly a tie."""
    load, topk, tied = cache(partial(NeuralForecast.load, allow_pickle=True)), torch.topk, [False]

    def watched_topk(scores: Any, k: int, **options: Any) -> Any:
        ranked = scores.flatten().sort(descending=True).values
        if k < len(ranked):
            tied[0] |= bool(ranked[k - 1] - ranked[k] <= 1e-4 * ranked.abs().max() + 1e-9)
        return topk(scores, k, **options)

    torch.topk = watched_topk
    results = []
    for item in json.loads(Path(items_file).read_text()):
        forecaster, tied[0], length = load(item["folder"]), False, len(item["history"])
        whole = frame([*item["history"], *[0] * forecaster.h]).assign(**item["exogenous"] or {})
        predicted = forecaster.predict(whole[:length], futr_df=whole[length:].drop(columns="y"))
        outputs = predicted.drop(columns=["unique_id", "ds"]).to_dict("list")
        results.append({"outputs": outputs, "tied": tied[0]})
    return results


def step(hidden_size: str) -> float:
    """Milliseconds for each further step of training."""

    def fit(steps: int) -> float:
        size = {"hidden_size": int(hidden_size), "windows_batch_size": 32, "num_lr_decays": 1}
        model = Autoformer(H, INPUT_SIZE, max_steps=steps, **size, **QUIET)
        return timed(lambda: NeuralForecast([model], freq="D").fit(frame(counts(365))))

    _, few, many = fit(2), fit(5), fit(45)
    return (many - few) / 40 * 1000


def fit_one(task: dict[str, Any], values: list[int]) -> NeuralForecast:
    """With paxcast's batch, learning rate, loss and validation."""
    settings = {"windows_batch_size": 32, "learning_rate": 0.002, "val_check_steps": 50}
    settings |= {name: task[name] for name in ("h", "input_size", "hidden_size")}
    model = Autoformer(loss=MSE(), max_steps=task["steps"], num_lr_decays=2, **settings, **QUIET)
    forecaster = NeuralForecast([model], freq="D")
    forecaster.fit(frame(values[:-14]), val_size=28)
    return forecaster


def fit_and_save(task: dict[str, Any], folder: Path, index: int) -> None:
    fit_one(task, task["series"][index]).save(str(folder / str(index)), overwrite=True)


def fleet(task_file: str) -> dict[str, Any]:
    """Seconds to fit and save a model for each series, on all cores, and their forecasts."""
    task, folder = json.loads(Path(task_file).read_text()), Path(task_file).parent / "fitted"
    indices, each = range(len(task["series"])), partial(fit_and_save, task, folder)
    with multiprocessing.get_context("fork").Pool() as pool:
        seconds = timed(lambda: pool.map(each, indices, 1))
    made = [
        NeuralForecast.load(str(folder / str(index))).predict(frame(values[:origin]))
        for index, values in enumerate(task["series"])
        for origin in task["origins"]
    ]
    return {"seconds": seconds, "forecasts": [table["Autoformer"].tolist() for table in made]}


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    dispatch(save, forward, sweep, forecasts, step, fleet)
