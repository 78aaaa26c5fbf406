"""What the peers are asked to do. Each module runs in its peer's own environment."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any


def dispatch(*commands: Callable[..., Any]) -> None:
    """Runs the command that the arguments name, and prints its result as the only JSON."""
    with redirect_stdout(sys.stderr):
        result = {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(result))
