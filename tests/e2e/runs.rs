use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const TODAY: &str = "2026-12-31";

/// A daily flight whose departure `n` days after today sells `level + n % 3` seats five days ahead,
/// and one seat 45 days ahead.
fn regular(flight: &str, departures: std::ops::RangeInclusive<i64>, level: i64) -> String {
    let row = |n: i64, lead: i64, seats: i64| {
        (n <= lead).then(|| {
            format!(
                "{flight},{},Y,M,{},{seats}\n",
                days_after(TODAY, n),
                days_after(TODAY, n - lead)
            )
        })
    };
    departures.flat_map(|n| [row(n, 45, 1), row(n, 5, level + n.rem_euclid(3))]).flatten().collect()
}

fn forecast(server: &Server, flight: &str, days_left: i64) -> Value {
    let item = json!({ "flight": flight, "class": "M", "departure": days_after(TODAY, days_left) });
    server.post("/v1/forecast", &json!({ "items": [item] })).ok()["results"][0].clone()
}

fn predict(server: &Server, flight: &str, history: &[f64]) -> Vec<f64> {
    numbers(
        &server.predict(&[json!({ "flight": flight, "class": "M", "history": history })])["results"]
            [0]["outputs"]["Autoformer"],
    )
}

/// What is on hand plus each day's bookings, never below zero.
fn running_total(on_hand: f64, days: &[f64]) -> Vec<f64> {
    (1..=days.len()).map(|count| (on_hand + days[..count].iter().sum::<f64>()).max(0.0)).collect()
}

#[test]
fn each_input_kind_gets_its_own_series() {
    let world = World::new();
    let server = world.serve(&[]);
    world.import(&["SU1", "SU2", "SU3"].map(|flight| regular(flight, -59..=40, 4)).concat(), "");
    for (flight, kind) in [("SU1", "curve"), ("SU2", "profile"), ("SU3", "daily")] {
        server.run(
            &world,
            &format!(
                "publish {flight}/Y/M fixture:defaults_small --input {kind} --promote production"
            ),
        );
    }
    // The fixture reads 28 days and forecasts 14. With 20 days left it sees days 47 to 20.
    let mut history = vec![0.0; 28];
    history[2] = 1.0;
    for flight in ["SU1", "SU2"] {
        let mut days = predict(&server, flight, &history);
        days.extend(predict(&server, flight, &[history.clone(), days.clone()].concat()));
        let made = forecast(&server, flight, 20);
        assert_close(&numbers(&made["cumulative"]), &running_total(1.0, &days[..20]), 1e-5);
        assert_eq!(
            (&made["days_before"][0], &made["days_before"][19], &made["lower"]),
            (&json!(19), &json!(0), &Value::Null)
        );
    }
    // Four days out, this departure has sold 5 of a mean 5, and differs from the profile.
    assert_eq!(forecast(&server, "SU1", 3)["on_hand"], 5.0);
    assert_ne!(
        forecast(&server, "SU1", 3)["cumulative"],
        forecast(&server, "SU2", 3)["cumulative"]
    );

    let finals: Vec<_> = (-59..=0i32).map(|n| f64::from(5 + n.rem_euclid(3))).collect();
    let tenth = predict(&server, "SU3", &finals)[9];
    assert_close(
        &numbers(&forecast(&server, "SU3", 10)["cumulative"]),
        &[[1.0; 4].as_slice(), &[tenth; 6]].concat(),
        1e-5,
    );
    assert_eq!(forecast(&server, "SU3", 41)["error"]["code"], "not_found");
    assert_eq!(forecast(&server, "SU3", 0)["error"]["code"], "invalid_input");
}

#[test]
fn a_run_records_each_failed_key_and_goes_on() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.import(&(1..=6).map(|n| regular(&format!("SU{n}"), -30..=9, 2)).collect::<String>(), "");
    world.refuses("run", "has no release");
    for options in [
        "SU1/Y/M fixture:mqloss --input daily",
        "SU2/Y/M fixture:mqloss",
        "SU3/Y/M fixture:futr_exog --input curve",
        "SU4/Y/M rows.csv --family external",
        "SU5/Y/M fixture:mqloss --input curve --cutoff 2027-01-01",
    ] {
        world.run(&format!("publish {options} --promote production"));
    }
    let run = world.fail("run --out days.csv");
    assert_eq!(
        (&run["status"], &run["as_of"], &run["keys"], &run["keys_without_cutoff"]),
        (&json!("complete"), &json!(TODAY), &json!(1), &json!(1))
    );
    for (index, cause) in
        ["no input kind", "column weekend", "external", "saw data up to 2027-01-01", "no route"]
            .into_iter()
            .enumerate()
    {
        assert!(run["failures"][index]["message"].as_str().unwrap().contains(cause), "{run}");
    }
    let days = rows(&world.path("days.csv"));
    assert!(
        days.len() == 45
            && days.iter().all(|day| day["version"] == "SU1/Y/M@1" && !day["upper"].is_empty())
    );
    assert_eq!(world.fail("run --allow-later-cutoff")["keys"], 2);
    assert_eq!(
        world.run("log --kind run_started --limit 1")[0]["detail"]["allow_later_cutoff"],
        true
    );
}

on_both_stores!(a_run_reads_alike_everywhere_and_later_imports_leave_it_alone);

fn a_run_reads_alike_everywhere_and_later_imports_leave_it_alone(world: &World) {
    let server = world.serve(&[]);
    world.airline("--flights 2 --classes 3 --days 120");
    server.run(world, "train --family pickup --promote production");
    server.run(world, "run --days 10 --out days.parquet");
    world.refuses("runs export 1 --out absent/days.csv", "there is no folder");
    world.run("runs export 1 --out days.csv");
    assert!(world.read("days.csv").starts_with("flight,cabin,booking_class,departure_date,days_before,bookings,cumulative,lower,upper,version\n"));
    let (days, departure) = (rows(&world.path("days.csv")), days_after(TODAY, 8));
    let column = |name: &str, rows: &[std::collections::BTreeMap<String, String>]| -> Vec<f64> {
        let own = rows.iter().filter(|day| {
            day["flight"] == "PX100"
                && day["booking_class"] == "M"
                && day["departure_date"] == departure
        });
        own.map(|day| day[name].parse().unwrap()).collect()
    };
    let stored = || server.get(&format!("/v1/forecasts/px100/{departure}?class=M")).ok();
    let first = stored();
    assert_eq!(first["forecasts"][0], forecast(&server, "PX100", 8));
    for name in ["days_before", "bookings", "cumulative", "lower", "upper"] {
        let figures = numbers(&first["forecasts"][0][name]);
        assert_eq!(column(name, &days), figures);
        assert_close(&column(name, &rows(&world.path("days.parquet"))), &figures, 1e-6);
        let same = format!(
            "array_agg({name}::real ORDER BY days_before DESC) = '{{{}}}'",
            format!("{figures:?}").trim_matches(['[', ']'])
        );
        let own = format!(
            "latest AND flight = 'PX100' AND booking_class = 'M' AND departure_date = '{departure}'"
        );
        assert_eq!(
            world.sql(&format!("SELECT FROM forecast_rows WHERE {own} HAVING {same}")),
            1,
            "{name}"
        );
    }
    assert_eq!(world.sql("SELECT FROM forecast_rows WHERE 0 <= lower AND lower <= cumulative AND cumulative <= upper"), days.len() as u64);

    world.import(&format!("PX100,{departure},Y,M,{TODAY},50\n"), "--add");
    assert_eq!(stored(), first);
    world.run("run --days 10");
    assert_eq!(
        stored()["forecasts"][0]["on_hand"],
        first["forecasts"][0]["on_hand"].as_f64().unwrap() + 50.0
    );
    assert_eq!(server.get(&format!("/v1/forecasts/PX100/{departure}?class=M&run=1")).ok(), first);

    world.run("runs keep 1");
    world.refuses(&format!("forecasts PX100 {departure} --run 1"), "expired");
    assert_eq!((&world.run("runs show 1")["release"], &stored()["run"]), (&json!(1), &json!(2)));
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn damaged_bookings_fail_only_their_flights_items() {
    let world = World::new();
    world.with_a_run();
    let server = world.serve(&[]);
    world.tamper("UPDATE booking_chunks SET keys = '{}' WHERE flight = 'PX100'");
    let item = |flight| json!({ "flight": flight, "class": "M", "departure": "2027-01-05" });
    let reply =
        server.post("/v1/forecast", &json!({ "items": [item("PX100"), item("PX101")] })).ok();
    assert_eq!(reply["results"][0]["error"]["code"], "damaged");
    assert_eq!(
        reply["results"][1],
        server.get("/v1/forecasts/PX101/2027-01-05?class=M").ok()["forecasts"][0]
    );
}

/// Keeps runs from finishing their first flight, until the result is called.
fn block_a_flight(world: &World) -> impl FnOnce() {
    let path = world.blob(&world.run("show PX100/*/*@1")["manifest"]["weights"]);
    let bytes = std::fs::read(&path).unwrap();
    std::fs::remove_file(&path).unwrap();
    // A link to itself cannot be opened, which looks like an outage of the store.
    std::os::unix::fs::symlink(&path, &path).unwrap();
    move || std::fs::remove_file(&path).and_then(|()| std::fs::write(&path, bytes)).unwrap()
}

#[test]
fn a_run_can_be_cancelled_and_survives_a_crash() {
    let world = World::new();
    world.airline("--flights 12 --classes 2 --days 60");
    world.run("train --family pickup --promote production");
    let whole = world.run("run");
    let unblock = block_a_flight(&world);
    let mut server = world.serve(&[]);
    let served_run =
        |server: &Server| server.get("/v1/forecasts/PX100/2027-01-05").ok()["run"].clone();
    let start = |number: u64| {
        assert_eq!(server.post("/v1/runs", &json!({})).ok()["run"], number);
        eventually("the other flights are done", || {
            server.get(&format!("/v1/runs/{number}")).ok()["flights_done"] == 11
        });
        assert_eq!(served_run(&server), 1);
    };
    start(2);
    assert_eq!(world.run("runs cancel 2")["status"], "cancelled");
    start(3);
    server.stop(Signal::KILL);

    unblock();
    world.import("PX100,2027-01-05,Y,M,2026-12-31,50\n", "--add");
    let server = world.serve(&[]);
    eventually("the run is taken up", || served_run(&server) == 3);
    assert_eq!(each(&world.run("runs"), "status"), json!(["complete", "cancelled", "complete"]));
    assert_eq!(world.run("runs show 3")["digest"], whole["digest"]);
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_schedule_fires_once_among_replicas_and_makes_up_missed_times_once() {
    let world = World::new();
    let _replicas = [world.serve(&[]), world.serve(&[])];
    world.import(&regular("SU1", -30..=9, 2), "");
    world.run("train --family pickup --promote production");
    let set = |cron: &str| {
        succeeds(
            world
                .command("schedule set weekly --timezone Asia/Tokyo --after-bookings 3 --cron")
                .arg(cron),
        )
    };
    assert!(set("0 9 1 1 *")["next_at"].as_str().unwrap().contains("-01-01T00:00:00"));
    let settles_at = |count: usize| {
        eventually("the run is complete", || {
            each(&world.run("runs"), "status") == json!(vec!["complete"; count])
        });
        std::thread::sleep(std::time::Duration::from_millis(1200));
        assert_eq!(each(&world.run("runs"), "started_by"), json!(vec!["schedule weekly"; count]));
    };
    world.sql("UPDATE schedules SET next_at = now() - interval '3 years'");
    settles_at(1);
    world.import(&regular("SU1", 10..=11, 2), "");
    settles_at(1);
    world.import(&regular("SU1", 12..=12, 2), "");
    settles_at(2);
    world.refuses("schedule set other --cron never", "names no time");
    world.run("schedule remove weekly");
    assert_eq!(world.run("schedule list"), json!([]));
}

#[test]
fn accuracy_compares_channels_and_notices_decay() {
    let world = World::new();
    let _server = world.serve(&[]);
    // SU2's demand doubles for the last two weeks.
    world.import(
        &[
            regular("SU1", -150..=0, 30),
            regular("SU2", -150..=-14, 30),
            regular("SU2", -13..=0, 60),
        ]
        .concat(),
        "",
    );
    world.run(&format!(
        "train --family pickup --all-weekdays --weeks 3 --as-of {} --promote classic",
        days_after(TODAY, -60)
    ));
    world.run("publish */*/* fixture:defaults_small --input curve --promote production");
    for (weeks, channel) in (1..=6).flat_map(|weeks| [(weeks, "classic"), (weeks, "production")]) {
        world.run(&format!(
            "run --as-of {} --days 14 --channel {channel}",
            days_after(TODAY, -7 * weeks)
        ));
    }
    let rows = &world.run("accuracy --flight SU1")["rows"];
    assert_eq!(each(rows, "group"), json!([["01-07"], ["08-14"], ["01-07"], ["08-14"]]));
    // The last booking was made five days ago, so the last five departures have not flown.
    assert_eq!(each(rows, "cells"), json!([37, 30, 37, 30]));
    // The mean is 32, and two departures in three miss it by one.
    assert_close(&[rows[1]["wape"].as_f64().unwrap()], &[100.0 * 2.0 / 3.0 / 32.0], 0.03);
    assert!(rows[3]["wape"].as_f64() > Some(20.0));
    assert_eq!(
        each(&world.fail("accuracy --by version --channel classic --decaying")["rows"], "group"),
        json!([["SU2/*/*@1"]])
    );
}
