"""Additive pickup as a careful script would do it, with one process for each core.

It reads paxcast's own tables and writes the same layout: for each flight a model and its training
snapshot, hashed and durable, and then each departure's packed figures.
"""

import hashlib
import io
import multiprocessing
import os
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psycopg

from bench.harness import timed
from bench.peers import dispatch

EPOCH, TODAY = date(1970, 1, 1), date(2026, 12, 31)
NOW = (TODAY - EPOCH).days
WINDOW, ERROR_DAYS, DAYS = 56, 91, 90
HORIZONS = np.array([1, 3, 7, 14, 28, 56])
SPAN = WINDOW + ERROR_DAYS + 56
EVENT = np.dtype([("day", "u1"), ("key", ">u2"), ("lead", ">u2"), ("seats", ">i2")])
TABLES = """
    CREATE SCHEMA IF NOT EXISTS script;
    CREATE TABLE IF NOT EXISTS script.models (flight text PRIMARY KEY, model text, snapshot text);
    CREATE TABLE IF NOT EXISTS script.forecasts (LIKE paxcast.forecasts INCLUDING ALL);
    CREATE TABLE IF NOT EXISTS script.days (LIKE paxcast.forecast_days INCLUDING ALL)"""


@cache
def connect(url: str) -> Any:
    return psycopg.connect(url, autocommit=True)


def events(url: str, flight: str, first: int, last: int) -> tuple[list[str], Any]:
    """The flight's keys, and its events that depart `first` to `last` days from today."""
    sql = """SELECT month, keys, events FROM paxcast.booking_chunks
             WHERE flight = %s AND month BETWEEN %s AND %s"""
    months = [(TODAY + timedelta(days)).replace(day=1) for days in (first, last)]
    chunks = connect(url).execute(sql, [flight, *months], binary=True).fetchall()
    keys = sorted({key for _, own, _ in chunks for key in own})
    parts = [np.zeros((4, 0), np.int32)]
    for month, own, packed in chunks:
        rows = np.frombuffer(packed, EVENT)
        key = np.searchsorted(keys, own)[rows["key"]]
        day = rows["day"].astype(np.int32) + (month - TODAY).days
        parts.append(np.array([key, day, rows["lead"], rows["seats"]], np.int32))
    found = np.hstack(parts)
    return keys, found[:, (found[1] >= first) & (found[1] <= last)]


def sums(shape: tuple[int, ...], places: tuple[Any, ...], seats: Any) -> Any:
    flat = np.bincount(np.ravel_multi_index(places, shape), seats, int(np.prod(shape)))
    return flat.reshape(shape).astype(np.float32)


def store(folder: Path, content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    with (folder / digest).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return digest


def errors(keys: int, key: Any, day: Any, lead: Any, seats: Any, flown: Any) -> Any:
    """The 10% and 90% quantiles of the errors that the last 91 days' forecasts would have had."""
    band = np.searchsorted(HORIZONS, lead, side="right")
    pickup = sums((keys, SPAN, 7), (key, day + SPAN - 1, band), seats).cumsum(2)[..., :6]
    weekly = pickup.reshape(keys, -1, 7, 6).cumsum(1).reshape(keys, SPAN, 6)
    counts = flown.reshape(-1, 7).cumsum(0).ravel()
    days = np.flatnonzero(flown[-ERROR_DAYS:]) + SPAN - ERROR_DAYS
    if not len(days):
        return np.zeros((2, keys, 6), np.float32)
    newest, each = days[:, None] - -(-HORIZONS // 7) * 7, np.arange(6)
    known = weekly[:, newest, each] - weekly[:, newest - WINDOW, each]
    expected = known / np.maximum(counts[newest] - counts[newest - WINDOW], 1)
    return np.quantile(pickup[:, days] - expected, [0.1, 0.9], axis=1, method="nearest")


def fit_flight(url: str, folder: Path, flight: str) -> None:
    keys, (key, day, lead, seats) = events(url, flight, 1 - SPAN, 0)
    flown = np.bincount(day + SPAN - 1, minlength=SPAN) > 0
    recent = (day > -WINDOW) & (lead < DAYS)
    net = sums((len(keys), 7, DAYS), (key[recent], day[recent] % 7, lead[recent]), seats[recent])
    departures = np.roll(flown[-WINDOW:].reshape(-1, 7).sum(0), 1)
    model = io.BytesIO()
    mean = net / np.maximum(departures, 1)[:, None].astype(np.float32)
    np.savez(model, keys=keys, mean=mean, errors=errors(len(keys), key, day, lead, seats, flown))

    cabins, classes = (pl.Series([name.split("/")[part] for name in keys]) for part in (0, 1))
    table = pl.DataFrame({"key": key, "day": day + NOW, "booked": day + NOW - lead, "seats": seats})
    table = table.sort(pl.all())
    snapshot = io.BytesIO()
    table.select(
        flight=pl.lit(flight),
        departure_date=pl.col("day").cast(pl.Date),
        cabin=cabins.gather(table["key"]),
        booking_class=classes.gather(table["key"]),
        booked_on=pl.col("booked").cast(pl.Date),
        seats="seats",
    ).write_parquet(snapshot, compression="snappy")
    digests = [store(folder, content.getvalue()) for content in (model, snapshot)]
    connect(url).execute("INSERT INTO script.models VALUES (%s, %s, %s)", [flight, *digests])


def run_flight(url: str, folder: Path, flight: str) -> None:
    db = connect(url)
    [digest] = db.execute("SELECT model FROM script.models WHERE flight = %s", [flight]).fetchone()
    model, (own, (key, day, _, seats)) = np.load(folder / digest), events(url, flight, 1, DAYS)
    keys, mean, spread = model["keys"].tolist(), model["mean"], model["errors"].astype(np.float32)
    places = np.searchsorted(keys, own).clip(max=len(keys) - 1)[key]
    on_hand = sums((len(keys), DAYS + 1), (places, day), seats)
    rows, figures = [], []
    for left in np.unique(day).tolist():
        path = np.maximum(on_hand[:, left, None] + mean[:, left % 7, left - 1 :: -1].cumsum(1), 0)
        widths = np.sqrt(np.arange(1, left + 1, dtype=np.float32) / left)
        lower, upper = (
            path + spread[:, :, np.searchsorted(HORIZONS, left, "right") - 1, None] * widths
        )
        days = np.stack([path, np.maximum(lower, 0), upper], 1)
        packed = days.astype(">f4").tobytes()
        finals = np.column_stack([on_hand[:, left], days[..., -1]]).astype(">f4").tobytes()
        place = (1, flight, TODAY + timedelta(left))
        made_by = ([f"{flight}/*/*@1"], [bytes.fromhex(digest)], [1] * len(keys))
        rows.append((*place, keys, *made_by, finals, hashlib.sha256(packed).digest()))
        figures.append((*place, packed))
    types = ["int8", "text", "date", "text[]", "text[]", "bytea[]", "int2[]", "bytea", "bytea"]
    tables: list[Any] = [("forecasts", types, rows), ("days", [*types[:3], "bytea"], figures)]
    with db.transaction():
        for name, columns, values in tables:
            with db.cursor().copy(f"COPY script.{name} FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(columns)
                for value in values:
                    copy.write_row(value)


def for_each_flight(work: Callable[[str, Path, str], None], url: str, folder: str) -> float:
    """Seconds, without the start of Python and its imports."""
    connect(url).execute(TABLES)
    listed = connect(url).execute("SELECT DISTINCT unnest(flights) FROM paxcast.imports")
    flights, each = [flight for [flight] in listed], partial(work, url, Path(folder))
    os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(os.path.exists, flights, 1)
        os.sync()
        return timed(lambda: pool.map(each, flights, 8))


def fit(url: str, folder: str) -> float:
    return for_each_flight(fit_flight, url, folder)


def run(url: str, folder: str) -> float:
    return for_each_flight(run_flight, url, folder)


def compare(url: str) -> list[str]:
    """Checks that both made the same forecasts, and returns some as `FLIGHT/DEPARTURE`."""
    sql = """SELECT flight || '/' || departure, a.finals, b.finals
             FROM paxcast.forecasts a JOIN script.forecasts b USING (flight, departure, keys)
             ORDER BY md5(flight || departure) LIMIT 5000"""
    rows = connect(url).execute(sql).fetchall()
    totals = [[np.frombuffer(finals, ">f4")[1::4] for finals in row[1:]] for row in rows]
    # paxcast also forecasts weekdays and seasons that a flight has not flown lately.
    same = sum(np.allclose(ours, theirs, atol=1e-3) for ours, theirs in totals)
    if same < 0.8 * len(rows) or not rows:
        raise RuntimeError(f"only {same} of {len(rows)} departures have the same forecast")
    return [row[0] for row in rows]


if __name__ == "__main__":
    dispatch(fit, run, compare)
