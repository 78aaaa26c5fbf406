"""Beside the real Prophet."""

import numpy as np
import pandas as pd
import paxcast
import pytest
from prophet import Prophet
from prophet.serialize import model_to_json

HORIZON = 60
HOLIDAYS = pd.DataFrame(
    {
        "holiday": ["sale"] * 4 + ["sale day"] * 4,
        "ds": pd.to_datetime(
            [f"{year}-{day}" for day in ("03-10", "02-20") for year in range(2024, 2028)]
        ),
        "lower_window": [-2] * 4 + [0] * 4,
        "upper_window": [11] * 4 + [0] * 4,
    }
)


def table(freq="D", rows=1100):
    """A history with gaps, and then the regressors' future."""
    rng, step = np.random.default_rng(1), np.arange(rows + HORIZON)
    ds, price = (
        pd.date_range("2024-01-01", periods=len(step), freq=freq),
        rng.normal(20, 3, len(step)),
    )
    trend = 50 + 0.05 * step - 0.12 * np.maximum(step - rows // 2, 0)
    y = trend * (1 + 0.2 * np.sin(ds.dayofyear / 58) + 0.1 * (ds.dayofweek > 4)) - price / 2
    y += 15 * ds.isin(HOLIDAYS.ds) + rng.normal(0, 2, len(step))
    df = pd.DataFrame({"ds": ds, "y": np.where(step < rows, y, np.nan), "price": price})
    return df.assign(summer=ds.month.isin([6, 7])).drop(index=range(20, 30))


def fitted(df, regressors=(), seasonality=None, **settings):
    model = Prophet(**settings)
    for name in regressors:
        model.add_regressor(name)
    if seasonality:
        model.add_seasonality(**seasonality)
    np.random.seed(1)
    return model.fit(df.dropna()), model.predict(df.tail(HORIZON))


def width(forecast):
    return np.asarray(forecast["yhat_upper"] - forecast["yhat_lower"])[-20:].mean()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"growth": "flat", "weekly_seasonality": False},
        {"seasonality_mode": "multiplicative"},
        {"holidays": HOLIDAYS, "scaling": "minmax", "interval_width": 0.95},
        {"n_changepoints": 8, "changepoint_prior_scale": 0.5, "yearly_seasonality": 4},
    ],
)
def test_a_fit_agrees_with_prophets(settings):
    df = table()
    _, theirs = fitted(df, ["price"], **settings)
    ours = paxcast.series(df, HORIZON, regressor="price", components=True, **settings)
    assert list(ours.ds) == list(theirs.ds)
    for column in {"yhat", "trend", "yearly", "price", "holidays"} & set(theirs):
        np.testing.assert_allclose(ours[column], theirs[column], atol=0.02 * df.y.std())
    assert width(ours) == pytest.approx(width(theirs), rel=0.1)


@pytest.mark.parametrize(("freq", "rows"), [("h", 400), ("W", 150), ("MS", 70)])
def test_other_steps_get_prophets_seasonalities(freq, rows):
    df = table(freq, rows)
    (_, theirs), ours = fitted(df), paxcast.series(df, HORIZON, components=True)
    assert list(ours.ds) == list(theirs.ds)
    names = {"yearly", "weekly", "daily"}
    assert {name for name in names & set(ours) if ours[name].any()} == names & set(theirs)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"growth": "flat", "yearly_seasonality": False, "weekly_seasonality": False},
        {"n_changepoints": 0, "scaling": "minmax", "holidays": HOLIDAYS},
        {
            "seasonality_mode": "multiplicative",
            "holidays": HOLIDAYS,
            "holidays_mode": "additive",
            "regressors": ["price"],
            "seasonality": {
                "name": "warm",
                "period": 3.5,
                "fourier_order": 2,
                "condition_name": "summer",
            },
        },
    ],
)
def test_a_saved_model_gives_prophets_forecasts(client, settings):
    df = table()
    model, theirs = fitted(df, **settings)
    version = client.version(client.publish("SU1/Y/M", model, promote="production").id)
    assert (version.family, version.input_kind, version.cutoff) == (
        "prophet",
        "daily",
        df.dropna().ds.max().date(),
    )
    wanted = df.drop(columns="y").assign(unique_id="SU1/Y/M")
    ours = client.predict(wanted)
    np.testing.assert_allclose(ours.yhat, model.predict(wanted).yhat, rtol=1e-6, atol=1e-5)
    assert list(ours.ds) == list(wanted.ds) and width(ours) == pytest.approx(width(theirs), rel=0.1)


def test_what_cannot_be_reproduced_is_refused_by_name(client, tmp_path):
    df = table().dropna().assign(cap=200)
    for model, cause in [
        (Prophet(growth="logistic"), "logistic growth"),
        (Prophet().add_country_holidays("PT"), "add_country_holidays"),
    ]:
        (tmp_path / "model.json").write_text(model_to_json(model.fit(df)))
        with pytest.raises(paxcast.Invalid, match=cause):
            client.publish("SU1/Y/M", tmp_path / "model.json")


def test_groups_keep_their_types_and_a_short_one_fails_alone(frame):
    days = list(pd.date_range("2026-01-01", periods=30).to_pydatetime())
    df = frame(
        {"store": [7] * 30 + [8], "item": ["007"] * 31, "day": [*days, days[0]], "sold": [1.0] * 31}
    )
    with pytest.raises(paxcast.PartialFailure, match="8/007: it has values for fewer") as partial:
        paxcast.series(df, 3, group=["store", "item"], date="day", value="sold")
    result = partial.value.result
    assert isinstance(result, frame) and (list(result["store"]), list(result["item"])) == (
        [7] * 3,
        ["007"] * 3,
    )
    np.testing.assert_allclose(result["yhat"], 1)


def test_a_fitted_object_brings_its_countrys_holidays(client):
    df = table()
    df["y"] += 30 * ((df.ds.dt.month == 1) & (df.ds.dt.day == 1))
    model = Prophet(holidays=HOLIDAYS).add_country_holidays("PT").fit(df.dropna())
    client.publish("SU1/Y/M", model, promote="production")
    wanted = pd.DataFrame({"unique_id": "SU1/Y/M", "ds": pd.date_range("2028-12-20", periods=20)})
    np.testing.assert_allclose(client.predict(wanted).yhat, model.predict(wanted).yhat, atol=1e-3)
    assert model.country_holidays == "PT"
