"""Prophet-style forecasts for every series of a frame, with no server."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
from narwhals.typing import IntoDataFrameT

from paxcast import _frames
from paxcast._program import Program
from paxcast.errors import PartialFailure, Problem


def series(
    df: IntoDataFrameT,
    horizon: int,
    *,
    group: str | Sequence[str] | None = None,
    date: str = "ds",
    value: str = "y",
    holidays: Any = None,
    progress: bool = True,
    **options: Any,
) -> IntoDataFrameT:
    """Fits a model to each group, and returns `ds, yhat, yhat_lower, yhat_upper` for each.

    `group` is by default `unique_id`, if there is such a column. `holidays` is Prophet's frame.
    `options` are the other flags of `paxcast series`, most of which have Prophet's names.
    Raises `PartialFailure` if any series is too short or broken.
    """
    frame = _frames.wrap(df, date, value)
    if group is None:
        group = ["unique_id"] if "unique_id" in frame.columns else []
    groups = [group] if isinstance(group, str) else list(group)
    library = _frames.library_of(_frames.wrap(df, *groups))
    for name in ("yearly_seasonality", "weekly_seasonality", "daily_seasonality"):
        if isinstance(options.get(name), bool):
            options[name] = str(options[name]).lower()

    with _frames.scratch() as folder:
        source, out = (folder / (name + _frames.suffix_for(library)) for name in ("in", "out"))
        if holidays is not None:
            options["holidays"] = _frames.write(_frames.wrap(holidays), folder / "holidays.csv")
        options |= {"horizon": horizon, "group": groups, "date": date, "value": value, "out": out}
        report = Program(progress=progress).run("series", _frames.write(frame, source), **options)
        result = _frames.read(out, library, groups, ["ds"])
    numbered = [name for name in groups if frame.schema[name].is_numeric()]
    typed = result.with_columns(nw.col(name).cast(frame.schema[name]) for name in numbered)
    forecasts: IntoDataFrameT = typed.to_native()
    if report["failed"]:
        reasons = {each["series"]: Problem("invalid", each["reason"]) for each in report["failed"]}
        raise PartialFailure(reasons, forecasts)
    return forecasts
