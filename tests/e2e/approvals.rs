use serde_json::{Value, json};

use crate::harness::*;

/// `production` is protected and serves the first of three versions.
fn protected(world: &World) -> Server {
    let server = world.serve(&[]);
    world.publish_text("SU1/Y/M", "one", "--promote production");
    world.publish_text("SU1/Y/M", "two", "");
    world.publish_text("SU1/Y/M", "three", "");
    world.run("protect production");
    server
}

fn serving(server: &Server) -> Value {
    server.get("/v1/resolve/SU1/Y/M").ok()["version"].clone()
}

#[test]
fn a_protected_channel_needs_a_real_second_person() {
    let world = World::new();
    let server = protected(&world);
    let run = |token: &str, line: &str| server.command(&world, token, line);
    let refusal = |token: &str, line: &str| {
        let output = run(token, line).output().unwrap();
        assert!(!output.status.success(), "{line}");
        String::from_utf8(output.stderr).unwrap()
    };
    let (author, approver) = (world.token("author", "admin"), world.token("second", "approver"));
    let [wanted, rival] = [2, 3].map(|version| {
        succeeds(&mut run(&author, &format!("promote production SU1/Y/M@{version}")))["proposal"].clone()
    });
    assert_eq!(serving(&server), 1);

    let approve = &format!("approve {wanted}");
    let issue = |token: &str, owner: &str| {
        succeeds(&mut run(token, &format!("token create {owner} --role admin")))["token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let puppet = issue(&author, "puppet");
    assert!(refusal(&author, approve).contains("someone else"));
    assert!(refusal(&world.token("AUTHOR", "approver"), approve).contains("someone else"));
    assert!(refusal(&puppet, approve).contains("stems from author"));
    assert!(refusal(&issue(&puppet, "its-puppet"), approve).contains("stems from author"));
    world.refuses(approve, "in-process");
    assert_eq!(world.run("log --kind access_refused").as_array().unwrap().len(), 5);
    let other_changes = &world.run(&format!("proposals {rival}"))["digest"];
    assert!(
        refusal(&approver, &format!("{approve} --digest {}", other_changes.as_str().unwrap()))
            .contains("have the digest")
    );

    succeeds(&mut run(&approver, approve));
    assert_eq!(serving(&server), 2);
    let release = &world.run("history SU1/Y/M")["periods"][1]["release"];
    assert_eq!([&release["released_by"], &release["approved_by"]], ["author", "second"]);
    assert!(refusal(&approver, approve).contains("already been approved"));
    assert!(refusal(&approver, &format!("approve {rival}")).contains("moved on"));
    assert_eq!(each(&world.run("proposals"), "status"), json!(["stale", "approved"]));

    // Only a release that was itself approved can be returned to alone.
    let back = succeeds(&mut run(&author, "rollback production"))["proposal"].clone();
    assert_eq!(serving(&server), 2);
    succeeds(&mut run(&approver, &format!("approve {back}")));
    assert_eq!(server.run(&world, "rollback production --to 2")["created"], true);
    assert_eq!(serving(&server), 2);
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn promote_options_only_propose_and_lifting_is_logged() {
    let world = World::new();
    let server = protected(&world);
    world.publish_text("SU1/Y/M", "four", "--promote production");
    world.place("mqloss", "fleet/SU1/Y/M");
    world.run("import fleet --promote production");
    world.airline("--flights 1 --classes 1 --days 30");
    world.run("train --family pickup --promote production");
    world.run("promote staging SU1/Y/M@2");
    world.run("promote production --from staging");
    let proposals = world.run("proposals --status open");
    assert_eq!((proposals.as_array().unwrap().len(), serving(&server)), (4, json!(1)));

    assert_eq!(
        world.run(&format!("reject {} --reason no", proposals[0]["proposal"]))["status"],
        "rejected"
    );
    world.run("protect production --lift --reason outage");
    assert_eq!(world.run("log --kind protection_lifted")[0]["detail"]["reason"], "outage");
    assert_eq!(world.run("promote production SU1/Y/M@3")["created"], true);
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn quarantine_keeps_a_version_out_of_every_new_release() {
    let world = World::new();
    let server = world.serve(&[]);
    world.publish_text("SU1/Y/M", "bad", "--promote production");
    world.run("promote staging --from production");
    world.publish_text("SU1/Y/M", "good", "--promote production");
    world.run("promote classic SU1/Y/M@2");
    world.run("protect classic");
    let proposal = server.run(&world, "promote classic SU1/Y/M@1")["proposal"].clone();
    world.run("quarantine SU1/Y/M@1 --reason leaked");
    for line in
        ["promote production SU1/Y/M@1", "rollback production", "promote production --from staging"]
    {
        world.refuses(line, "quarantine");
    }
    let approver = world.token("second", "approver");
    let approve = server.request("POST", &format!("/v1/proposals/{proposal}/approve"), &approver);
    assert!(Reply::to(approve.json(&json!({}))).text.contains("quarantine"));
    assert_eq!(world.run("resolve SU1/Y/M --channel classic")["version"], 2);
    assert_eq!(world.run("log --kind access_refused").as_array().unwrap().len(), 4);
    world.run("quarantine SU1/Y/M@1 --lift");
    assert_eq!(world.run("rollback production")["created"], true);
    assert_eq!(world.run("verify")["ok"], true);
}
