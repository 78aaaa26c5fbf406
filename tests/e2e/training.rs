use serde_json::{Value, json};

use crate::harness::*;

const TORCH: bool = cfg!(feature = "torch");
const TINY_AUTOFORMER: &str =
    "--family autoformer --steps 6 --hidden-size 8 --input-size 14 --h 7 --batch-size 8";

/// The families that this build trains, with settings that are quick.
fn families() -> Vec<String> {
    let networks = [
        "--family pooled --steps 20".into(),
        format!("{TINY_AUTOFORMER} --per flight"),
        format!("{TINY_AUTOFORMER} --per all --input daily"),
    ];
    ["--family pickup".into(), "--steps 20".into()]
        .into_iter()
        .chain(networks.into_iter().filter(|_| TORCH))
        .collect()
}

fn needs_torch() -> bool {
    if !TORCH {
        skip("this build has no libtorch; `make test` provides it");
    }
    !TORCH
}

const SMALL: &str = "--flights 2 --classes 2 --days 80 --seats 40";

#[test]
fn changing_what_came_after_an_origin_changes_nothing_forecast_from_it() {
    let [world, other] = [World::new(), World::new()];
    let _servers = [world.serve(&[]), other.serve(&[])];
    let origin = "2026-12-10";
    world.airline(SMALL);
    other.run(&format!("generate --out later.csv {SMALL} --seed 2"));
    succeeds(
        other
            .command(&format!("bookings import --where booked_on=..{origin}"))
            .arg(world.path("airline.csv")),
    );
    other.run(&format!("bookings import later.csv --where booked_on={}..", days_after(origin, 1)));
    for family in families() {
        let [ours, theirs] = [&world, &other].map(|world| {
            world.run(&format!("backtest {family} --departures 2026-12-24..2026-12-24 --horizons 14 --out cells.csv"));
            let trained = world.run(&format!("train {family} --as-of {origin} --promote staging"));
            world.run(&format!("run --as-of {origin} --days 20 --channel staging --out days.csv"));
            world.run("rollback staging --to 0");
            let id = |version: &Value| format!("show {}@{}", version["scope"].as_str().unwrap(), version["version"]);
            let manifest = world.run(&id(&trained["versions"][0]))["manifest"].clone();
            let cells = rows(&world.path("cells.csv"));
            let column = |name: &str| cells.iter().map(|cell| cell[name].clone()).collect::<Vec<_>>();
            ((["forecast", "lower", "upper"].map(column), world.read("days.csv"), each(&manifest["datasets"], "digest")), column("actual"))
        });
        assert!(ours.0 == theirs.0, "{family}");
        assert_ne!(ours.1, theirs.1);
    }
}

#[test]
fn the_same_data_and_seed_give_the_same_versions() {
    let [world, other] = [World::new(), World::new()];
    let _servers = [world.serve(&[]), other.serve(&[])];
    world.airline(SMALL);
    let text = world.read("airline.csv");
    let (header, lines) = text.split_once('\n').unwrap();
    for half in 0..2 {
        other.write(
            "half.csv",
            format!(
                "{header}\n{}",
                lines.lines().rev().skip(half).step_by(2).collect::<Vec<_>>().join("\n")
            ),
        );
        other.run("bookings import half.csv --add");
    }
    for family in families() {
        let [ours, theirs] = [(&world, 1), (&other, 3)].map(|(world, workers)| {
            let version = &world.run(&format!("train {family} --workers {workers}"))["versions"][0];
            world.run(&format!(
                "show {}@{}",
                version["scope"].as_str().unwrap(),
                version["version"]
            ))["manifest"]
                .clone()
        });
        assert_eq!(
            (&ours["weights"], each(&ours["datasets"], "digest")),
            (&theirs["weights"], each(&theirs["datasets"], "digest")),
            "{family}"
        );
        assert_eq!(
            (&ours["datasets"][0]["imports"], &theirs["datasets"][0]["imports"]),
            (&json!([1]), &json!([1, 2]))
        );
        assert!(
            ours["cutoff"] == "2026-12-31"
                && ours["code_revision"].as_str().unwrap().starts_with("paxcast ")
        );
        assert_eq!(world.run(&format!("train {family}"))["created"], 0);
    }
}

#[test]
fn a_version_is_reproduced_from_its_own_dataset_and_new_flights_borrow() {
    let [world, other] = [World::new(), World::new()];
    let _server = world.serve(&[]);
    world.airline(SMALL);
    world.import("NEW,2027-01-20,Y,M,2026-12-31,1\n", "");
    world.run("train --family pickup --promote production");
    assert!(world.run("forecast NEW/M 2027-01-20")["upper"][19].as_f64() > Some(2.0));
    let borrowed = each(&world.run("show NEW/*/*@1")["manifest"]["datasets"], "name").to_string();
    assert!(borrowed.contains("PX100") && borrowed.contains("PX101"), "{borrowed}");

    let manifest = &world.run("show PX100/*/*@1")["manifest"];
    succeeds(
        world
            .command(&format!(
                "download {} --out",
                manifest["datasets"][0]["digest"].as_str().unwrap()
            ))
            .arg(other.path("train.parquet")),
    );
    other.run("bookings import train.parquet");
    other.run("train --family pickup --as-of 2026-12-31");
    assert_eq!(other.run("show PX100/*/*@1")["manifest"]["weights"], manifest["weights"]);
}

#[test]
fn auto_replaces_what_is_worse_and_keeps_what_it_cannot_judge() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.airline("--flights 3 --classes 2 --days 150");
    world.run("publish PX100/Y/M fixture:odd_lengths --input curve --cutoff 2026-01-01 --promote production");
    world.run("publish PX101/Y/M airline.csv --family external --promote production");
    let report = world.run("train --steps 150 --promote production");
    assert_eq!(report["skipped"], if TORCH { json!([]) } else { json!(["pooled"]) });
    let now = &report["in_service"];
    assert!(now["champion"]["rmse"].as_f64() < now["incumbent"]["rmse"].as_f64(), "{now}");
    assert_eq!(
        (each(&now["held"], "scope"), &report["release"]["release"], &report["release"]["removed"]),
        (json!(["PX101/*/*"]), &json!(3), &json!(1))
    );
    assert_eq!(world.run("resolve PX101/Y/M")["family"], "external");
    let champion = world.run("resolve PX100/Y/M");
    let version =
        world.run(&format!("show {}@{}", champion["scope"].as_str().unwrap(), champion["version"]));
    assert_eq!(
        each(&version["manifest"]["datasets"], "role"),
        json!(["train", "validation", "test"])
    );
    assert!(
        version["metrics"]["test_wape"].is_number()
            && version["tags"]["skipped_candidates"].is_null() == TORCH
    );
}

#[test]
fn auto_does_not_release_what_is_worse() {
    if needs_torch() {
        return;
    }
    let world = World::new();
    let _server = world.serve(&[]);
    world.airline("--flights 2 --classes 2 --days 200");
    world.run("train --family pickup --as-of 2026-11-15 --promote production");
    let report = world.run("train --candidates autoformer --steps 1 --hidden-size 8 --input-size 14 --promote production");
    assert_eq!(
        (
            each(&report["in_service"]["held"], "scope"),
            &report["in_service"]["held"][0]["reason"].as_str().unwrap()[..23]
        ),
        (json!(["PX100/*/*", "PX101/*/*"]), "the incumbent is better")
    );
    assert_eq!(world.run("resolve PX100/Y/M")["family"], "pickup");
}

#[test]
fn pooled_beats_pickup_and_serves_a_flight_that_it_never_saw() {
    if needs_torch() {
        return;
    }
    let world = World::new();
    let server = world.serve(&[]);
    world.airline("--flights 4 --classes 4 --days 200");
    let rmse = |family: &str| {
        world.run(&format!("backtest --family {family} --departures 2026-11-15..2026-12-31 --horizons 7,28 --refit-every 99"))["rows"][2]["model"]["rmse"].as_f64()
    };
    assert!(rmse("pooled --steps 200") < rmse("pickup"));

    world.write("features.toml", "[[feature]]\nname = 'market_fare'\naggregate = 'mean'\nof = 'fares'\ndays = 14\nby = ['cabin']\n");
    server.run(
        &world,
        "train --family pooled --steps 50 --features features.toml --promote production",
    );
    assert_eq!(
        world.run("show */*/*@1")["manifest"]["hyperparameters"]["features"][0]["name"],
        "market_fare"
    );
    world.import("NEW,2027-01-20,F,A,2026-12-30,3\n", "");
    let made = server.run(&world, "forecast NEW/A 2027-01-20");
    let figures = ["lower", "cumulative", "upper"].map(|name| numbers(&made[name])[19]);
    assert!(figures.is_sorted() && figures[0] < figures[2], "{figures:?}");
    server.run(&world, "run --days 30");
    assert_eq!(
        server.run(&world, "forecasts NEW 2027-01-20")["forecasts"][0]["cumulative"],
        made["cumulative"]
    );

    let on_torch = world.serve(&["--backend", "torch"]).run(&world, "forecast NEW/A 2027-01-20");
    assert_close(&numbers(&on_torch["cumulative"]), &numbers(&made["cumulative"]), 1e-4);
}

#[test]
fn autoformers_learn_skip_unchanged_keys_and_fail_alone() {
    if needs_torch() {
        return;
    }
    let world = World::new();
    let _server = world.serve(&[]);
    world.airline("--flights 2 --classes 2 --days 120 --seats 300");
    world.import("NEW,2027-01-20,Y,M,2026-12-31,1\n", "");
    let report = world.fail(&format!("train {TINY_AUTOFORMER}"));
    assert_eq!(
        (&report["created"], each(&report["failed"], "scope")),
        (&json!(4), json!(["NEW/Y/M"]))
    );
    world.import("PX101,2026-12-01,Y,M,2026-11-01,1\n", "--add");
    assert_eq!(
        each(&world.fail(&format!("train {TINY_AUTOFORMER}"))["versions"], "created"),
        json!([false, false, true, false])
    );

    let loss = |version: u32, steps: u32| {
        world.run(&format!("train --family autoformer --per flight --flight PX100 --hidden-size 8 --input-size 14 --h 7 --steps {steps} --promote production"));
        world.run(&format!("show PX100/*/*@{version}"))["metrics"]["validation_loss"]
            .as_f64()
            .unwrap()
    };
    assert!(loss(1, 1) * 0.8 > loss(2, 150));
    assert!(world.run("forecast PX100/Y/M 2027-01-20")["upper"].is_array());
}

#[test]
fn neuralforecast_loads_an_export_and_agrees() {
    let Some(python) = std::env::var_os("NEURALFORECAST_PYTHON").filter(|_| TORCH) else {
        return skip(
            "NEURALFORECAST_PYTHON is not set, or this build has no libtorch; `make test` provides both",
        );
    };
    let world = World::new();
    let server = world.serve(&[]);
    world.airline("--flights 1 --classes 2 --days 120 --seats 300");
    world.run(&format!("train {TINY_AUTOFORMER} --per all --loss quantile --promote production"));
    let wave = |length: usize, pace: f64| {
        (0..length)
            .map(|t| (t as f64 * pace).sin().abs() * 9.0 + t as f64 / 7.0)
            .collect::<Vec<_>>()
    };
    let exogenous =
        json!({ "days_left": wave(21, 0.3), "weekday": wave(21, 0.7), "profile": wave(21, 1.9) });
    let mut items = vec![(
        "*/*/*@1".to_owned(),
        json!({ "flight": "PX100", "class": "M", "history": wave(14, 1.3), "exogenous": exogenous }),
    )];
    for fixture in ["mqloss", "local_robust", "scaler_revin", "legacy_1_7_2"] {
        server
            .run(&world, &format!("publish {fixture}/Y/M fixture:{fixture} --promote production"));
        items.push((format!("{fixture}/Y/M@1"), crate::predict::item(fixture, &cases(fixture)[0])));
    }
    let exports = items.iter().enumerate().map(|(index, (id, item))| {
        world.run(&format!("export {id} --out export{index}"));
        json!({ "folder": world.path(&format!("export{index}")), "history": item["history"], "exogenous": item["exogenous"] })
    });
    let listing = world.write("items.json", json!(exports.collect::<Vec<_>>()).to_string());
    let output = std::process::Command::new(python)
        .args(["-m", "bench.peers.neuralforecast_peer", "forecasts"])
        .arg(listing)
        .current_dir(repository())
        .output()
        .unwrap();
    let theirs: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    for (index, (_, item)) in items.into_iter().enumerate() {
        for (column, ours) in server.predict(&[item])["results"][0]["outputs"].as_object().unwrap()
        {
            assert_close(&numbers(ours), &numbers(&theirs[index]["outputs"][column]), 1e-3);
        }
    }
}

#[test]
fn features_are_backfilled_as_of_each_row() {
    let world = World::new();
    world.import("SU1,2027-01-10,Y,M,2027-01-02,2\nSU1,2027-01-10,Y,M,2027-01-05,-1\nSU2,2027-01-12,Y,M,2027-01-03,4\nSU2,2027-01-12,Y,M,2027-01-10,1\n", "");
    world.write(
        "f.toml",
        "[[feature]]\nname = 'week'\naggregate = 'sum'\nof = 'seats'\ndays = 7\nby = ['class']\n",
    );
    world.run("features f.toml --departures 2027-01-10..2027-01-12 --horizons 1,7 --out f.parquet");
    let found: Vec<_> = rows(&world.path("f.parquet"))
        .iter()
        .map(|row| {
            ["flight", "as_of", "on_hand", "actual", "week"].map(|name| &*row[name]).join(" ")
        })
        .collect();
    assert_eq!(found, ["SU1 2027-01-09 1 1 3", "SU1 2027-01-03 2 1 6", "SU2 2027-01-05 4  5"]);
    world.write(
        "f.toml",
        "[[feature]]\nname = 'week'\naggregate = 'median'\nof = 'seats'\ndays = 7\n",
    );
    world.refuses(
        "features f.toml --departures 2027-01-10 --out f.parquet",
        "unknown variant `median`",
    );
}

#[cfg(not(feature = "torch"))]
#[test]
fn the_slim_build_says_what_it_lacks() {
    let world = World::new();
    world.airline(SMALL);
    world.refuses("train --family pooled", "slim build");
    world.refuses("train --candidates pooled", "slim build");
    world.refuses("serve --backend torch", "slim build");
}
