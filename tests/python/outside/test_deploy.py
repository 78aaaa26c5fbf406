"""What can be checked of deploy/ without a cluster or a container engine."""

import re
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml
from installation import ROOT, started

DEPLOY = ROOT / "deploy"


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()))


@pytest.mark.parametrize("name", [path.name for path in DEPLOY.glob("kubernetes/*.yaml")])
def test_manifests_fit_the_schemas(name):
    for document in documents(name):
        kubernetes_validate.validate(document, "1.33", strict=True)
        with pytest.raises(kubernetes_validate.ValidationError):
            kubernetes_validate.validate(document | {"spec": {"misspelt": 1}}, "1.33", strict=True)


def test_the_jobs_commands_make_one_release_and_one_run(server):
    server.import_airline("--flights 2 --classes 2 --days 60 --seats 20")
    (train,), (weekly,) = documents("train.yaml"), documents("run.yaml")
    for name, job, smaller in [
        ("a", train["spec"], "--steps=1 --hidden-size=4 --input-size=14 --h=7"),
        ("b", weekly["spec"]["jobTemplate"]["spec"], "--days=3 --channel=staging"),
    ]:
        line = " ".join(job["template"]["spec"]["containers"][0]["args"]).replace("$(JOB)", name)
        for index in range(job["completions"]):
            server.run(f"{line.replace('$(INDEX)', str(index))} {smaller}")
    assert [(run["status"], run["release"], run["keys"]) for run in server.run("runs")] == [
        ("complete", 1, 4)
    ]


def test_the_server_takes_the_deployments_arguments(tmp_path):
    container = documents("server.yaml")[0]["spec"]["template"]["spec"]["containers"][0]
    with started(*container["args"], f"--data-dir={tmp_path}", "--listen=127.0.0.1:0") as server:
        assert "url" in server


def test_compose_fits_its_schema_and_the_dockerfile():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    subprocess.run([*check, DEPLOY / "compose.yaml"], check=True)
    build = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["paxcast"]["build"]
    dockerfile = (DEPLOY / build["context"] / build["dockerfile"]).read_text()
    stages = set(re.findall(r"^FROM \S+ AS (\S+)", dockerfile, re.M))
    assert {build["target"], "torch", *re.findall(r"--from=(\S+)", dockerfile)} <= stages
    (rust,) = re.findall(r'rust-version = "(.*)"', (ROOT / "Cargo.toml").read_text())
    assert f"FROM rust:{rust}-" in dockerfile
