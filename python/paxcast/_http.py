"""Calls to the API, which are safe to repeat."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3

from paxcast.errors import Invalid, Problem, Unavailable
from paxcast.types import Page

T = TypeVar("T")


class _Refusal(msgspec.Struct):
    error: Problem


def segment(text: object) -> str:
    """A key or a name as part of a path."""
    return quote(str(text), safe="/*:")


def present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Http:
    def __init__(self, url: str, token: str, retries: int, timeout: float):
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or parts.password:
            raise Invalid("the server's URL must start with http:// or https://, with no password")
        if not (token.isascii() and token.isprintable()):
            raise Invalid("the token contains characters that no token has")
        self._url, self._token = url.rstrip("/"), token
        # Any method may be repeated, because every try carries the same idempotency key.
        retry = urllib3.Retry(
            retries,
            redirect=False,
            allowed_methods=None,
            status_forcelist=(429, 502, 503, 504),
            backoff_factor=0.1,
            backoff_max=5,
            raise_on_status=False,
        )
        options: dict[str, Any] = {
            "retries": retry,
            "timeout": urllib3.Timeout(connect=10, read=timeout),
            "maxsize": 16,
        }
        host, proxy = parts.hostname or "", getproxies().get(parts.scheme)
        if proxy and host not in ("localhost", "127.0.0.1", "::1") and not proxy_bypass(host):
            self._pool: urllib3.PoolManager = urllib3.ProxyManager(proxy, **options)
        else:
            self._pool = urllib3.PoolManager(**options)

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "Idempotency-Key": uuid.uuid4().hex,
        }
        try:
            reply = self._pool.request(method, self._url + path, body=body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            message = f"the connection to {self._url} failed: {cause}"
            raise Unavailable(message, "unavailable") from error
        if reply.status == 200:
            return reply.data
        try:
            problem = msgspec.json.decode(reply.data, type=_Refusal).error
        except msgspec.DecodeError:
            code = "unavailable" if reply.status >= 500 else "bad_request"
            problem = Problem(code, f"{self._url} answered {reply.status}; is it a paxcast server?")
        raise problem.exception()

    def get(self, kind: type[T], path: str, **query: Any) -> T:
        fields = urlencode(present(query), doseq=True)
        return msgspec.json.decode(self.send("GET", f"{path}?{fields}"), type=kind)

    def post(self, kind: type[T], path: str, **body: Any) -> T:
        reply = self.send("POST", path, msgspec.json.encode(present(body)))
        return msgspec.json.decode(reply, type=kind)

    def pages(self, kind: type[Page[T]], path: str, **query: Any) -> Iterator[T]:
        cursor = None
        while True:
            page = self.get(kind, path, limit=10_000, cursor=cursor, **query)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return
