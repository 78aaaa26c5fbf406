use serde_json::{Value, json};

use crate::harness::*;

const AIRLINE: &str = "--flights 7 --classes 3 --days 120 --seats 30";

/// A command on a machine with only the server's URL and a token.
fn shard(world: &World, server: &Server, line: &str) -> Value {
    succeeds(server.command(world, &server.token, line).env("PAXCAST_DATA_DIR", "/dev/null"))
}

#[test]
fn shards_make_the_unsharded_run_from_inputs_pinned_by_the_first() {
    let world = World::new();
    let server = world.serve(&[]);
    world.airline(AIRLINE);
    world.run("train --family pickup --promote production");
    world.run("publish PX101/Y/M fixture:mqloss --input curve --promote production");
    let whole = world.run("run --days 10 --out whole.csv");

    let first = shard(&world, &server, "run --days 10 --shard 0/3 --workers 1");
    assert_eq!((&first["status"], &first["flights_done"]), (&json!("running"), &json!(3)));
    assert_eq!(server.get("/v1/forecasts/PX101/2027-01-03").ok()["run"], whole["run"]);
    world.import("PX100,2027-01-05,Y,M,2027-01-01,50\n", "");
    world.run("rollback production");
    assert_eq!(shard(&world, &server, "run --days 10 --shard 3/3")["flights_done"], 3);
    assert_eq!(shard(&world, &server, "run --days 10 --shard 1/3")["flights_done"], 5);
    let last = shard(&world, &server, "run --days 10 --shard 2/3 --out sharded.csv");
    assert_eq!((&last["run"], &last["digest"]), (&first["run"], &whole["digest"]));
    assert_eq!(world.read("sharded.csv"), world.read("whole.csv"));
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_repeat_joins_its_finished_job_and_an_abandoned_one_is_not_joined() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.with_a_run();
    let run = |line: &str| world.run(&format!("run --days 5 {line}"))["run"].as_i64().unwrap();
    assert_eq!(["--shard 0/2", "--shard 1/2", "--shard 0/2"].map(run), [2; 3]);
    assert_eq!(["--shard 0/2 --job monday", "--shard 1/2 --job monday"].map(run), [3; 2]);
    world.import("PX100,2027-01-05,Y,M,2027-01-01,5\n", "");
    assert_eq!(["--shard 0/2 --job monday", "--shard 0/2"].map(run), [3, 4]);
    world.refuses("run --days 6 --shard 0/2 --job monday", "other settings");

    world.sql("UPDATE jobs SET touched_at = now() - interval '1 day'");
    assert_eq!(run("--shard 1/2"), 5);
    assert_eq!(world.run("runs show 4")["status"], "cancelled");
    assert_eq!(world.run("runs resume 5")["status"], "complete");
}

#[test]
fn an_upload_that_is_not_of_the_run_is_refused() {
    let world = World::new();
    let server = world.serve(&[]);
    world.with_a_run();
    world.run("run --shard 0/2");
    let upload = |body: &[u8]| {
        Reply::to(server.request("POST", "/v1/jobs/1/flights", &server.token).body(body.to_vec()))
    };
    assert!(upload(b"nonsense").text.contains("cannot read the flight"));
    assert!(upload(b"\x03SU9\0\0\0\0").text.contains("do not fit"));
}

#[test]
fn shards_of_a_training_make_the_unsharded_release_once() {
    let mut plans = vec!["--family pickup", "--candidates pickup"];
    if cfg!(feature = "torch") {
        plans.push(
            "--family autoformer --flight PX100 --steps 2 --hidden-size 8 --input-size 28 --h 7",
        );
    }
    let world = World::new();
    let server = world.serve(&[]);
    world.airline(AIRLINE);
    for (number, plan) in plans.iter().enumerate() {
        let part = |index| {
            shard(&world, &server, &format!("train {plan} --promote c{number} --shard {index}/2"))
        };
        let (first, second) = (part(0), part(1));
        let counts = [&first, &second].map(|report| report["versions"].as_array().unwrap().len());
        assert!(
            first["release"].is_null() && counts[0].abs_diff(counts[1]) <= 1,
            "{plan}: {counts:?}"
        );
        assert_eq!(
            (&second["release"]["release"], &part(0)["release"]),
            (&json!(1), &second["release"])
        );
        assert_eq!(world.run(&format!("train {plan} --promote whole{number}"))["created"], 0);
        assert_eq!(world.run(&format!("diff c{number} whole{number}"))["changes"], json!([]));
    }
}
