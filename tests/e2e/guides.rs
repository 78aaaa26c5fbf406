//! The guides' commands, run as a reader would run them.

use std::process::Command;

use crate::harness::*;

fn follow(guide: &str) {
    let world = World::new();
    for (fixture, folder) in [
        ("late", "models/PX100/Y/M"),
        ("early", "models/PX100/Y/Q"),
        ("late", "models/PX101/Y/M"),
        ("late_retrained", "retrained/PX100/Y/M"),
    ] {
        for file in files_below(&repository().join("cli/demo").join(fixture)) {
            world.write(
                &format!("{folder}/{}", file.file_name().unwrap().display()),
                std::fs::read(&file).unwrap(),
            );
        }
    }
    std::fs::create_dir(world.path("bin")).unwrap();
    std::os::unix::fs::symlink(world.command("").get_program(), world.path("bin/paxcast")).unwrap();

    let text =
        std::fs::read_to_string(repository().join(format!("docs/guides/{guide}.md"))).unwrap();
    let blocks: Vec<_> =
        text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(blocks.len() > 2);
    let setup = "PATH=$PWD/bin:$PATH; trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT\n";
    let mut shell = Command::new("bash");
    shell
        .args(["-ec", &(setup.to_owned() + &blocks.concat())])
        .env("PORT", spare_port().to_string());
    let output = world.surround(&mut shell).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn ml_team() {
    follow("ml-team");
}

#[test]
fn forecast_jobs() {
    follow("forecast-jobs");
}

#[test]
fn auditors() {
    follow("auditors");
}

#[test]
fn from_folders() {
    follow("from-folders");
}
