//! What was stored once keeps opening.

use serde_json::Value;

use crate::harness::*;

#[test]
fn every_kept_backup_restores_verifies_and_forecasts_as_it_did() {
    let kept: Vec<_> = repository()
        .join("tests/fixtures/backups")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(!kept.is_empty());
    for folder in kept {
        let world = World::new();
        assert_eq!(succeeds(world.command("restore").arg(folder.join("backup")))["ok"], true);
        assert_eq!(
            succeeds(world.command("verify --checkpoint").arg(folder.join("checkpoint.json")))["ok"],
            true
        );
        let _postgres = world.serve(&[]);
        for channel in ["pickup", "pooled", "prophet", "autoformer"] {
            let then: Value = serde_json::from_slice(
                &std::fs::read(folder.join(format!("{channel}.json"))).unwrap(),
            )
            .unwrap();
            let question = format!("PX100 2027-01-05 --channel {channel}");
            assert_eq!(world.run(&format!("forecasts {question}"))["forecasts"], then["forecasts"]);
            world.run(&format!("run --days 7 --channel {channel}"));
            let now = world.run(&format!("forecasts {question}"));
            assert_ne!(now["run"], then["run"]);
            let figures = |reply: &Value| numbers(&reply["forecasts"][0]["cumulative"]);
            assert_close(&figures(&now), &figures(&then), 1e-3);
        }
    }
}
