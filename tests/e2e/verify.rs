use std::io::{Read, Write};

use paxcast_api::LogEntry;
use serde_json::json;

use crate::harness::*;

/// A table, what an administrator does to it, and words of the finding.
const ALTERATIONS: &[(&str, &str, &str)] = &[
    ("log", "UPDATE log SET actor = 'a forger' WHERE seq = 2", "log entry 2: does not match"),
    ("log", "DELETE FROM log WHERE seq = 3", "log entry 4: does not follow"),
    (
        "log",
        "UPDATE log SET seq = -seq WHERE seq IN (2, 3); UPDATE log SET seq = 5 + seq WHERE seq < 0",
        "does not follow",
    ),
    ("log", "DELETE FROM log WHERE seq = (SELECT max(seq) FROM log)", "log: ends with"),
    (
        "manifests",
        "UPDATE manifests SET manifest = replace(manifest, '\"weeks\":8', '\"weeks\":9')",
        "PX100/*/*@1: its manifest",
    ),
    ("versions", "UPDATE versions SET published_by = 'a forger'", "publisher is a forger"),
    ("versions", "UPDATE versions SET cutoff = cutoff - 1", "PX100/*/*@1"),
    ("version_datasets", "DELETE FROM version_datasets WHERE scope = 'PX101/*/*'", "PX101/*/*@1"),
    ("dataset_imports", "DELETE FROM dataset_imports", "link to import 1"),
    (
        "annotations",
        "INSERT INTO annotations VALUES ('PX100/*/*', 1, '{}', '{}', 'fine')",
        "this annotation",
    ),
    (
        "routes",
        "UPDATE routes SET version = 7 WHERE scope = 'PX100/*/*'",
        "production PX100/*/*: the route's version is 7",
    ),
    (
        "route_changes",
        "DELETE FROM route_changes WHERE scope = 'PX100/*/*'",
        "production@1: the set of changes",
    ),
    ("releases", "UPDATE releases SET approved_by = 'someone'", "approver is someone"),
    ("channels", "UPDATE channels SET protected = true", "this protection"),
    ("tokens", "UPDATE tokens SET role = 'reader'", "role is reader"),
    ("imports", "UPDATE imports SET replaces = true", "import:1"),
    (
        "booking_chunks",
        "UPDATE booking_chunks SET events = set_byte(events, 6, 99)",
        "import:1: its stored rows",
    ),
    ("runs", "UPDATE runs SET as_of = as_of - 1", "run:1: the run's inputs"),
    (
        "forecasts",
        "UPDATE forecasts SET finals = set_byte(finals, 5, 255 - get_byte(finals, 5))",
        "run:1 PX100: its forecasts",
    ),
    (
        "forecast_days",
        "UPDATE forecast_days SET figures = set_byte(figures, 1, 255 - get_byte(figures, 1))",
        "its daily figures",
    ),
];

fn findings(world: &World, line: &str) -> String {
    let output = world.command(line).output().unwrap();
    assert!(!output.status.success(), "`{line}` found nothing");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn verify_names_whatever_an_administrator_alters() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.with_a_run();
    for (table, alteration, finding) in ALTERATIONS {
        world.sql(&format!("CREATE TABLE public.before AS TABLE {table}"));
        world.tamper(alteration);
        let found = findings(&world, "verify");
        assert!(found.contains(finding), "{alteration}\n{found}");
        world.tamper(&format!(
            "DELETE FROM {table}; INSERT INTO {table} TABLE public.before; DROP TABLE public.before"
        ));
    }
    assert_eq!(world.run("verify")["ok"], true);
    let weights = &world.run("show PX100/*/*@1")["manifest"]["weights"];
    damage(&world.blob(weights));
    assert_eq!(each(&world.fail("verify")["findings"], "subject"), json!([weights]));
}

#[test]
fn verify_notices_an_alteration_that_was_used_and_then_undone() {
    let world = World::new();
    let _server = world.serve(&[]);
    for content in ["one", "two", "three"] {
        world.publish_text("SU1/Y/M", content, "");
    }
    world.run("promote production SU1/Y/M@1");
    world.run("protect production");
    world.run("quarantine SU1/Y/M@3");
    world.tamper("UPDATE channels SET protected = false; DELETE FROM quarantines; UPDATE routes SET version = 2");
    world.run("promote production SU1/Y/M@3");
    world.tamper("UPDATE channels SET protected = true WHERE release > 0; INSERT INTO quarantines VALUES ('SU1/Y/M', 3)");
    let found = findings(&world, "verify");
    for problem in
        ["nobody approved it", "which was in quarantine", "that no release had made", "3 problems"]
    {
        assert!(found.contains(problem), "{found}");
    }
}

#[test]
fn the_database_refuses_to_rewrite_history() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.with_a_run();
    for table in [
        "log",
        "versions",
        "manifests",
        "releases",
        "route_changes",
        "imports",
        "booking_chunks_2026",
        "forecast_days_1",
    ] {
        for statement in [format!("DELETE FROM {table}"), format!("TRUNCATE {table} CASCADE")] {
            assert!(world.try_sql(&statement).unwrap_err().to_string().contains("is history"));
        }
    }
    assert!(
        world.try_sql("UPDATE log SET actor = ''").unwrap_err().to_string().contains("is history")
    );
}

#[test]
fn a_checkpoint_exposes_a_consistent_rewrite_or_shortening() {
    let world = World::new();
    let _server = world.serve(&[]);
    let job = world.run("token create job --role reader");
    let key = world.run("checkpoint --out kept.json")["public_key"].clone();
    let check = format!("verify --checkpoint kept.json --public-key {}", key.as_str().unwrap());
    world.refuses("checkpoint --out kept.json", "cannot write");
    world.token("later", "reader");
    assert_eq!(world.run(&check)["ok"], true);
    assert!(
        findings(&world, "verify --checkpoint kept.json --public-key 00").contains("was signed by")
    );

    let mut log: Vec<LogEntry> = serde_json::from_value(world.run("log --oldest-first")).unwrap();
    let set_head = |LogEntry { seq, hash, .. }: &LogEntry| {
        world.tamper(&format!("UPDATE log_head SET seq = {seq}, hash = '\\x{}'", hash.hex()));
    };
    world.tamper(&format!(
        "DELETE FROM log WHERE seq > {0}; DELETE FROM tokens WHERE id > {0}",
        job["id"]
    ));
    log[1].subject = "nobody".into();
    log[1].hash = log[1].computed_hash();
    world.tamper(&format!(
        "UPDATE log SET subject = 'nobody', hash = '\\x{}' WHERE seq = 2",
        log[1].hash.hex()
    ));
    world.tamper("UPDATE tokens SET owner = 'nobody' WHERE id = 2");
    set_head(&log[1]);
    assert_eq!(world.run("verify")["ok"], true);
    assert!(findings(&world, &check).contains("rewritten"));

    world.tamper("DELETE FROM log WHERE seq = 2; DELETE FROM tokens WHERE id = 2");
    set_head(&log[0]);
    assert_eq!(world.run("verify")["ok"], true);
    assert!(findings(&world, &check).contains("shortened"));

    world.write("kept.json", world.read("kept.json").replace("\"seq\": 2", "\"seq\": 0"));
    assert!(findings(&world, &check).contains("signature is not valid"));
}

/// Copies `from` to `altered.zip`, with each file as `edit` returns it.
fn repack(world: &World, from: &str, mut edit: impl FnMut(&str, Vec<u8>) -> Option<Vec<u8>>) {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(world.path(from)).unwrap()).unwrap();
    let mut altered =
        zip::ZipWriter::new(std::fs::File::create(world.path("altered.zip")).unwrap());
    for index in 0..archive.len() {
        let (mut file, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        let name = file.name().unwrap().into_owned();
        if let Some(bytes) = edit(&name, bytes) {
            altered.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            altered.write_all(&bytes).unwrap();
        }
    }
    altered.finish().unwrap();
}

#[test]
fn bundles_verify_offline_here_and_by_an_independent_program() {
    let [world, auditor] = [World::new(), World::new()];
    let _server = world.serve(&[]);
    world.with_a_run();
    world.run("annotate PX100/*/*@1 --note ünïcode --metric small=1e-7 --metric whole=2");
    world.token("unrelated", "reader");
    let python = std::env::var_os("AUDITOR_PYTHON");
    if python.is_none() {
        skip("AUDITOR_PYTHON is not set, so only paxcast checks the bundles; `make test` sets it");
    }
    let verdicts = |name: &str| {
        let ours = auditor.command("verify --bundle").arg(world.path(name)).output().unwrap();
        let theirs = python.as_ref().map(|python| {
            let script = repository().join("tests/check_bundle.py");
            std::process::Command::new(python).arg(script).arg(world.path(name)).output().unwrap()
        });
        [Some(ours), theirs].into_iter().flatten()
    };
    let weights = world.run("show PX100/*/*@1")["manifest"]["weights"]
        .as_str()
        .unwrap()
        .replace("sha256:", "objects/");
    for (index, subject) in ["PX100/*/*@1", "production@1", "run:1"].into_iter().enumerate() {
        let name = &format!("{index}.zip");
        world.run(&format!("evidence {subject} --out bare{name}"));
        world.run(&format!("evidence {subject} --with-bytes --out {name}"));
        verdicts(name)
            .chain(verdicts(&format!("bare{name}")))
            .for_each(|output| assert!(output.status.success(), "{output:?}"));

        let is_refused = || {
            verdicts("altered.zip")
                .for_each(|output| assert!(!output.status.success(), "{subject}: {output:?}"))
        };
        repack(&world, name, |file, bytes| {
            Some(if file == weights { [&bytes[..], b" "].concat() } else { bytes })
        });
        is_refused();
        repack(&world, name, |file, bytes| (file != weights).then_some(bytes));
        is_refused();
        repack(&world, name, |file, bytes| {
            assert!(!String::from_utf8_lossy(&bytes).contains("unrelated"));
            Some(if file == "log.jsonl" {
                String::from_utf8(bytes).unwrap().replace("ünïcode", "unicode").into()
            } else {
                bytes
            })
        });
        is_refused();
    }
    // The true chain as digests, and then an invented entry that claims the checkpoint's number.
    let log: Vec<LogEntry> = serde_json::from_value(world.run("log --oldest-first")).unwrap();
    let published = log.iter().find(|entry| entry.subject == "PX100/*/*@1").unwrap();
    let mut invented =
        LogEntry { seq: log.len() as i64, actor: "a forger".into(), ..published.clone() };
    invented.hash = invented.computed_hash();
    let forged: String = log
        .iter()
        .map(|entry| json!(entry.body_digest()))
        .chain([json!(invented)])
        .map(|line| format!("{line}\n"))
        .collect();
    repack(&world, "bare0.zip", |file, bytes| {
        Some(if file == "log.jsonl" { forged.clone().into() } else { bytes })
    });
    verdicts("altered.zip").for_each(|output| assert!(!output.status.success(), "{output:?}"));
    assert!(!auditor.data.exists());
    world.refuses("evidence run:9 --out none.zip", "there is no run:9");
}
