"""What the server replies. `/docs` on any server describes each field."""

from datetime import date, datetime
from typing import Any, Generic, TypeVar

import msgspec

from paxcast.errors import Problem

T = TypeVar("T")


class Page(msgspec.Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None


class _Versioned(msgspec.Struct):
    scope: str
    version: int
    digest: str

    @property
    def id(self) -> str:
        """Such as `SU100/Y/M@3`."""
        return f"{self.scope}@{self.version}"


class ReleaseResult(msgspec.Struct):
    """On a protected channel nothing is `created`, and `proposal` waits for approval."""

    channel: str
    release: int
    created: bool
    added: int
    changed: int
    removed: int
    proposal: int | None
    changes: list[dict[str, Any]] | None = None


class Published(_Versioned):
    created: bool
    release: ReleaseResult | None = None


class Fleet(msgspec.Struct):
    versions: list[Published]
    release: ReleaseResult | None = None


class Resolution(_Versioned):
    channel: str
    release: int
    family: str
    input_kind: str | None
    passed_over: list[str]


class Dataset(msgspec.Struct):
    role: str
    name: str
    digest: str
    size: int


class Manifest(msgspec.Struct):
    hyperparameters: dict[str, Any]
    weights: str | None
    datasets: list[Dataset]
    code_revision: str | None
    library_version: str | None


class VersionSummary(_Versioned):
    family: str
    input_kind: str | None
    cutoff: date | None
    published_by: str
    published_at: datetime
    tags: dict[str, str]
    metrics: dict[str, float]
    note: str | None


class Version(VersionSummary):
    manifest: Manifest
    quarantined: bool


class Release(msgspec.Struct):
    channel: str
    release: int
    restores: int | None
    reason: str | None
    released_by: str
    released_at: datetime
    approved_by: str | None


class Run(msgspec.Struct):
    run: int
    status: str
    channel: str
    release: int
    state: int
    as_of: date
    days: int
    flights: int
    flights_done: int
    keys: int
    keys_failed: int
    digest: str | None


class RunFailure(Problem, frozen=True):
    key: str = ""


class Import(msgspec.Struct):
    number: int = msgspec.field(name="import")
    name: str
    dataset: str
    rows: int
    imported_by: str
    imported_at: datetime
    withdrawn: int | None
    source: dict[str, Any] | None = None


class Period(msgspec.Struct):
    release: Release
    until: datetime | None
    version: VersionSummary | None


class History(msgspec.Struct):
    periods: list[Period]


class Trace(msgspec.Struct):
    on_hand: float
    forecast: float
    run: Run
    release: Release
    version: Version
    training_imports: list[Import]
    run_imports: list[Import]


class Impact(msgspec.Struct):
    imports: list[Import]
    snapshots: list[str]
    versions: list[str]
    releases: list[str]
    runs: list[int]
    in_service: list[dict[str, str]]
