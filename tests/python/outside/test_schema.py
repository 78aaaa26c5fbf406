"""Requests generated from the OpenAPI description, valid and not."""

import os
import subprocess
import sys

from installation import ROOT

EXAMPLES = "100" if os.environ.get("FULL_FAULTS") else "5"
CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def test_no_request_gets_a_server_error_or_a_reply_outside_the_schema(server):
    server.import_airline("--flights 2 --classes 2 --days 40 --seats 20")
    server.run("train --family pickup --promote production")
    server.run("run --days 7")
    (description,) = (ROOT / "openapi").glob("*.json")
    command = [f"{sys.prefix}/bin/schemathesis", "run", description, f"--url={server.url}"]
    command += [f"--header=Authorization: Bearer {server.token}", f"--checks={CHECKS}"]
    command += [f"--max-examples={EXAMPLES}", "--phases=examples,fuzzing", "--seed=1"]
    # It would revoke its own token.
    command += ["--exclude-path=/v1/tokens/{id}", "--suppress-health-check=all"]
    done = subprocess.run(command, cwd=server.home, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
