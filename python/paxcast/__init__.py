"""The client of paxcast, a model registry and forecast server for airline bookings."""

from paxcast.client import Client
from paxcast.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    PartialFailure,
    PaxcastError,
    Unavailable,
)
from paxcast.prophet import series
from paxcast.publishing import Model

__all__ = [
    "Client",
    "Conflict",
    "Forbidden",
    "Invalid",
    "Model",
    "NotFound",
    "PartialFailure",
    "PaxcastError",
    "Unavailable",
    "series",
]
