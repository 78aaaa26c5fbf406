use paxcast_api::Digest;
use paxcast_api::client::{Client, Content, Upload, Uploader};
use paxcast_models::neuralforecast::{Folder, Hints};
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(files_of_any_size_come_back_as_they_were, refused_uploads_leave_nothing);

#[test]
fn the_same_content_is_the_same_version() {
    let world = World::new();
    let _server = world.serve(&[]);
    let first = world.run("publish su0100/y/m fixture:mqloss --code-revision abc");
    assert_eq!(world.run("publish SU100/Y/M fixture:odd_lengths")["version"], 2);

    // Saving again shuffles the headers and nothing else.
    world.place("mqloss", "again");
    edit_header(&world.path("again/Autoformer_0.safetensors"), |_| {});
    edit_header(&world.path("again/dataset.safetensors"), |_| {});
    let again = world.run("publish SU100/Y/M again --code-revision def");
    assert_eq!(
        (&again["version"], &again["digest"], &again["created"]),
        (&json!(1), &first["digest"], &json!(false))
    );
    assert_eq!(each(&world.run("versions --latest"), "version"), json!([1]));

    let manifest = &world.run("show SU100/Y/M@1")["manifest"];
    let saved = Digest::of(std::fs::read(model("mqloss").join("dataset.safetensors")).unwrap());
    assert_eq!(
        (&manifest["code_revision"], &manifest["datasets"][0]["digest"]),
        (&json!("abc"), &json!(saved))
    );
    assert_eq!(json!(Digest::of_json(manifest)), first["digest"]);
    assert_eq!(world.run("publish SU100/Y/M again --input curve")["version"], 3);
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn versions_are_searched_annotated_and_compared() {
    let world = World::new();
    let server = world.serve(&[]);
    world.write("march.csv", "a,b\n");
    world.run("publish SU1/Y/M fixture:mqloss --tag week=1 --metric mae=0.5 --dataset validation=march.csv");
    world.run("publish SU1/Y/M fixture:odd_lengths --tag week=2 --tag best=");
    world.run("publish SU10/C/* march.csv --family external --param depth=3 --tag week=2");
    let found = |filter: &str| {
        let versions = world.run(&format!("versions {filter}"));
        let ids = versions
            .as_array()
            .unwrap()
            .iter()
            .map(|v| format!("{}@{}", v["scope"].as_str().unwrap(), v["version"]));
        ids.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(found("--flight su01"), "SU1/Y/M@1 SU1/Y/M@2");
    assert_eq!(found("--cabin c"), "SU10/C/*@1");
    assert_eq!(found("--class M --tag week=2"), "SU1/Y/M@2");
    assert_eq!(found("--tag best --tag week"), "SU1/Y/M@2");
    assert_eq!(found("--family external"), "SU10/C/*@1");
    assert_eq!(found("--dataset march.csv"), "SU1/Y/M@1");

    let page = server.get("/v1/versions?limit=2").ok();
    let rest = server
        .get(&format!("/v1/versions?limit=2&cursor={}", page["next_cursor"].as_str().unwrap()))
        .ok();
    assert_eq!(
        (each(&rest["items"], "scope"), &rest["next_cursor"]),
        (json!(["SU10/C/*"]), &Value::Null)
    );

    let noted = world.run("annotate SU1/Y/M@1 --remove-tag week --metric mae=0.25 --note '<b>;--");
    assert_eq!(noted, json!({ "tags": {}, "metrics": { "mae": 0.25 }, "note": "'<b>;--" }));
    assert_eq!(
        world.run("log --kind version_annotated --subject SU1/Y/M --limit 1")[0]["detail"],
        noted
    );
    let differences = &world.run("compare SU1/Y/M@1 SU1/Y/M@2")["differences"];
    assert!(
        differences
            .as_array()
            .unwrap()
            .contains(&json!({ "field": "hyperparameters.input_size", "a": 32, "b": 27 }))
    );
    assert!(world.text("show SU10/C/*@1").contains("depth = 3"));
    world.refuses("show SU1/Y/M@9", "no version SU1/Y/M@9");
}

fn files_of_any_size_come_back_as_they_were(world: &World) {
    let server = world.serve(&[]);
    let large: Vec<u8> = (0..10_000_000u32).flat_map(u32::to_le_bytes).collect();
    world.write("model/deep/large.bin", &large);
    world.write("model/empty", "");
    world.write("secret.csv", "not to be stored");
    server
        .run(world, "publish */*/* model --family external --dataset train=secret.csv --hash-only");
    server.run(world, "download */*/*@1 --out copy");
    assert!(std::fs::read(world.path("copy/deep/large.bin")).unwrap() == large);
    assert_eq!(
        (
            world.read("copy/empty").len(),
            files_below(&world.path("copy")).len(),
            world.stored().len()
        ),
        (0, 2, 2)
    );

    let secret = Digest::of("not to be stored");
    world.refuses(&format!("download {secret} --out data.csv"), "only the hash");
    world.run("publish SU1/Y/M fixture:scaler_robust --dataset train=secret.csv");
    world.run(&format!("download {secret} --out data.csv"));
    assert_eq!(world.read("data.csv"), "not to be stored");
    assert_eq!(each(&world.run("datasets"), "versions"), json!([2]));
    world.refuses("download */*/*@1 --out copy", "exists already");
}

#[test]
fn a_large_damaged_file_never_arrives() {
    let world = World::new();
    let server = world.serve(&[]);
    let bytes = vec![7; 34 << 20];
    world.write("large.bin", &bytes);
    server.run(&world, "publish */*/* large.bin --family external");
    damage(&world.blob(&json!(Digest::of(&bytes))));
    let request = server.request(
        "GET",
        &format!("/v1/versions/*/*/*/1/files/{}", Digest::of(&bytes)),
        &server.token,
    );
    assert!(RUNTIME.block_on(async { request.send().await?.bytes().await }).is_err());
    world.refuses("download */*/*@1 --out copy", "damaged");
    assert!(files_below(&world.path("copy")).is_empty());
}

fn refused_uploads_leave_nothing(world: &World) {
    let server = world.serve(&[]);
    let good = Folder::open(&model("mqloss"), None).unwrap().convert(Hints::default()).unwrap();
    let publish = |weights: &[u8], stated: Digest, edit: &dyn Fn(&mut Value)| {
        let mut manifest = json!({ "family": "autoformer", "hyperparameters": good.hyperparameters, "weights": stated });
        edit(&mut manifest);
        let form = Form::new()
            .text("versions", json!([{ "scope": "SU1/Y/M", "manifest": manifest }]).to_string());
        let form = form.part(stated.hex(), Part::bytes(weights.to_vec()));
        let reply =
            Reply::to(server.request("POST", "/v1/versions", &server.token).multipart(form)).json;
        reply["results"].get(0).unwrap_or(&reply)["error"]["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let (weights, digest) = (&good.weights[..], Digest::of(&good.weights));
    let mut spoiled = good.weights.clone();
    spoiled.last_chunk_mut::<4>().unwrap().copy_from_slice(&f32::INFINITY.to_le_bytes());
    let escape = json!({ "family": "external", "sources": [{ "name": "../x", "digest": digest, "size": weights.len() }] });
    for (message, cause) in [
        (publish(weights, Digest::of("other"), &|_| {}), "hash to"),
        (publish(&weights[..9000], Digest::of(&weights[..9000]), &|_| {}), "truncated"),
        (publish(&spoiled, Digest::of(&spoiled), &|_| {}), "non-finite"),
        (
            publish(weights, digest, &|m| m["hyperparameters"]["h"] = json!(11)),
            "h is 11, the weights have 10",
        ),
        (
            publish(weights, digest, &|m| m["weights"] = json!(Digest::of("absent"))),
            "were not sent",
        ),
        (publish(weights, digest, &|m| *m = escape.clone()), "relative path"),
    ] {
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
    let mismatched = server
        .request("PUT", &format!("/v1/blobs/{digest}"), &server.token)
        .body(vec![0; 33 << 20]);
    assert_eq!(Reply::to(mismatched).error(), (422, "digest_mismatch"));
    assert_eq!((world.stored(), world.run("versions")), (vec![], json!([])));
    assert_eq!(publish(weights, digest, &|_| {}), "");
}

#[test]
fn concurrent_publishers_get_every_number_once() {
    let world = World::new();
    let server = world.serve(&[]);
    let publish = |n: u32| {
        let (digest, size) = (Digest::of(n.to_string()), n.to_string().len());
        let manifest = json!({ "family": "external", "sources": [{ "name": "n", "digest": digest, "size": size }] });
        let versions = json!([{ "scope": "SU1/Y/M", "manifest": manifest }]).to_string();
        let send = || {
            let form =
                Form::new().text("versions", versions.clone()).text(digest.hex(), n.to_string());
            Reply::to(server.request("POST", "/v1/versions", &server.token).multipart(form))
        };
        // On a slow disk the last ones wait too long for a connection, and try again as clients do.
        let reply = std::iter::repeat_with(send).take(5).find(|reply| reply.status != 503);
        reply.unwrap().ok()["results"][0]["version"].as_u64().unwrap()
    };
    let mut numbers: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..64).map(|n| scope.spawn(move || publish(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    numbers.sort_unstable();
    assert_eq!(numbers, (1..=64).collect::<Vec<_>>());
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_file_that_vanishes_fails_only_its_own_version() {
    let world = World::new();
    let server = world.serve(&[]);
    let upload = |name: &str| {
        let (digest, size) = (Digest::of(name), name.len() as u64);
        let manifest = json!({ "family": "external", "sources": [{ "name": name, "digest": digest, "size": size }] });
        let version =
            serde_json::from_value(json!({ "scope": "SU1/Y/M", "manifest": manifest })).unwrap();
        Upload { version, contents: [(digest, Content::File(world.path(name), size))].into() }
    };
    world.write("kept", "kept");
    let outcomes = RUNTIME.block_on(async {
        let client = Client::new(&server.url, &server.token).unwrap();
        Uploader::new(&client, false).publish(vec![upload("gone"), upload("kept")]).await.unwrap()
    });
    assert!(outcomes[0].as_ref().unwrap_err().message.contains("gone: No such file"));
    assert_eq!(outcomes[1].as_ref().unwrap().version, 1);
}
