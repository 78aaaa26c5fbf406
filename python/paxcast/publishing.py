"""Puts models and datasets into files, for the program to read."""

import os
import subprocess
import sys
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any

from paxcast import _frames
from paxcast.errors import Invalid


@dataclass(frozen=True)
class Model:
    """One model of a fleet, with what is said of it alone."""

    model: Any
    """A fitted `NeuralForecast` or `Prophet`, or the path of what one saved."""
    datasets: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    cutoff: date | str | None = None
    series: str | None = None


def library(model: Any) -> str | None:
    """The library of a fitted object; `None` for a path."""
    if isinstance(model, str | os.PathLike):
        return None
    for kind in type(model).__mro__:
        if (package := kind.__module__.split(".")[0]) in ("neuralforecast", "prophet"):
            return package
    raise Invalid(
        f"cannot publish a {type(model).__name__}; pass a NeuralForecast, a Prophet or a path"
    )


def provenance(model: Any) -> dict[str, str | None]:
    """Known only for an object: files may have been made by other code, long ago."""
    if (package := library(model)) is None:
        return {}
    return {"library_version": metadata.version(package), "code_revision": git_revision()}


def git_revision() -> str | None:
    """Of the running script's repository, or in a notebook, of the working directory's."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    is_own = script and "site-packages" not in script
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
    try:
        folder = Path(script).parent if script and is_own else None
        found = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return found.stdout.strip()


def _with_dated_holidays(model: Any) -> Any:
    """Prophet saves only a country's name, so its holidays are listed, to 30 years ahead."""
    import pandas as pd

    years = range(model.history_dates.min().year, model.history_dates.max().year + 31)
    holidays = model.construct_holiday_dataframe(pd.Series(pd.Timestamp(y, 1, 1) for y in years))
    usual = {"lower_window": 0, "upper_window": 0, "prior_scale": model.holidays_prior_scale}
    model = copy(model)
    model.holidays, model.country_holidays = holidays.dropna(subset="ds").fillna(usual), None
    return model


def save_model(model: Any, folder: Path) -> Path:
    package = library(model)
    if package is None:
        return Path(model).absolute()
    folder.mkdir(parents=True)
    if package == "prophet":
        from prophet.serialize import model_to_json

        text = model_to_json(_with_dated_holidays(model) if model.country_holidays else model)
        (folder / "prophet.json").write_text(text, encoding="utf-8")
        return folder / "prophet.json"
    # An object that was loaded without its training data has none to save.
    model.save(
        str(folder), save_dataset=getattr(model, "dataset", None) is not None, overwrite=True
    )
    return folder


def save_datasets(datasets: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """Frames become CSV, whose bytes, unlike Parquet's, do not name the library's version."""
    paths = {}
    for role, data in datasets.items():
        if role not in ("train", "validation", "test"):
            raise Invalid(f"{role!r} is none of train, validation, test")
        if not isinstance(data, str | os.PathLike):
            folder.mkdir(parents=True, exist_ok=True)
            data = _frames.write(_frames.wrap(_with_index(data)), folder / f"{role}.csv")
        paths[role] = str(Path(data).absolute())
    return paths


def _with_index(frame: Any) -> Any:
    """A named pandas index is data too."""
    names = getattr(getattr(frame, "index", None), "names", [])
    return frame.reset_index() if any(names) else frame


def list_entry(scope: str, model: Model, folder: Path) -> dict[str, Any]:
    """A line of `paxcast import --list`."""
    return {
        "scope": scope,
        "path": str(save_model(model.model, folder / "model")),
        "datasets": save_datasets(model.datasets, folder),
        "tags": {name: str(value) for name, value in model.tags.items()},
        "metrics": {name: float(value) for name, value in model.metrics.items()},
        "cutoff": day(model.cutoff),
        "series": model.series,
    }


def day(value: date | str | None) -> str | None:
    """Also takes a datetime or a pandas Timestamp."""
    return value.isoformat()[:10] if isinstance(value, date) else value
