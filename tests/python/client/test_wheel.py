import os
import subprocess
import sys
from pathlib import Path

from installation import ENVIRONMENT, ROOT, model

SCRIPT = """
import importlib.util, sys, paxcast
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("pandas")
print(paxcast.Client().publish("SU1/Y/M", sys.argv[1]).id)
"""


def test_the_wheel_works_by_itself(server, tmp_path):
    def run(*words, **options):
        return subprocess.run(
            words, check=True, stdout=subprocess.PIPE, text=True, **options
        ).stdout

    maturin, python = Path(sys.executable).with_name("maturin"), tmp_path / "env/bin/python"
    run(maturin, "build", "--quiet", "--profile=dev", f"--out={tmp_path}", cwd=ROOT / "python")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))

    bare = ENVIRONMENT | server.settings | {"PATH": os.defpath, "LD_LIBRARY_PATH": ""}
    assert run(python, "-I", "-c", SCRIPT, model("mqloss"), env=bare) == "SU1/Y/M@1\n"
    assert "SU1/Y/M@1" in run(python.with_name("paxcast"), "versions", env=bare)
