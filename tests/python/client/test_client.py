import hashlib
import re
import subprocess
import threading
import urllib.request
from datetime import date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import paxcast
import pytest
from installation import ROOT, cases, model
from neuralforecast import NeuralForecast
from neuralforecast.models import Autoformer


def rows(name, values, start=0, **columns):
    days = [datetime(2026, 1, 1) + timedelta(start + day) for day in range(len(values))]
    return {"unique_id": [name] * len(values), "ds": days, "y": values} | columns


def stacked(*parts):
    return {name: [value for part in parts for value in part[name]] for name in parts[0]}


def test_the_guide(server, monkeypatch):
    server.run("generate --flights 2 --classes 3 --days 60 --out airline.csv")
    monkeypatch.chdir(server.home)
    for name, value in server.settings.items():
        monkeypatch.setenv(name, value)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    names = {}
    for example in examples:
        exec(example, names)
    assert len(names["forecasts"]) > 1000


def test_a_fitted_model_goes_in_and_comes_back(client, server, monkeypatch):
    monkeypatch.chdir(server.home)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    df = pd.DataFrame(rows("SU1/Y/M", np.random.default_rng(1).gamma(3, 2, 80)))
    nf = NeuralForecast(
        [Autoformer(h=7, input_size=21, hidden_size=8, max_steps=2, num_lr_decays=1)], freq="D"
    )
    nf.fit(df)

    options = {"datasets": {"test": df}, "cutoff": df.ds.max(), "tags": {"week": "-1=2"}}
    published = client.publish("SU1/Y/M", nf, promote="production", **options)
    assert not client.publish("SU1/Y/M", nf, **options).created
    version = client.version(published.id)
    assert (version.manifest.library_version, version.manifest.code_revision) == ("3.3.0", head)
    assert (version.cutoff, version.tags) == (date(2026, 3, 21), {"week": "-1=2"})
    (dataset,) = [each for each in version.manifest.datasets if each.role == "test"]
    (file,) = client.download(dataset.digest, "test.csv")
    assert dataset.digest == f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    np.testing.assert_allclose(pd.read_csv(file).y, df.y)

    expected, served = nf.predict(), client.predict(df)
    assert list(served.ds) == list(expected.ds)
    for forecast in (served, client.load("SU1/Y/M").predict(df)):
        np.testing.assert_allclose(forecast.Autoformer, expected.Autoformer, rtol=1e-4)


def test_frames_in_any_order_with_models_that_differ(client, frame):
    fleet = {"SU1/Y/M": model("mqloss"), "SU2/*/*": model("odd_lengths")}
    assert client.publish_fleet(fleet, promote="production").release.added == 2
    first, second = cases("mqloss")[0], cases("odd_lengths")[0]
    data = stacked(rows("su 01/Y/M", first["y"]), rows("SU2/C/J", second["y"]), rows("?", [1.0]))
    order = np.random.default_rng(1).permutation(len(data["y"]))
    with pytest.raises(paxcast.PartialFailure, match="flight") as partial:
        client.predict(frame({name: [values[i] for i in order] for name, values in data.items()}))
    result = partial.value.result
    assert isinstance(result, frame) and list(partial.value.failures) == ["?"]
    for name, version, case in [
        ("su 01/Y/M", "SU1/Y/M@1", first),
        ("SU2/C/J", "SU2/*/*@1", second),
    ]:
        own = result["unique_id"].to_numpy() == name
        assert set(result["version"].to_numpy()[own]) == {version}
        for column, expected in case["expected"].items():
            np.testing.assert_allclose(result[column].to_numpy()[own], expected, atol=1e-4)
    with pytest.raises(paxcast.Invalid, match="two rows"):
        client.predict(frame(stacked(rows("SU1/Y/M", [1.0]), rows("SU1/Y/M", [2.0]))))
    assert len(client.predict(frame(rows("SU1/Y/M", [1.0]))[:0])) == 0


def test_exogenous_columns(client, frame):
    client.publish("*/*/*", model("futr_exog"), promote="production")
    case = cases("futr_exog")[0]
    known, columns = len(case["y"]), case["futr_exog"]
    past = frame(rows("a", case["y"], **{name: values[:known] for name, values in columns.items()}))
    ahead = {name: values[known:] for name, values in columns.items()}
    future = frame(rows("a", ahead["weekend"], known, **ahead))
    result = client.predict(past, future, key="SU1/Y/M")
    np.testing.assert_allclose(result["Autoformer"], case["expected"]["Autoformer"], atol=1e-4)
    with pytest.raises(paxcast.PartialFailure, match="weekend"):
        client.predict(past, key="SU1/Y/M")


def test_a_forecast_equals_the_stored_run(client, server, frame):
    server.import_airline()
    client.train(family="pickup", promote="production")
    client.run(days=20)
    now = client.forecast(frame({"unique_id": ["PX100/Y/M"], "ds": [date(2027, 1, 15)]}))
    stored = client.read_run(library=frame.__module__.split(".")[0])
    key = zip(stored["flight"], stored["booking_class"], stored["departure_date"], strict=True)
    own = np.array([(a, b, str(c)[:10]) == ("PX100", "M", "2027-01-15") for a, b, c in key])
    assert isinstance(stored, frame) and str(now["ds"].min()).startswith("2027-01-01")
    for column in ("days_before", "cumulative", "upper"):
        np.testing.assert_array_equal(now[column], stored[column].to_numpy()[own])


def test_a_fleet_with_a_failure_is_not_released(client, server):
    fleet = [
        ("SU1/Y/M", paxcast.Model(model("mqloss"), metrics={"wape": 3})),
        ("SU2/Y/M", server.home),
    ]
    with pytest.raises(paxcast.PartialFailure, match="SU2/Y/M") as partial:
        client.publish_fleet(iter(fleet), promote="production")
    assert [version.id for version in partial.value.result.versions] == ["SU1/Y/M@1"]
    assert [version.metrics for version in client.versions(flight="SU1", latest=True)] == [
        {"wape": 3}
    ]
    assert client.releases() == []
    fleet.append(("SU3/Y/M", server.home))
    with pytest.raises(paxcast.PartialFailure) as partial:
        client.publish_fleet(fleet, promote="production", allow_failures=True)
    assert list(partial.value.failures) == ["SU2/Y/M", "SU3/Y/M"]
    assert partial.value.result.release.added == 1


def test_errors_carry_the_servers_words(client, server):
    with pytest.raises(paxcast.NotFound, match="no route covers SU1/Y/M") as error:
        client.resolve("SU1/Y/M")
    assert error.value.code == "no_route" and error.value.request_id
    with pytest.raises(paxcast.Forbidden, match="role reader"):
        paxcast.Client(server.url, server.issue("job", "reader")).publish(
            "SU1/Y/M", model("mqloss")
        )
    with pytest.raises(paxcast.Invalid, match="starts with -"):
        client.publish("--json/Y/M", model("mqloss"))
    with pytest.raises(paxcast.Unavailable, match="connection"):
        paxcast.Client("http://127.0.0.1:1", "pax_", retries=1).runs()


def test_a_rollback_whose_reply_is_lost_happens_once(client, server):
    for fixture in ("mqloss", "odd_lengths", "scaler_robust"):
        client.publish("SU1/Y/M", model(fixture), promote="production")
    replies = []

    class LosesTheFirstReply(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = urllib.request.Request(server.url + self.path, body, dict(self.headers))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            replies.append(direct.open(request).read())
            if len(replies) > 1:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(replies[-1])

    with HTTPServer(("127.0.0.1", 0), LosesTheFirstReply) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        paxcast.Client(f"http://127.0.0.1:{relay.server_port}", server.token).rollback("production")
        relay.shutdown()
    assert (len(replies), client.resolve("SU1/Y/M").version) == (2, 2)
