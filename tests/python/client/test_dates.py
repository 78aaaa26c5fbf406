"""The dates that forecasts are given, and that frames keep."""

import pandas as pd
import paxcast
import pytest
from installation import model


def test_each_series_goes_on_in_its_own_steps(client):
    client.publish("*/*/*", model("mqloss"), promote="production")
    dates = {
        f"SU{number}/Y/M": pd.date_range("2026-01-01", periods=500, freq=freq)
        for number, freq in enumerate(["D", "W", "MS", "ME", "QS"])
    }
    parts = [pd.DataFrame({"unique_id": key, "ds": ds[:14], "y": 1.0}) for key, ds in dates.items()]
    for key, rows in client.predict(pd.concat(parts)).groupby("unique_id"):
        assert list(rows.ds) == list(dates[key][14 : 14 + len(rows)])


def test_a_series_with_a_gap_fails_alone_and_letter_case_is_no_matter(client):
    client.publish("*/*/*", model("mqloss"), promote="production")
    days = pd.date_range("2026-06-01", periods=9)
    whole = pd.DataFrame({"unique_id": "SU2/Y/M", "ds": days, "y": range(9)})
    df = pd.concat([whole.drop(4).assign(unique_id="SU1/Y/M"), whole]).rename(columns=str.upper)
    with pytest.raises(paxcast.PartialFailure) as partial:
        client.predict(df)
    [(key, problem)] = partial.value.failures.items()
    assert key == "SU1/Y/M"
    assert "missing after 2026-06-04" in problem.message
    result = partial.value.result
    pd.testing.assert_frame_equal(result, client.predict(whole), check_categorical=False)


@pytest.mark.parametrize(
    ("ds", "following"),
    [
        (pd.date_range("2026-03-29", periods=5, freq="h", tz="Europe/Berlin"), "2026-03-29 06:00"),
        (pd.date_range("2026-01-01", periods=5, freq="MS").date, "2026-06-01"),
        (pd.Series([3, 2, 1], dtype="uint8"), "4"),
    ],
)
def test_clock_changes_plain_dates_and_small_numbers_leave_no_gap(client, ds, following):
    client.publish("*/*/*", model("mqloss"), promote="production")
    result = client.predict(pd.DataFrame({"unique_id": "SU1/Y/M", "ds": ds, "y": 1}))
    assert str(result.ds[0]).startswith(following)


def test_future_rows_must_follow_the_history(client):
    df = pd.DataFrame({"unique_id": "SU1/Y/M", "ds": pd.date_range("2026-06-01", periods=9)})
    df = df.assign(y=1.0, fare=2.0)
    with pytest.raises(paxcast.Invalid, match=r"2026-06-08.* where 2026-06-06.* is due"):
        client.predict(df[:5], futr_df=df[7:])


def test_a_zoned_midnight_keeps_its_day(client, server):
    times = pd.to_datetime(["2027-06-11", "2027-06-01"]).tz_localize("Europe/Moscow")
    row = {"flight": "SU1", "cabin": "Y", "class": "M", "seats": 3}
    client.import_bookings(
        pd.DataFrame([row | {"departure_date": times[0], "booked_on": times[1]}])
    )
    assert server.run("curve SU1/Y/M 2027-06-11")["cumulative"][-1] == 3
