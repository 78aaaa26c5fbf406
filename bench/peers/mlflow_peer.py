"""MLflow's client against its server on Postgres."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psycopg2
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Param

from bench.harness import timed
from bench.peers import dispatch

THREADS = 8
DATASET = "tags.dataset = 'week-3'"


def sql(url: str, statement: str) -> None:
    connection = psycopg2.connect(url)
    connection.autocommit = True
    connection.cursor().execute(statement)


def populate(url: str, models: str, versions: str) -> None:
    """Writes a fleet straight into MLflow's tables, which its API would take an hour to do."""
    fleet = f"(SELECT 'm' || n AS name FROM generate_series(1, {int(models)}) n) fleet"
    sql(
        url,
        f"""
        INSERT INTO registered_models (name, creation_time, last_updated_time)
        SELECT name, 1, 1 FROM {fleet};
        INSERT INTO model_versions (name, version, creation_time, last_updated_time,
                                    current_stage, source, storage_location, status)
        SELECT name, v, 1, 1, 'None', 's3://m/' || name, 's3://m/' || name, 'READY'
        FROM {fleet}, generate_series(1, {int(versions)}) v;
        INSERT INTO registered_model_aliases (name, alias, version)
        SELECT name, 'production', 1 FROM {fleet};
        INSERT INTO model_version_tags (name, version, key, value)
        SELECT name, version, 'dataset', 'week-' || version FROM model_versions;
        ANALYZE""",
    )


def publish(url: str, fleet: str, count: str) -> float:
    """Models published a second, each with its settings, its dataset and an alias."""
    client = MlflowClient(url, url)
    settings = [Param(f"setting_{index}", str(index)) for index in range(20)]

    def one(folder: Path) -> None:
        name, run = "-".join(folder.parts[-3:]), client.create_run("0").info
        client.log_batch(run.run_id, params=settings)
        dataset = Dataset("train", name, "local", str(folder))
        client.log_inputs(run.run_id, [DatasetInput(dataset, [InputTag("context", "train")])])
        client.log_artifact(run.run_id, str(folder / "Autoformer_0.safetensors"))
        client.create_registered_model(name)
        version = client.create_model_version(name, run.artifact_uri, run.run_id)
        client.set_registered_model_alias(name, "production", version.version)

    folders = sorted(Path(fleet).glob("*/*/*"))[: int(count)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(one, folders[:THREADS]))
        return (len(folders) - THREADS) / timed(lambda: list(pool.map(one, folders[THREADS:])))


def promote(url: str, count: str) -> float:
    """Seconds for each alias that is moved."""
    client = MlflowClient(url, url)

    def one(index: int) -> None:
        client.set_registered_model_alias(f"m{index + 1}", "production", "2")

    with ThreadPoolExecutor(THREADS) as pool:
        return timed(lambda: list(pool.map(one, range(int(count))))) / int(count)


def search(url: str, expected: str) -> float:
    """Seconds to find every version of one dataset."""
    find, found = partial(MlflowClient(url, url).search_model_versions, DATASET, 10_000), []

    def pages() -> None:
        found.extend(page := find())
        while page.token:
            found.extend(page := find(page_token=page.token))

    seconds = timed(pages)
    if len(found) != int(expected):
        raise RuntimeError(f"MLflow found {len(found)} versions")
    return seconds


if __name__ == "__main__":
    dispatch(sql, populate, publish, promote, search)
