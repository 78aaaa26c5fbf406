import os

import pytest
from installation import PROGRAM, serving

os.environ["PAXCAST_BIN"] = PROGRAM


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as installation:
        yield installation
