"""What pandas and Polars frames have in common here."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import narwhals as nw

from paxcast.errors import Invalid

Library = Literal["pandas", "polars"]


def wrap(frame: Any, *needed: str) -> nw.DataFrame[Any]:
    wrapped: nw.DataFrame[Any] = nw.from_native(frame, eager_only=True)
    if missing := [name for name in needed if name not in wrapped.columns]:
        columns = ", ".join(map(str, wrapped.columns))
        raise Invalid(f"the frame has no column {missing[0]}; its columns are {columns}")
    return wrapped


def long(frame: Any, *optional: str) -> nw.DataFrame[Any]:
    """A frame with `unique_id`, `ds` and perhaps the `optional` columns, in any letter case."""
    wrapped = wrap(frame)
    wanted = {"unique_id", "ds", *optional} - set(wrapped.columns)
    spellings = {str(name).lower(): name for name in wrapped.columns}
    names = {spellings[name]: name for name in wanted & spellings.keys()}
    return wrap(wrapped.rename(names), "unique_id", "ds")


def library_of(frame: nw.DataFrame[Any]) -> Library:
    return "polars" if frame.implementation.is_polars() else "pandas"


def installed_library() -> Library:
    return "pandas" if find_spec("pandas") else "polars"


def suffix_for(library: Library) -> str:
    """pandas reads and writes Parquet only with pyarrow, which is a large install."""
    return ".parquet" if library == "polars" or find_spec("pyarrow") else ".csv"


def write(frame: nw.DataFrame[Any], path: Path) -> Path:
    """Times are written as the clock showed them, since in UTC they may fall on another day."""
    zoned = [
        n for n, kind in frame.schema.items() if isinstance(kind, nw.Datetime) and kind.time_zone
    ]
    frame = (
        frame.with_columns(nw.col(name).dt.replace_time_zone(None) for name in zoned)
        if zoned
        else frame
    )
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return path


def read(path: Path, library: Library, text: list[str], dates: list[str]) -> nw.DataFrame[Any]:
    if path.suffix == ".parquet":
        frame = nw.read_parquet(path, backend=library)
    else:
        types = dict.fromkeys(text, str)
        frame = nw.read_csv(
            path,
            backend=library,
            parse_dates=dates,
            dtype=types,
            keep_default_na=False,
            na_values=[""],
        )
    # pandas has no type of its own for dates.
    return frame.with_columns(nw.col(dates).cast(nw.Datetime)) if library == "pandas" else frame


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="paxcast-") as folder:
        yield Path(folder)
