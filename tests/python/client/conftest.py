import pandas as pd
import paxcast
import polars as pl
import pytest


@pytest.fixture
def client(server):
    return paxcast.Client(server.url, server.token, progress=False)


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    return request.param
