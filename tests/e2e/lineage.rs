use serde_json::json;

use crate::harness::*;

#[test]
fn history_says_what_served_and_who_decided() {
    let world = World::new();
    let server = world.serve(&[]);
    world.publish_text("SU1/*/*", "broad", "--promote production");
    world.publish_text("SU2/Y/M", "another flight's", "--promote production");
    world.publish_text("SU1/Y/M", "own", "");
    server.run(&world, "promote production SU1/Y/M@1 --reason =sharper");
    world.run("rollback production");
    world.run("promote production --remove SU1/*/*");

    let periods = &world.run("history SU1/Y/M")["periods"];
    let scopes = each(&each(periods, "version"), "scope");
    assert_eq!(scopes, json!(["SU1/*/*", "SU1/Y/M", "SU1/*/*", null]));
    let releases = each(periods, "release");
    assert_eq!(each(&releases, "release"), json!([1, 3, 4, 5]));
    assert_eq!(
        (&releases[1]["released_by"], &periods[1]["until"]),
        (&json!("operator"), &releases[2]["released_at"])
    );

    let moment = releases[1]["released_at"].as_str().unwrap();
    assert_eq!(
        world.run(&format!("history SU1/Y/M --at {moment}"))["periods"],
        json!([periods[1]])
    );
    assert_eq!(
        world.run(&format!("history SU1/Y/M --since {moment}"))["periods"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let day = &periods[0]["release"]["released_at"].as_str().unwrap()[..10];
    let that_day = server.get(&format!("/v1/lineage/history/SU1/Y/M?since={day}&until={day}")).ok();
    assert_eq!(that_day["periods"][0], periods[0]);
    assert_ne!(world.run(&format!("log --since {day} --until {day}")), json!([]));
    world.refuses("history SU1/Y/M --since 2027-01-05 --until 2027-01-01", "later than");
    assert!(world.text("history SU1/Y/M").contains("production@3, promoted by operator: =sharper"));
    let csv = server.get("/v1/lineage/history/SU1/Y/M?format=csv").text;
    assert_eq!(csv, world.text("history SU1/Y/M --csv"));
    assert!(csv.lines().count() == 5 && !csv.contains(",=sharper"), "{csv}");
}

#[test]
fn a_forecast_is_traced_and_reproduced_after_everything_has_moved_on() {
    let world = World::new();
    let server = world.serve(&[]);
    world.with_a_run();
    let departure = &rows_of_run(&world)[0]["departure_date"];
    let stored = world.run(&format!("forecasts PX100 {departure}"))["forecasts"][0].clone();
    let forecast = format!("PX100/Y/{} {departure}", stored["class"].as_str().unwrap());

    world.import(
        &format!("PX100,{departure},Y,M,2026-12-30,9\nPX100,2026-12-20,Y,M,2026-12-19,40\n"),
        "--add",
    );
    world.run("train --family pickup --promote production");
    world.run("run --days 14");
    world.run("bookings withdraw 1");

    let trace = world.run(&format!("trace {forecast} --run 1"));
    assert_eq!(
        (&trace["release"]["reason"], &trace["version"]["digest"]),
        (&json!("weekly"), &stored["digest"])
    );
    for imports in ["training_imports", "run_imports"] {
        assert_eq!(each(&trace[imports], "name"), json!(["airline.csv"]));
    }
    assert_eq!(
        each(&world.run(&format!("trace {forecast}"))["training_imports"], "import"),
        json!([1, 2])
    );
    assert!(world.text(&format!("trace {forecast}")).contains("since withdrawn"));
    for run in [1, 2] {
        assert_eq!(world.run(&format!("reproduce {forecast} --run {run}"))["identical"], true);
    }
    world.tamper("DELETE FROM booking_chunks WHERE import = 2");
    drop(server);
    assert_eq!(world.fail(&format!("reproduce PX100/Y/M {departure} --run 2"))["matches"], false);
}

fn rows_of_run(world: &World) -> Vec<std::collections::BTreeMap<String, String>> {
    world.run("runs export 1 --out run.csv");
    rows(&world.path("run.csv"))
}

#[test]
fn a_wrong_file_is_followed_to_all_that_it_touched() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.with_a_run();
    world.import("PX101,2026-12-20,Y,M,2026-12-19,400\n", "--add");
    world.run("train --family pickup --promote production");
    world.run("run --days 14");

    let impact = world.run("impact rows.csv");
    assert_eq!(each(&impact["imports"], "import"), json!([2]));
    assert_eq!(impact["snapshots"].as_array().unwrap().len(), 1);
    let touched = [&impact["versions"], &impact["releases"], &impact["runs"]];
    assert_eq!(touched, [&json!(["PX101/*/*@2"]), &json!(["production@2"]), &json!([2])]);
    assert_eq!(
        impact["in_service"],
        json!([{ "channel": "production", "version": "PX101/*/*@2" }])
    );
    world.run("rollback production");
    assert_eq!(world.run("impact rows.csv")["in_service"], json!([]));

    world.write("sales.csv", "a dataset of one's own");
    let file = world.publish_text("SU1/Y/M", "weights", "--dataset train=sales.csv");
    for cause in ["sales.csv", file.as_str().unwrap()] {
        assert_eq!(world.run(&format!("impact {cause}"))["versions"], json!(["SU1/Y/M@1"]));
    }
    assert_eq!(
        each(&world.run("log --kind run_ended --subject run:2"), "subject"),
        json!(["run:2"])
    );
}
