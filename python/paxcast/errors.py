"""Exceptions, which carry the server's own message."""

from typing import Any

import msgspec


class Problem(msgspec.Struct, frozen=True):
    code: str
    message: str
    request_id: str | None = None

    def exception(self) -> "PaxcastError":
        return _BY_CODE.get(self.code, Invalid)(self.message, self.code, self.request_id)


class PaxcastError(Exception):
    """`code` is stable, and `request_id` finds the request in the server's log."""

    def __init__(self, message: str, code: str = "invalid", request_id: str | None = None):
        super().__init__(message)
        self.code, self.request_id = code, request_id


class Invalid(PaxcastError):
    """The request, or the model, cannot be used as it is."""


class NotFound(PaxcastError):
    """There is no such thing, or no route covers the key."""


class Forbidden(PaxcastError):
    """The token is unknown, has lapsed, or has another role."""


class Conflict(PaxcastError):
    """The registry's state does not allow this."""


class Unavailable(PaxcastError):
    """The server stayed out of reach or overloaded through every retry."""


class PartialFailure(PaxcastError):
    """Some items failed. `failures` has each one's reason, and `result` has the rest."""

    def __init__(self, failures: dict[str, Problem], result: Any):
        lines = [f"{name}: {problem.message}" for name, problem in list(failures.items())[:5]]
        super().__init__(f"{len(failures):,} failed:\n  " + "\n  ".join(lines), "partial_failure")
        self.failures, self.result = failures, result

    def __reduce__(self) -> tuple[Any, ...]:
        return PartialFailure, (self.failures, self.result)


_BY_CODE: dict[str, type[PaxcastError]] = {
    code: kind
    for kind, codes in {
        NotFound: "not_found no_route",
        Forbidden: "unauthenticated forbidden",
        Conflict: "conflict stale_release quarantined freed overlap idempotency_key_reused",
        Unavailable: "unavailable overloaded",
        PaxcastError: "damaged internal",
    }.items()
    for code in codes.split()
}
