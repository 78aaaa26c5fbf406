"""The client."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal

import msgspec
from narwhals.typing import IntoDataFrameT
from tqdm.auto import tqdm

from paxcast import _frames, _inference, publishing, types
from paxcast._http import Http, present, segment
from paxcast._program import Program, problems
from paxcast.errors import Invalid, PartialFailure, PaxcastError, Problem
from paxcast.publishing import Model, day

InputKind = Literal["curve", "profile", "daily"]
Day = date | str
PathLike = str | os.PathLike[str]

# Fitted objects wait on disk for their upload, this many at a time.
_OBJECTS_AT_ONCE = 500


class Client:
    """Calls the server at `url` or `PAXCAST_URL`, with `token` or `PAXCAST_TOKEN`.

    Any call is retried while the server is out of reach, and a write still happens only once.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        progress: bool = True,
        retries: int = 8,
        timeout: float = 900,
    ):
        url, token = url or os.environ.get("PAXCAST_URL"), token or os.environ.get("PAXCAST_TOKEN")
        if not url or not token:
            raise Invalid(
                "pass a URL and a token, or set PAXCAST_URL and PAXCAST_TOKEN; "
                "`paxcast serve` starts a server and `paxcast token create` issues a token"
            )
        self._http = Http(url, token.strip(), retries, timeout)
        self._program = Program({"PAXCAST_URL": url, "PAXCAST_TOKEN": token}, progress)

    def publish(
        self,
        scope: str,
        model: Any,
        *,
        datasets: Mapping[str, Any] | None = None,
        input: InputKind | None = None,
        cutoff: Day | None = None,
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        promote: str | None = None,
        **options: Any,
    ) -> types.Published:
        """Publishes a fitted `NeuralForecast` or `Prophet`, or the path of what one saved.

        `datasets` maps `train`, `validation` and `test` to frames or files. `options` are the other
        flags of `paxcast publish`, such as `note`, or `model_name` for its `--model`.
        """
        options = publishing.provenance(model) | options
        options["model"] = options.pop("model_name", None)
        options |= {"tags": tags, "metrics": metrics}
        with _frames.scratch() as folder:
            result = self._program.run(
                "publish",
                scope,
                publishing.save_model(model, folder / "model"),
                dataset=publishing.save_datasets(datasets or {}, folder),
                input=input,
                cutoff=day(cutoff),
                promote=promote,
                **options,
            )
        return msgspec.convert(result, types.Published)

    def publish_fleet(
        self,
        models: PathLike | Mapping[str, Any] | Iterable[tuple[str, Any]],
        *,
        datasets: Mapping[str, Any] | None = None,
        input: InputKind | None = None,
        cutoff: Day | None = None,
        tags: Mapping[str, str] | None = None,
        promote: str | None = None,
        reason: str | None = None,
        allow_failures: bool = False,
        **options: Any,
    ) -> types.Fleet:
        """Publishes a folder of folders, or scopes with their models, and makes one release.

        A model is what `publish` takes, or a `Model`. If any fails, `PartialFailure` is raised, and
        the others are released only with `allow_failures`. `options` are the flags of
        `paxcast import`, such as `pattern`.
        """
        with _frames.scratch() as folder:
            shared = publishing.save_datasets(datasets or {}, folder)
            options |= {"dataset": shared, "input": input, "cutoff": day(cutoff), "tags": tags}
            if isinstance(models, str | os.PathLike):
                report = self._program.run("import", models, **options)
                versions, failures = report["versions"], problems(report["failed"], "folder")
            else:
                pairs = models.items() if isinstance(models, Mapping) else models
                versions, failures = self._publish_each(pairs, options)
        published = [] if options.get("dry_run") else versions
        fleet = types.Fleet(msgspec.convert(published, list[types.Published]))
        if promote and fleet.versions and (allow_failures or not failures):
            fleet.release = self.promote(promote, fleet.versions, reason=reason)
        if failures:
            raise PartialFailure(failures, fleet)
        return fleet

    def _publish_each(
        self, pairs: Iterable[tuple[str, Any]], options: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Problem]]:
        versions: list[Any] = []
        failures: dict[str, Problem] = {}
        counted = tqdm(pairs, "Saving", leave=False, delay=1, disable=not self._program.progress)
        models = ((scope, m if isinstance(m, Model) else Model(m)) for scope, m in counted)
        for package, alike in groupby(models, lambda pair: publishing.library(pair[1].model)):
            while True:
                with _frames.scratch() as folder:
                    entries: list[dict[str, Any]] = []
                    known: dict[str, str | None] = {}
                    for scope, model in islice(alike, _OBJECTS_AT_ONCE if package else None):
                        known = known or publishing.provenance(model.model)
                        entries.append(
                            publishing.list_entry(scope, model, folder / str(len(entries)))
                        )
                    if not entries:
                        break
                    (folder / "list").write_text("\n".join(map(json.dumps, entries)))
                    report = self._program.run(
                        "import", folder, list=folder / "list", **known | options
                    )
                versions += report["versions"]
                failures |= problems(report["failed"], "scope")
        return versions, failures

    def promote(
        self,
        channel: str,
        versions: Iterable[str | types.Published | types.VersionSummary] = (),
        *,
        latest: bool = False,
        tags: Mapping[str, str] | None = None,
        remove: Sequence[str] = (),
        mirror: str | None = None,
        departures: str | None = None,
        reason: str | None = None,
        expect_release: int | None = None,
        dry_run: bool = False,
    ) -> types.ReleaseResult:
        """Sets and removes routes in one release. `mirror` starts from another channel's."""
        named = [versions] if isinstance(versions, str) else versions
        body = {
            "versions": [version if isinstance(version, str) else version.id for version in named],
            "latest": latest,
            "tags": _pairs(tags),
            "remove": remove,
            "from": mirror,
            "departures": departures,
            "options": {"reason": reason, "expect_release": expect_release, "dry_run": dry_run},
        }
        path = f"/v1/channels/{segment(channel)}/releases"
        return _announced(self._http.post(types.ReleaseResult, path, **body))

    def rollback(
        self, channel: str, *, to: int | None = None, reason: str | None = None
    ) -> types.ReleaseResult:
        """Restores the routes of release `to`, by default one step back, in a new release."""
        path = f"/v1/channels/{segment(channel)}/rollback"
        options = {"reason": reason}
        return _announced(self._http.post(types.ReleaseResult, path, to=to, options=options))

    def resolve(
        self,
        key: str,
        *,
        channel: str | None = None,
        departure: Day | None = None,
        at: datetime | str | None = None,
    ) -> types.Resolution:
        """The version that serves a key, now or `at` a past moment, which without a zone is UTC."""
        path = f"/v1/resolve/{segment(key)}"
        return self._http.get(
            types.Resolution, path, channel=channel, departure=day(departure), at=at
        )

    def version(self, version: str) -> types.Version:
        return self._http.get(types.Version, f"/v1/versions/{segment(version.replace('@', '/'))}")

    def versions(
        self,
        scope: str | None = None,
        *,
        tags: Mapping[str, str] | None = None,
        **where: str | bool,
    ) -> list[types.VersionSummary]:
        """`where` takes `flight`, `cabin`, `booking_class`, `family`, `dataset` and `latest`."""
        query = {
            name.removeprefix("booking_"): str(value).lower() if isinstance(value, bool) else value
            for name, value in where.items()
        }
        if unknown := query.keys() - {"flight", "cabin", "class", "family", "dataset", "latest"}:
            raise TypeError(f"versions() cannot filter by {unknown.pop()}")
        kind = types.Page[types.VersionSummary]
        return list(self._http.pages(kind, "/v1/versions", scope=scope, tag=_pairs(tags), **query))

    def releases(self, channel: str = "production") -> list[types.Release]:
        """Newest first."""
        path = f"/v1/channels/{segment(channel)}/releases"
        return list(self._http.pages(types.Page[types.Release], path))

    def download(self, version_or_digest: str, out: PathLike) -> list[Path]:
        """Writes a version's files to a new folder, or a dataset to a new file, and checks them."""
        return list(map(Path, self._program.run("download", version_or_digest, out=out)["files"]))

    def load(self, version_or_key: str, *, channel: str | None = None) -> Any:
        """An Autoformer as a `NeuralForecast`: `SU100/Y/M@3`, or the one that serves a key."""
        from neuralforecast import NeuralForecast

        is_version = "@" in version_or_key
        version = version_or_key if is_version else self.resolve(version_or_key, channel=channel).id
        with _frames.scratch() as folder:
            self._program.run("export", version, out=folder / "model")
            return NeuralForecast.load(str(folder / "model"))

    def predict(
        self,
        df: IntoDataFrameT,
        futr_df: IntoDataFrameT | None = None,
        *,
        key: str | None = None,
        channel: str | None = None,
        departure: Day | None = None,
    ) -> IntoDataFrameT:
        """Runs models on the series in `unique_id, ds, y`, and returns the same kind of frame.

        Each `unique_id` is a key such as `SU100/Y/M`, unless `key` names one for all. `futr_df`
        has the exogenous columns over the horizon. For Prophet models, `df` has no `y`, and holds
        the dates to forecast with any regressors. Raises `PartialFailure` if any series fails.
        """
        options = {"channel": channel, "departure": day(departure)}
        result: IntoDataFrameT = _inference.predict(self._http, df, futr_df, key, **options)
        return result

    def forecast(
        self, df: IntoDataFrameT, *, channel: str | None = None, as_of: Day | None = None
    ) -> IntoDataFrameT:
        """Forecasts from the stored bookings, for keys in `unique_id` and departures in `ds`."""
        result: IntoDataFrameT = _inference.forecast(
            self._http, df, channel=channel, as_of=day(as_of)
        )
        return result

    def import_bookings(self, data: Any, **options: Any) -> types.Import | None:
        """Imports a frame, a file or a database's rows; `None` if a cursor finds no new ones.

        `options` are the flags of `paxcast bookings import`.
        """
        with _frames.scratch() as folder:
            if not isinstance(data, str | os.PathLike):
                frame = _frames.wrap(data)
                name = "bookings" + _frames.suffix_for(_frames.library_of(frame))
                data = _frames.write(frame, folder / name)
            result = self._program.run("bookings import", data, **options)
        [outcome] = result["imports"]
        return msgspec.convert(outcome, types.Import) if "import" in outcome else None

    def train(self, **options: Any) -> types.Fleet:
        """Fits models to the stored bookings. `options` are the flags of `paxcast train`."""
        return finished_training([self._program.run("train", **options)])

    def run(self, **options: Any) -> types.Run:
        """Forecasts every open departure. `options` are the flags of `paxcast run`."""
        return self.finished_run(self._program.run("run", **options)["run"])

    def finished_run(self, number: int) -> types.Run:
        """A complete run. Raises `PartialFailure` if any key failed in it."""
        run = self._http.get(types.Run, f"/v1/runs/{int(number)}")
        path = f"/v1/runs/{run.run}/failures"
        if failures := list(self._http.pages(types.Page[types.RunFailure], path)):
            raise PartialFailure({failure.key: failure for failure in failures}, run)
        if run.status != "complete":
            raise PaxcastError(f"run {run.run} is {run.status}", "conflict")
        return run

    def runs(self) -> list[types.Run]:
        """Newest first."""
        return list(self._http.pages(types.Page[types.Run], "/v1/runs"))

    def read_run(
        self,
        run: int | None = None,
        *,
        channel: str = "production",
        library: _frames.Library | None = None,
    ) -> Any:
        """A run's daily figures as a frame; by default, those of the channel's latest."""
        if run is None:
            complete = (
                r.run for r in self.runs() if (r.status, r.channel) == ("complete", channel)
            )
            if (run := next(complete, None)) is None:
                raise Problem("not_found", f"{channel} has no complete run").exception()
        library = library or _frames.installed_library()
        with _frames.scratch() as folder:
            file = folder / f"run{_frames.suffix_for(library)}"
            self._program.run("runs export", run, out=file)
            text = ["flight", "cabin", "booking_class"]
            return _frames.read(file, library, text, ["departure_date"]).to_native()

    def history(
        self,
        key: str,
        *,
        channel: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> list[types.Period]:
        """What served a key, oldest first."""
        path = f"/v1/lineage/history/{segment(key)}"
        return self._http.get(
            types.History, path, channel=channel, since=since, until=until
        ).periods

    def trace(
        self, key: str, departure: Day, *, run: int | None = None, channel: str | None = None
    ) -> types.Trace:
        """Where a stored forecast came from."""
        path = f"/v1/lineage/trace/{segment(key)}/{segment(day(departure))}"
        return self._http.get(types.Trace, path, run=run, channel=channel)

    def impact(self, file_or_digest: PathLike) -> types.Impact:
        """All that a file touched."""
        return msgspec.convert(self._program.run("impact", file_or_digest), types.Impact)


def finished_training(reports: Sequence[Mapping[str, Any]]) -> types.Fleet:
    """Joins the reports of a training's shards."""
    joined = {
        "versions": [version for report in reports for version in report["versions"]],
        "release": next((report["release"] for report in reports if report["release"]), None),
    }
    fleet = msgspec.convert(present(joined), types.Fleet)
    if failures := problems((each for report in reports for each in report["failed"]), "scope"):
        raise PartialFailure(failures, fleet)
    return fleet


def _announced(result: types.ReleaseResult) -> types.ReleaseResult:
    if result.proposal and not result.created:
        waits = f"proposal {result.proposal} waits for approval"
        warnings.warn(f"{result.channel} is protected and has not changed; {waits}", stacklevel=3)
    return result


def _pairs(tags: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (tags or {}).items()]
