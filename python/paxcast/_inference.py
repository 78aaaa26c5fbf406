"""From long frames to batches of items, and from their results back to frames."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
import narwhals as nw
import numpy as np

from paxcast import _frames
from paxcast._grouped import Array, Grouped, counted
from paxcast._http import Http, present
from paxcast.errors import Conflict, Invalid, PartialFailure, Problem

# The server's limits, less some room.
_MAX_ITEMS, _MAX_BYTES = {"/v1/predict": 100_000, "/v1/forecast": 13_000}, 120 << 20


class _Result(msgspec.Struct, gc=False):
    error: Problem | None = None
    scope: str = ""
    version: int = 0
    digest: str = ""


class _Prediction(_Result, gc=False):
    outputs: dict[str, tuple[float, ...]] = msgspec.field(default_factory=dict)
    dates: tuple[str, ...] = ()


class _Forecast(_Result, gc=False):
    days_before: tuple[int, ...] = ()
    bookings: tuple[float, ...] = ()
    cumulative: tuple[float, ...] = ()
    lower: tuple[float, ...] | None = None
    upper: tuple[float, ...] | None = None


R = TypeVar("R", bound=_Result)


class _Reply(msgspec.Struct, Generic[R]):
    release: int
    results: list[R]
    state: int = 0
    as_of: date | None = None


def _batches(items: Sequence[bytes], most: int) -> Iterator[list[msgspec.Raw]]:
    if len(items) > most or (len(items) > 1 and sum(map(len, items)) > _MAX_BYTES):
        middle = len(items) // 2
        yield from chain(_batches(items[:middle], most), _batches(items[middle:], most))
    else:
        yield list(map(msgspec.Raw, items))


def _ask(
    http: Http, kind: type[_Reply[R]], path: str, items: list[bytes], **body: Any
) -> _Reply[R]:
    """One release answers all of the items, even if they take several requests."""
    for _ in range(3):
        batches = _batches(items, _MAX_ITEMS[path])
        first, *rest = [http.post(kind, path, items=batch, **body) for batch in batches]
        if all((other.release, other.state) == (first.release, first.state) for other in rest):
            first.results += chain.from_iterable(other.results for other in rest)
            return first
    raise Conflict("the release or the bookings kept changing between requests", "conflict")


def _key(text: object) -> dict[str, Any]:
    """What is not a key is left for the server to refuse, as that one item."""
    flight, _, rest = str(text).partition("/")
    cabin, _, booking_class = rest.rpartition("/")
    return {"flight": flight, "cabin": cabin or None, "class": booking_class}


def _histories(past: Grouped, future: Any) -> Iterator[dict[str, Any]]:
    extras = None if future is None else _future_rows(past, future)
    masks = past.column("available_mask") if "available_mask" in past.frame.columns else None
    for history in past.column("y"):
        fields = next(extras) if extras else {}
        fields["history"] = history.tolist()
        if masks:
            fields["available_mask"] = next(masks).tolist()
        yield fields


def _dates(wanted: Grouped) -> Iterator[dict[str, Any]]:
    """What Prophet models are asked: dates, with any regressors."""
    schema = wanted.frame.drop("unique_id", "ds").schema
    numeric = [name for name, kind in schema.items() if kind.is_numeric() or kind == nw.Boolean]
    columns, dates = {name: wanted.column(name) for name in numeric}, wanted.ds.astype(str)
    for start, end in zip(wanted.starts, wanted.ends, strict=True):
        regressors = {name: next(values).tolist() for name, values in columns.items()}
        yield {"dates": dates[start:end].tolist(), "exogenous": regressors}


def predict(http: Http, frame: Any, future: Any, key: str | None, **options: Any) -> Any:
    past = Grouped(_frames.long(frame, "y", "available_mask"))
    names, shared = past.ids.to_list(), present({"departure": options.pop("departure")})
    inputs = _histories(past, future) if "y" in past.frame.columns else _dates(past)
    encode = msgspec.json.Encoder().encode
    encoded = [
        encode(_key(key or name) | shared | own) for name, own in zip(names, inputs, strict=True)
    ]
    reply = _ask(http, _Reply[_Prediction], "/v1/predict", encoded, **options)

    results = reply.results
    for place, after in past.gaps():
        # Only a Prophet model is given dates. The others take each row for one step.
        if not (results[place].dates or results[place].error):
            advice = "give it a row, with 0 if it had no bookings"
            problem = Problem("invalid_input", f"a date is missing after {after}; {advice}")
            results[place] = _Prediction(problem)
    lengths = np.array([len(next(iter(r.outputs.values()), ())) for r in results], dtype=int)
    rows = np.repeat(np.arange(len(results)), lengths)
    columns = {"ds": past.continued(lengths)}
    if dated := [text.removesuffix("Z") for result in results for text in result.dates]:
        if past.ds.dtype.kind != "M":
            raise Invalid("a Prophet model needs dates in ds")
        own = np.array([bool(result.dates) for result in results])[rows]
        dates = np.array(dated, columns["ds"].dtype)
        if future is not None and (columns["ds"][own] != dates).any():
            raise Invalid("a Prophet model goes on from its own history; pass futr_df as df")
        columns["ds"][own] = dates
    for name in dict.fromkeys(chain.from_iterable(result.outputs for result in results)):
        columns[name] = _joined([result.outputs.get(name) for result in results], lengths)
    return _finish(past.ids, rows, columns, reply, names)


def _future_rows(past: Grouped, future: Any) -> Iterator[dict[str, Any]]:
    """Each series' exogenous columns, over its history and then its horizon."""
    ahead = Grouped(_frames.long(future))
    names = [name for name in ahead.frame.columns if name not in ("unique_id", "ds", "y")]
    _frames.wrap(past.frame, *names)
    places = {series: place for place, series in enumerate(ahead.ids.to_list())}
    before, after = ({name: list(rows.column(name)) for name in names} for rows in (past, ahead))
    if missing := [series for series in past.ids.to_list() if series not in places]:
        raise Invalid(f"futr_df needs rows for {missing[0]}, starting after its last row of df")
    order = np.array([places[series] for series in past.ids.to_list()], dtype=int)
    lengths = (ahead.ends - ahead.starts)[order]
    given = ahead.ds[np.repeat(ahead.starts[order], lengths) + counted(lengths)]
    if len(wrong := np.flatnonzero(given != (due := past.continued(lengths)))):
        found = f"{given[wrong[0]]} where {due[wrong[0]]} is due"
        raise Invalid(f"futr_df needs rows starting after the last of df, and has {found}")
    for own, place in enumerate(order.tolist()):
        yield {"exogenous": {n: before[n][own].tolist() + after[n][place].tolist() for n in names}}


def forecast(http: Http, frame: Any, **options: Any) -> Any:
    wanted = _frames.long(frame)
    names = wanted["unique_id"].to_list()
    departures = [str(value)[:10] for value in wanted["ds"].to_list()]
    pairs = list(zip(names, departures, strict=True))
    items = [msgspec.json.encode(_key(name) | {"departure": day}) for name, day in pairs]
    reply = _ask(http, _Reply[_Forecast], "/v1/forecast", items, **options)

    lengths = np.array([len(result.days_before) for result in reply.results], dtype=int)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    days_before = (np.cumsum(lengths) - 1)[rows] - np.arange(len(rows))
    departure = (np.datetime64(reply.as_of, "D") + lengths)[rows]
    columns = {
        "departure_date": departure,
        "ds": departure - days_before,
        "days_before": days_before,
    }
    for name in ("bookings", "cumulative", "lower", "upper"):
        columns[name] = _joined([getattr(result, name) for result in reply.results], lengths)
    return _finish(wanted["unique_id"], rows, columns, reply, [f"{n} {day}" for n, day in pairs])


def _joined(parts: list[tuple[float, ...] | None], lengths: Array) -> Array:
    filled = (part or (np.nan,) * length for part, length in zip(parts, lengths, strict=True))
    return np.fromiter(chain.from_iterable(filled), np.float32, lengths.sum())


def _finish(
    ids: nw.Series[Any], rows: Array, columns: dict[str, Array], reply: _Reply[R], names: list[Any]
) -> Any:
    """Gives each row its series and its provenance."""
    backend = ids.implementation
    provenance = {
        "version": [f"{result.scope}@{result.version}" for result in reply.results],
        "digest": [result.digest for result in reply.results],
    }
    # Categories cost four bytes a row, where a digest would cost seventy.
    labels = [
        nw.new_series(name, values, nw.String, backend=backend).cast(nw.Categorical)[rows]
        for name, values in provenance.items()
    ]
    first, *last = (nw.maybe_reset_index(series) for series in [ids[rows], *labels])
    figures = nw.from_dict(columns, backend=backend)
    frame = figures.with_columns(first, *last, release=nw.lit(reply.release))
    result = frame.select("unique_id", *columns, *provenance, "release").to_native()
    outcomes = zip(names, reply.results, strict=True)
    if failures := {str(name): outcome.error for name, outcome in outcomes if outcome.error}:
        raise PartialFailure(failures, result)
    return result
