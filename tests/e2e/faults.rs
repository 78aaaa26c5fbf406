//! Crashes, a full disk and bad clients. `make faults` runs these at full size.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use reqwest::multipart::Form;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::*;

const WORK: [&str; 5] = ["publish", "promote", "import", "run", "gc"];
const SCOPES: usize = 20;
const ROWS: u64 = 1000;

fn sized(quick: usize, full: usize) -> usize {
    if std::env::var_os("FULL_FAULTS").is_some() { full } else { quick }
}

fn line_of(world: &World, work: &str, round: usize) -> String {
    match work {
        "publish" => {
            world.write("model.txt", format!("{round}\n").repeat(100_000));
            "publish SU1/Y/M model.txt --family external".into()
        }
        "promote" => format!("promote staging --tag set={}", round % 2),
        "import" => {
            let day = days_after("2020-01-01", round as i64);
            let rows = (0..ROWS).map(|row| format!("PX10{},{day},Y,M,{day},1\n", row % 2));
            world.write("rows.csv", HEADER.to_owned() + &rows.collect::<String>());
            "bookings import rows.csv".into()
        }
        "run" => "run --days 14".into(),
        _ => "gc --older-than 0s --apply".into(),
    }
}

fn served_release(server: &Server) -> Value {
    server.get("/v1/resolve/ZZ1/Y/M?channel=staging").ok()["release"].clone()
}

fn assert_kept(server: &Server, work: &str, reply: &Value) {
    match work {
        "publish" => {
            let found = server.get(&format!("/v1/versions/SU1/Y/M/{}", reply["version"])).ok();
            assert_eq!(found["digest"], reply["digest"]);
        }
        "promote" => assert_eq!(served_release(server), reply["release"]),
        "import" => {
            let imports = server.get("/v1/bookings/imports?limit=1").ok();
            assert_eq!(imports["items"][0]["import"], reply["imports"][0]["import"]);
        }
        "run" => {
            assert_eq!(server.get(&format!("/v1/runs/{}", reply["run"])).ok()["status"], "complete")
        }
        _ => assert!(reply["blobs"].is_u64()),
    }
}

fn assert_whole(world: &World, server: &Server) {
    let routes = server.run(world, "routes staging");
    let versions = each(&routes, "version");
    assert_eq!(versions, json!(vec![&versions[0]; SCOPES]));
    let partial = format!(
        "SELECT FROM imports WHERE import > 1 AND rows <> {ROWS} UNION ALL
         SELECT FROM runs WHERE status = 'complete' AND flights <> (SELECT count(*) FROM run_flights f WHERE f.run = runs.run)"
    );
    assert_eq!(world.sql(&partial), 0);
    assert_eq!(server.run(world, "verify")["findings"], json!([]));
}

#[test]
fn nothing_acknowledged_is_lost_to_a_kill_and_nothing_is_left_half_done() {
    let world = World::new();
    let mut server = world.serve_at(&format!("127.0.0.1:{}", spare_port()), &[]);
    world.with_a_run();
    for set in 0..2 {
        (1..=SCOPES)
            .for_each(|n| _ = world.write(&format!("set/ZZ{n}/Y/M/model"), set.to_string()));
        world.run(&format!("import set --family external --tag set={set} --promote staging"));
    }
    let usual = WORK.map(|work| {
        let (line, began) = (line_of(&world, work, 0), Instant::now());
        server.run(&world, &line);
        began.elapsed()
    });

    let (rounds, mut acknowledged) = (sized(15, 200), 0);
    for round in 1..=rounds {
        let (work, victim) = (WORK[round % 5], ["server", "command", "Postgres"][round % 3]);
        let line = line_of(&world, work, round) + " --json";
        let mut command = match victim {
            "command" => world.command(&line),
            _ => server.command(&world, &server.token, &line),
        };
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        // The golden ratio spreads the kills evenly, from a command's start to just past its end.
        std::thread::sleep(usual[round % 5].mul_f64((round as f64 * 0.618_034).fract() * 1.2));
        match victim {
            "command" => child.kill().unwrap(),
            "server" => {
                server.stop(Signal::KILL);
                server = world.serve_at(server.address(), &[]);
            }
            _ => processes_in(&world.socket_folder())
                .into_iter()
                .for_each(|pid| _ = kill_process(pid, Signal::KILL)),
        }
        let output = child.wait_with_output().unwrap();
        eventually("the server has its database", || server.get("/v1/versions").status == 200);
        println!("round {round}: {victim} killed during {work}, {}", output.status);
        if output.status.success() {
            let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
            if (victim, work) == ("command", "promote") {
                eventually("the server hears of it", || {
                    served_release(&server) == reply["release"]
                });
            }
            assert_kept(&server, work, &reply);
            acknowledged += 1;
        }
        assert_whole(&world, &server);
    }
    println!("{acknowledged} of {rounds} were acknowledged");
    assert_ne!(acknowledged, 0);
}

#[test]
fn readers_see_a_large_release_whole_or_not_at_all() {
    let (world, flights) = (World::new(), sized(100, 2_000));
    let server = world.serve(&[]);
    let scopes: Vec<_> =
        (1..=flights).flat_map(|flight| ('A'..='T').map(move |class| (flight, class))).collect();
    for (set, fixture) in ["mqloss", "scaler_robust"].into_iter().enumerate() {
        let id = format!(
            "AA1/Y/M@{}",
            server.run(&world, &format!("publish AA1/Y/M fixture:{fixture}"))["version"]
        );
        let manifest = &server.run(&world, &format!("show {id}"))["manifest"];
        for some in scopes.chunks(500) {
            let version = |(flight, class): &(_, _)| json!({ "scope": format!("SU{flight}/Y/{class}"), "manifest": manifest, "annotations": { "tags": { "set": set.to_string() } } });
            let form = Form::new()
                .text("versions", Value::from_iter(some.iter().map(version)).to_string());
            Reply::to(server.request("POST", "/v1/versions", &server.token).multipart(form)).ok();
        }
    }
    let promote = |release: u64| {
        let tags = [format!("set={}", release % 2)];
        server.post("/v1/channels/production/releases", &json!({ "tags": tags })).ok();
    };
    promote(1);
    let item = |(flight, class): &(_, _)| json!({ "flight": format!("SU{flight}"), "class": class, "history": [1] });
    let items: Vec<_> = scopes.iter().step_by(scopes.len() / 50).map(item).collect();
    std::thread::scope(|scope| {
        let releases = scope.spawn(|| (2..=8).for_each(promote));
        while !releases.is_finished() {
            let reply = server.predict(&items);
            assert_eq!(
                each(&reply["results"], "version"),
                json!(vec![1 + reply["release"].as_u64().unwrap() % 2; 50])
            );
        }
    });
    assert_eq!(server.predict(&items)["release"], 8);
}

/// Runs a script that may mount small disks, and gives its errors. `$0` is paxcast.
fn with_mounts(world: &World, script: &str) -> Option<String> {
    // In a user namespace, root would lose its way into Postgres' folder.
    let spaces = if rustix::process::geteuid().is_root() { "-m" } else { "-rm" };
    let probe =
        Command::new("unshare").args([spaces, "mount", "-t", "tmpfs", "none", "/mnt"]).status();
    if !probe.is_ok_and(|status| status.success()) {
        skip("it needs a namespace in which to mount a small disk");
        return None;
    }
    let mut shell = Command::new("unshare");
    shell.args([spaces, "timeout", "90", "sh", "-ec", script]).arg(world.command("").get_program());
    let output = world.surround(&mut shell).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn a_full_store_is_named_and_leaves_nothing_behind() {
    let world = World::new();
    let _postgres = world.serve(&[]);
    world.write("large", vec![1; 3 << 20]);
    world.write("small", vec![2; 1 << 20]);
    let script = r#"mount -t tmpfs -o size=2m none data/store
        "$0" publish SU1/Y/M large --family external && exit 1
        "$0" publish SU1/Y/M small --family external
        "$0" verify"#;
    if let Some(errors) = with_mounts(&world, script) {
        assert!(errors.contains("No space left"), "{errors}");
        assert_eq!(each(&world.run("versions"), "version"), json!([1]));
    }
}

#[test]
fn a_full_database_refuses_an_import_and_takes_it_once_there_is_room() {
    if !rustix::process::geteuid().is_root() {
        return skip("only root can start Postgres on a disk that it has mounted");
    }
    let world = World::new();
    world.run("generate --flights 2 --out airline.csv");
    let script = r#"export PAXCAST_DATA_DIR=small
        mkdir -p small/postgres
        mount -t tmpfs -o size=100m none small/postgres
        "$0" publish SU1/Y/M airline.csv --family external
        fallocate -l $(($(df --output=avail -k small/postgres | tail -n 1) - 500))K small/postgres/ballast
        "$0" bookings import airline.csv && exit 1
        rm small/postgres/ballast
        "$0" bookings import airline.csv --json | grep '"import": 1,'
        "$0" show SU1/Y/M@1
        "$0" verify"#;
    if let Some(errors) = with_mounts(&world, script) {
        assert!(errors.contains("No space left"), "{errors}");
    }
}

#[test]
fn a_client_that_leaves_or_trickles_stores_nothing_and_holds_nothing() {
    let world = World::new();
    let server = world.serve(&[]);
    let rows = format!("{HEADER}SU1,2027-02-01,Y,M,2027-01-01,1\n");
    let [mut leaving, mut trickling] =
        [(); 2].map(|()| server.begin("/v1/bookings/imports", 1 << 20));
    for stream in [&mut leaving, &mut trickling] {
        assert!(status_line(stream).contains("100"));
        stream.write_all(rows.as_bytes()).unwrap();
    }
    drop(leaving);
    assert_eq!(world.import("SU2,2027-02-01,Y,M,2027-01-01,1\n", "")["import"], 1);
    trickling.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    eventually("the trickle is cut off", || {
        trickling.peek(&mut [0]).is_ok() || trickling.write_all(b"\n").is_err()
    });
    assert!(status_line(&mut trickling).contains("400"));
    assert_eq!(each(&world.run("bookings list"), "import"), json!([1]));
}
