use serde_json::{Value, json};

use crate::harness::*;

/// Gives each scope the versions 1 to `count`, tagged with their number.
pub fn publish_files(world: &World, scopes: &[&str], count: u32) {
    for n in 1..=count {
        scopes.iter().for_each(|scope| {
            _ = world.write(&format!("files/{scope}/model.txt"), format!("{scope} {n}"))
        });
        world.run(&format!("import files --family external --tag n={n}"));
    }
}

fn served(world: &World, question: &str) -> String {
    let found = world.run(&format!("resolve {question}"));
    format!("{}@{}", found["scope"].as_str().unwrap(), found["version"])
}

#[test]
fn rollbacks_go_further_back_and_the_past_stays_answerable() {
    let world = World::new();
    let _server = world.serve(&[]);
    publish_files(&world, &["SU1/Y/M"], 4);
    world.refuses("rollback production", "no earlier release");
    (1..=3).for_each(|n| _ = world.run(&format!("promote production SU1/Y/M@{n}")));
    let step =
        |line: &str| (world.run(line)["release"].as_i64().unwrap(), served(&world, "SU1/Y/M"));
    assert_eq!(step("rollback production"), (4, "SU1/Y/M@2".into()));
    assert_eq!(step("rollback production"), (5, "SU1/Y/M@1".into()));
    world.refuses("rollback production", "no earlier release");
    assert_eq!(step("promote production --latest"), (6, "SU1/Y/M@4".into()));
    assert_eq!(step("promote production --latest"), (6, "SU1/Y/M@4".into()));
    assert_eq!(step("rollback production"), (7, "SU1/Y/M@1".into()));
    assert_eq!(step("rollback production --to 3"), (8, "SU1/Y/M@3".into()));
    world.refuses("rollback production --to 9", "no release production@9");

    let releases = world.run("releases");
    for (release, version) in releases.as_array().unwrap().iter().zip([3, 1, 4, 1, 2, 3, 2, 1]) {
        let found =
            world.run(&format!("resolve SU1/M --at {}", release["released_at"].as_str().unwrap()));
        assert_eq!((&found["release"], &found["version"]), (&release["release"], &json!(version)));
    }
    world.refuses("resolve SU1/Y/M --at 2020-01-01", "no route covers SU1/Y/M");
    assert_eq!(
        world.run("diff production@2 production@6")["changes"],
        json!([{ "scope": "SU1/Y/M", "before": 2, "after": 4 }])
    );
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn promotions_select_limit_remove_and_mirror() {
    let world = World::new();
    let server = world.serve(&[]);
    publish_files(&world, &["SU1/Y/M", "SU1/Y/*", "*/*/*"], 2);
    assert_eq!(
        world.run("promote staging --tag n=1 --dry-run")["changes"].as_array().unwrap().len(),
        3
    );
    assert_eq!(world.run("routes staging"), json!([]));
    world.run("promote staging --tag n=1 --expect-release 0");
    world.refuses("promote staging --latest --expect-release 0", "is at release 1");
    world.refuses("promote staging SU1/Y/M@2 SU1/Y/*@7", "no version SU1/Y/*@7");
    world.refuses("promote staging SU1/Y/M@2 SU1/Y/M@1", "one scope");
    world.refuses("promote staging", "nothing to promote");

    world.run("promote staging SU1/Y/*@2 --departures 2027-06-01..2027-08-31");
    world.refuses("promote staging SU1/Y/*@1 --departures 2027-08-31..", "overlapping");
    assert_eq!(served(&world, "SU1/Y/B --channel staging --departure 2027-08-31"), "SU1/Y/*@2");
    assert_eq!(served(&world, "SU1/Y/B --channel staging --departure 2027-09-01"), "SU1/Y/*@1");
    assert_eq!(served(&world, "SU1/Y/M --channel staging --departure 2027-08-31"), "SU1/Y/M@1");
    assert_eq!(world.run("resolve SU1/Y/B --channel staging")["passed_over"], json!(["SU1/Y/B"]));
    assert!(world.text("resolve SU2/C/J --channel staging").contains("*/*/* is the narrowest"));

    world.run("promote production --latest");
    world.run("promote staging --remove SU1/Y/M");
    let mirrored = world.run("promote production --from staging");
    assert_eq!([&mirrored["added"], &mirrored["changed"], &mirrored["removed"]], [1, 2, 1]);
    assert_eq!(world.run("diff staging production")["changes"], json!([]));
    world.refuses("promote production --from classic", "no release to mirror");
    world.refuses("resolve SU1/Y/M --channel prodution", "no channel prodution");

    // Later pages stay with the release of the first.
    let first = server.get("/v1/channels/production/routes?limit=2").ok();
    world.run("rollback production");
    let rest = server
        .get(&format!(
            "/v1/channels/production/routes?cursor={}",
            first["next_cursor"].as_str().unwrap()
        ))
        .ok();
    assert_eq!(
        rest["items"],
        json!([{ "scope": "SU1/Y/*", "departures": "2027-06-01..2027-08-31", "version": 2 }])
    );
}

#[test]
fn a_repeated_rollback_happens_once() {
    let world = World::new();
    let server = world.serve(&[]);
    publish_files(&world, &["SU1/Y/M"], 3);
    (1..=3).for_each(|n| _ = world.run(&format!("promote production SU1/Y/M@{n}")));
    let rollback = |body: Value| {
        let request = server.request("POST", "/v1/channels/production/rollback", &server.token);
        Reply::to(request.header("Idempotency-Key", "once").json(&body))
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| assert_eq!(rollback(json!({})).ok()["release"], 4)));
    });
    assert_eq!(rollback(json!({ "to": 1 })).error(), (409, "idempotency_key_reused"));
    assert_eq!(served(&world, "SU1/Y/M"), "SU1/Y/M@2");
}

#[test]
fn a_replica_that_repeats_anothers_reply_serves_that_release_at_once() {
    let world = World::new();
    let replicas = [world.serve(&[]), world.serve(&[])];
    publish_files(&world, &["SU1/Y/M"], 3);
    // Unannounced, a release reaches the other replica only with its next poll.
    let unlisten =
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'";
    for version in 1..=3 {
        world.sql(unlisten);
        for replica in &replicas {
            let request =
                replica.request("POST", "/v1/channels/production/releases", &replicas[0].token);
            let body = json!({ "versions": [format!("SU1/Y/M@{version}")] });
            Reply::to(request.header("Idempotency-Key", version).json(&body)).ok();
        }
        assert_eq!(replicas[1].get("/v1/resolve/SU1/Y/M").ok()["release"], version);
    }
}

#[test]
fn a_batch_sees_one_release_whole_and_every_server_follows() {
    let world = World::new();
    let (server, replica) = (world.serve(&[]), world.serve(&[]));
    for fixture in ["scaler_robust", "mqloss"] {
        (1..=20).for_each(|n| world.place(fixture, &format!("{fixture}/SU{n}/Y/M")));
        world.run(&format!("import {fixture} --tag from={fixture}"));
    }
    let promote = |release: u64| {
        let tag = ["from=mqloss", "from=scaler_robust"][release as usize % 2];
        server.post("/v1/channels/production/releases", &json!({ "tags": [tag] })).ok();
        assert_eq!(server.get("/v1/resolve/SU1/Y/M").ok()["release"], release);
    };
    promote(1);
    eventually("the replica has the first release", || {
        replica.get("/v1/resolve/SU1/Y/M").status == 200
    });
    let items: Vec<_> = (1..=20)
        .map(|n| json!({ "flight": format!("SU{n}"), "class": "M", "history": [1] }))
        .collect();
    std::thread::scope(|scope| {
        scope.spawn(|| (2..=30).for_each(promote));
        eventually("the replica has the last release", || {
            let reply = replica.predict(&items);
            let release = reply["release"].as_u64().unwrap();
            assert_eq!(each(&reply["results"], "version"), json!(vec![2 - release % 2; 20]));
            release == 30
        });
    });
}
