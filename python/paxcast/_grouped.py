"""Long frames, series by series."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from paxcast.errors import Invalid

Array = NDArray[Any]

_DAY = np.timedelta64(1, "D")


class Grouped:
    """A long frame's rows, series by series and oldest first."""

    def __init__(self, frame: nw.DataFrame[Any]):
        if frame["ds"].null_count() or frame["unique_id"].null_count():
            raise Invalid("unique_id or ds is missing in some rows")
        if frame.schema["ds"] == nw.String:
            if not frame["ds"].str.contains(r"^\d{4}-\d\d-\d\d").all():
                raise Invalid("ds must hold dates, or text such as 2027-01-05")
            frame = frame.with_columns(nw.col("ds").str.to_datetime())
        elif frame.schema["ds"].is_integer():
            # Steps between unsigned or small numbers would wrap around.
            frame = frame.with_columns(nw.col("ds").cast(nw.Int64))
        self.frame = frame
        if not self._split():
            self.frame = frame.sort("unique_id", "ds")
            if not self._split():
                raise Invalid("a unique_id has two rows for one ds")

    def _split(self) -> bool:
        """Whether the rows are in order. Most frames are, and sorting is the slowest step."""
        ids, ds = self.frame["unique_id"], self.frame["ds"]
        if isinstance(ds.dtype, nw.Datetime) and ds.dtype.time_zone:
            ds = ds.dt.replace_time_zone(None)
        self.ds: Array = ds.to_numpy()
        # pandas keeps plain dates as objects.
        if self.ds.dtype == object:
            self.ds = self.ds.astype("M8")
        is_new = (nw.maybe_reset_index(ids[1:]) != nw.maybe_reset_index(ids[:-1])).to_numpy()
        self.starts: Array = np.flatnonzero(np.append(len(ids) > 0, is_new))
        self.ends: Array = np.append(self.starts, len(ids))[1:]
        self.ids = ids[self.starts]
        self._is_long: Array = self.ends - self.starts > 1
        steps = np.diff(self.ds)
        # Every other stretch is the step from one series to the next.
        bounds = np.column_stack([self.starts, self.ends - 1])[self._is_long].ravel()
        self._shortest, self._longest = (
            extreme.reduceat(steps, bounds[bounds < len(steps)])[::2]
            for extreme in (np.minimum, np.maximum)
        )
        is_rising = (self._shortest > self._shortest * 0).all()
        return self.ids.n_unique() == len(self.ids) and bool(is_rising)

    def gaps(self) -> Iterator[tuple[int, Any]]:
        """The place of each series that skips a date, and the date before its longest gap."""
        for place in np.flatnonzero(self._is_long)[_is_gap(self._longest, self._shortest)]:
            own = self.frame["ds"][int(self.starts[place]) : int(self.ends[place])]
            # These are in UTC, where a change of the clock leaves no gap.
            steps = np.diff(own.to_numpy())
            if _is_gap(steps.max(), steps.min()):
                yield int(place), own.item(int(steps.argmax()))

    def column(self, name: str) -> Iterator[Array]:
        series = self.frame[name]
        if series.dtype in (nw.Int32, nw.Int64) and not series.null_count():
            values = series.to_numpy()
        else:
            values = series.cast(nw.Float64).to_numpy()
            # Bookings are mostly whole, and JSON for whole numbers is several times quicker.
            with np.errstate(invalid="ignore"):
                if np.array_equal(whole := values.astype(np.int32), values):
                    values = whole
        return (
            values[start:end]
            for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        )

    def _own_steps(self) -> Array:
        """Each series' smallest step. One with a single row gets the frame's."""
        if not len(self._shortest):
            return np.full(len(self.ids), _DAY if self.ds.dtype.kind == "M" else 1)
        steps = np.full(len(self.ids), self._shortest.min())
        steps[self._is_long] = self._shortest
        return steps

    def continued(self, lengths: Array) -> Array:
        """The next dates of each series, end to end."""
        last, steps, ahead = self.ds[self.ends - 1], self._own_steps(), counted(lengths) + 1
        dates: Array = last.repeat(lengths) + ahead * steps.repeat(lengths)
        if self.ds.dtype.kind != "M" or not (steps >= 28 * _DAY).any():
            return dates
        # The last day of a month is counted as the eve of the next month's first.
        eve = ((last + _DAY).astype("M8[M]") != last.astype("M8[M]")) * _DAY
        last, before = last + eve, self.ds[np.maximum(self.ends - 2, self.starts)] + eve
        month = last.astype("M8[M]")
        is_monthly = (steps >= 28 * _DAY) & (last - month == before - before.astype("M8[M]"))
        months = np.rint(steps / _DAY / 30.4).astype(int)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        monthly = month[rows] + ahead * months[rows] + (last - month - eve)[rows]
        return np.where(is_monthly[rows], monthly, dates)


def _is_gap(step: Any, shortest: Any) -> Any:
    """Months differ in length, but not by half."""
    return step * 2 > shortest * 3


def counted(lengths: Array) -> Array:
    """Counts from 0 within each length."""
    places: Array = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return places
