use serde_json::json;

use crate::harness::*;

on_both_stores!(an_import_names_every_failure_and_resumes);

fn an_import_names_every_failure_and_resumes(world: &World) {
    let _server = world.serve(&[]);
    for folder in ["SU1/Y/M", "SU1/Y/B", "SU2/Y/M", "su02/y/m", "SU3/Y/М", "SU4/M", ".git/Y/M"] {
        world.place("defaults_small", &format!("fleet/{folder}"));
    }
    world.place("legacy_1_7_0", "fleet/SU5/C/J");
    world.write("fleet/SU1/Y/B/Autoformer_0.safetensors", "cut short");
    world.write("fleet/SU1/Y/K/notes.txt", "no model here");
    world.write("fleet/logs/today.txt", "");

    let rehearsal = world.fail("import fleet --promote production --dry-run");
    assert_eq!((&rehearsal["usable"], world.stored().len()), (&json!(2), 0));

    let report = world.fail("import fleet --promote production");
    assert_eq!(
        each(&report["failed"], "folder"),
        json!(["SU1/Y/B", "SU1/Y/K", "SU2/Y/M", "SU3/Y/М", "SU4/M", "su02/y/m"])
    );
    assert_eq!(
        each(&report["failed"], "scope"),
        json!(["SU1/Y/B", "SU1/Y/K", "SU2/Y/M", null, null, "SU2/Y/M"])
    );
    let causes = [
        "truncated",
        "no neuralforecast model",
        "su02/y/m is also",
        "Cyrillic",
        "does not match",
        "SU2/Y/M is also",
    ];
    for (index, cause) in causes.into_iter().enumerate() {
        assert!(
            report["failed"][index]["error"]["message"].as_str().unwrap().contains(cause),
            "{report}"
        );
    }
    assert_eq!((&report["created"], &report["unmatched"]), (&json!(2), &json!(["logs"])));
    assert_eq!(world.run("routes"), json!([]));
    assert_eq!(
        world.fail("import fleet --promote staging --allow-failures")["release"]["added"],
        2
    );

    world.place("mqloss", "fleet/SU1/Y/B");
    for folder in ["SU1/Y/K", "su02", "SU3", "SU4"] {
        std::fs::remove_dir_all(world.path("fleet").join(folder)).unwrap();
    }
    let report = world.run("import fleet --promote production");
    assert_eq!(
        (&report["created"], &report["existing"], &report["release"]["added"]),
        (&json!(2), &json!(2), &json!(4))
    );
    world.write("empty/logs/today.txt", "");
    world.refuses("import empty", "folders like logs");
}

#[test]
fn what_the_files_leave_open_is_asked_for() {
    let world = World::new();
    let _server = world.serve(&[]);
    let (statistics, several) =
        ("fixture:../choices/saved_statistics", "fixture:../choices/several_models");
    world.refuses(&format!("publish SU1/Y/M {statistics}"), "--library-version");
    world.refuses(&format!("publish SU1/Y/M {statistics} --library-version 1.7.2"), "--series");
    world.refuses(&format!("publish SU1/Y/M {several}"), "--model");
    world.refuses(&format!("publish SU1/Y/M {several} --model MLP"), "the model MLP");
    assert!(world.stored().is_empty());
    world.run(&format!("publish SU1/Y/M {statistics} --library-version 1.7.2 --series b"));
    world.run(&format!("publish SU1/Y/M {several} --model Second"));
    let manifest = &world.run("show SU1/Y/M@1")["manifest"];
    assert_eq!(
        (&manifest["library_version"], &manifest["datasets"][0]["name"]),
        (&json!("1.7.2"), &json!("dataset.pkl"))
    );
}
