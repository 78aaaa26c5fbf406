use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::harness::*;

const GC: &str = "gc --older-than 0s --apply";

on_both_stores!(gc_frees_only_what_nothing_needs);

fn gc_frees_only_what_nothing_needs(world: &World) {
    let _server = world.serve(&[]);
    world.with_a_run();
    for weeks in [2, 3] {
        world.run(&format!(
            "train --family pickup --weeks {weeks} --flight PX100 --promote production"
        ));
    }
    for content in ["old", "previous", "routed"] {
        world.publish_text("SU1/Y/M", content, "--promote production");
    }
    world.publish_text("SU1/Y/M", "proposed", "");
    world.publish_text("SU1/Y/M", "never released", "");
    world.run("protect production");
    world.run("promote production SU1/Y/M@4");

    let before = world.stored().len();
    assert_eq!(world.run("gc --older-than 1h --apply")["blobs"], 0);
    let dry = world.run("gc --older-than 0s");
    assert_eq!(
        (&dry["versions"], world.stored().len()),
        (&json!(["PX100/*/*@2", "SU1/Y/M@1", "SU1/Y/M@5"]), before)
    );
    assert_eq!(world.run(GC)["versions"], dry["versions"]);
    assert_eq!(json!(before - world.stored().len()), dry["blobs"]);
    assert_eq!((&world.run(GC)["blobs"], &world.run("verify")["ok"]), (&json!(0), &json!(true)));

    world.run("protect production --lift");
    assert_eq!(world.run("show SU1/Y/M@1")["version"], 1);
    world.refuses("rollback production --to 4", "freed");
    world.refuses("download SU1/Y/M@1 --out gone", "freed");
    world.publish_text("SU1/Y/M", "old", "");
    world.run("rollback production --to 4");
    world.run("download SU1/Y/M@1 --out back");
    assert_eq!(
        (world.read("back/model.txt"), &world.run("verify")["ok"]),
        ("old".into(), &json!(true))
    );
}

#[test]
fn gc_never_takes_bytes_from_a_concurrent_publish() {
    let world = World::new();
    let server = world.serve(&[]);
    let done = AtomicBool::new(false);
    let freed = std::thread::scope(|scope| {
        let collector = scope.spawn(|| {
            let collect =
                || server.post("/v1/gc", &json!({ "older_than_seconds": 0, "apply": true })).ok();
            let rounds =
                std::iter::repeat_with(collect).take_while(|_| !done.load(Ordering::Relaxed));
            rounds.map(|gone| gone["blobs"].as_u64().unwrap()).sum::<u64>()
        });
        let publisher = scope.spawn(|| {
            for round in 0..20 {
                // The same bytes again, while the last round's are being freed.
                world.write("model.txt", format!("content {}", round / 2));
                let published = server.run(&world, "publish SU1/Y/M model.txt --family external");
                let id = format!("SU1/Y/M@{}", published["version"]);
                let download =
                    world.command(&format!("download {id} --out {round}")).output().unwrap();
                let error = String::from_utf8_lossy(&download.stderr);
                assert!(download.status.success() || error.contains("freed"), "{error}");
                assert_eq!(server.run(&world, "verify")["findings"], json!([]));
            }
        });
        let published = publisher.join();
        done.store(true, Ordering::Relaxed);
        published.unwrap();
        collector.join().unwrap()
    });
    assert!(freed >= 10);
    assert_eq!(world.run("verify")["findings"], json!([]));
}

#[test]
fn an_interrupted_gc_is_finished_by_the_next() {
    let world = World::new();
    let _server = world.serve(&[]);
    let [left, restored] =
        ["left", "restored"].map(|content| world.publish_text("SU1/Y/M", content, ""));
    world.run(GC);
    // What a gc leaves that is killed between its commit and its deletions.
    world.sql("UPDATE freed_blobs SET deleted = false");
    std::fs::create_dir_all(world.blob(&left).parent().unwrap()).unwrap();
    std::fs::write(world.blob(&left), "left").unwrap();
    world.publish_text("SU1/Y/M", "restored", "--promote production");
    assert_eq!(world.run("verify")["ok"], true);
    world.run(GC);
    assert_eq!([world.blob(&left).exists(), world.blob(&restored).exists()], [false, true]);
}

#[test]
fn a_backup_moves_a_registry_to_other_storage() {
    let world = World::new();
    let server = world.serve(&[]);
    world.with_a_run();
    world.publish_text("SU1/Y/M", "freed", "--note tab\\t");
    world.run(GC);
    world.run("checkpoint --out kept.json");
    world.run("backup saved");
    let (saved, kept) = (world.path("saved"), world.path("kept.json"));
    world.refuses("restore saved", "in use");
    world.run("runs export 1 --out run.csv");

    for target in [Some(World::new()), World::outside()].into_iter().flatten() {
        assert_eq!(succeeds(target.command("restore").arg(&saved))["ok"], true);
        assert_eq!(succeeds(target.command("verify --checkpoint").arg(&kept))["ok"], true);
        target.run("runs export 1 --out run.csv");
        assert_eq!(target.read("run.csv"), world.read("run.csv"));
        let moved = target.serve(&[]);
        assert_eq!(Reply::to(moved.request("GET", "/v1/channels", &server.token)).status, 200);
        assert_eq!(target.run("run --days 14")["digest"], world.run("runs show 1")["digest"]);
    }

    let weights = &world.run("show PX100/*/*@1")["manifest"]["weights"];
    damage(&world.blob(weights));
    assert_eq!(world.fail("backup partial")["damaged"], json!([weights]));
    let rest = World::new().fail(&format!("restore {}", world.path("partial").display()));
    assert_eq!(each(&rest["findings"], "subject"), json!([weights]));

    damage(&saved.join("releases.tsv"));
    let target = World::new();
    target.refuses(&format!("restore {}", saved.display()), "releases.tsv is missing or damaged");
    assert_eq!(target.run("log"), json!([]));
}

#[test]
fn a_mistyped_data_directory_neither_verifies_nor_backs_up() {
    let world = World::new();
    for line in ["verify", "backup copy", "checkpoint", "gc --older-than 1d"] {
        world.refuses(&format!("{line} --data-dir dta"), "holds no registry");
    }
    assert!(!world.path("dta").exists() && !world.path("copy").exists());
}
