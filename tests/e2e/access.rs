use serde_json::json;

use crate::harness::*;

const EVERYONE: &str = "reader publisher approver auditor admin";

/// The roles that may call a route; none if it needs no token.
fn allowed(method: &str, path: &str) -> &'static str {
    match (method, path.trim_start_matches("/v1/")) {
        (_, "/health/live" | "/health/ready" | "/v2/health/live" | "/v2/health/ready") => "",
        ("GET", "log" | "tokens" | "checkpoint" | "evidence") | ("POST", "verify") => {
            "approver auditor admin"
        }
        (
            "GET",
            "datasets/{digest}/content"
            | "blobs/{digest}"
            | "bookings/rejects"
            | "bookings/events/{flight}"
            | "bookings/imports/{import}/rejects",
        ) => "publisher auditor admin",
        ("GET", _) | ("POST", "predict" | "forecast") => EVERYONE,
        (_, path) if path.ends_with("/infer") => EVERYONE,
        (_, path)
            if ["/releases", "/rollback", "/reject"].iter().any(|end| path.ends_with(end)) =>
        {
            "publisher approver admin"
        }
        (_, path) if path.ends_with("/approve") || path.ends_with("/quarantine") => {
            "approver admin"
        }
        (_, path) if path == "gc" || path.ends_with("/protection") => "admin",
        (_, path) if path.starts_with("tokens") || path.starts_with("settings") => "admin",
        _ => "publisher admin",
    }
}

#[test]
fn every_route_admits_exactly_its_roles() {
    let world = World::new();
    let server = world.serve(&[]);
    let tokens: Vec<_> = EVERYONE.split(' ').map(|role| (role, world.token(role, role))).collect();
    let mut refusals = 0;
    for (path, item) in server.get("/openapi.json").ok()["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let roles = allowed(&method, path);
            let status = |token: &str| {
                Reply::to(server.request(&method, &path.replace(['{', '}'], ""), token)).status
            };
            assert_eq!(status("") == 401, !roles.is_empty(), "{method} {path} without a token");
            for (role, token) in tokens.iter().filter(|_| !roles.is_empty()) {
                let status = status(token);
                assert!(status != 401 && status < 500, "{method} {path} as {role}: {status}");
                assert_eq!(status != 403, roles.contains(role), "{method} {path} as {role}");
                refusals += usize::from(status == 403);
            }
        }
    }
    assert!(refusals > 20);
    assert_eq!(world.run("log --kind access_refused").as_array().unwrap().len(), refusals);
}

#[test]
fn a_reader_cannot_reach_a_dataset_through_its_version() {
    let world = World::new();
    let server = world.serve(&[]);
    world.run("publish SU1/Y/M fixture:mqloss");
    let manifest = &world.run("show SU1/Y/M@1")["manifest"];
    let reader = world.token("job", "reader");
    let status = |digest: &serde_json::Value| {
        let path = format!("/v1/versions/SU1/Y/M/1/files/{}", digest.as_str().unwrap());
        Reply::to(server.request("GET", &path, &reader)).status
    };
    assert_eq!(
        [status(&manifest["weights"]), status(&manifest["datasets"][0]["digest"])],
        [200, 404]
    );
    world.write("own/model.bin", "weights");
    world.write("own/sales.csv", "passengers");
    world.run("publish SU2/Y/M own --family external --dataset train=own/sales.csv");
    assert_eq!(
        each(&world.run("show SU2/Y/M@1")["manifest"]["sources"], "name"),
        json!(["model.bin"])
    );
}

#[test]
fn tokens_are_hashed_expire_and_can_be_revoked() {
    let world = World::new();
    let server = world.serve(&[]);
    assert!(server.log().contains("paxcast token create"));
    let call = |token: &str| Reply::to(server.request("GET", "/v1/channels", token));
    let [here, elsewhere] =
        ["a", "b"].map(|owner| world.run(&format!("token create {owner} --role reader")));
    let secret = |issued: &serde_json::Value| issued["token"].as_str().unwrap().to_owned();
    assert_eq!(
        [call(&secret(&here)).status, call(&secret(&elsewhere)).status, call("pax_wrong").status],
        [200, 200, 401]
    );

    server.run(&world, &format!("token revoke {}", here["id"]));
    assert!(call(&secret(&here)).text.contains("revoked"));
    world.run(&format!("token revoke {}", elsewhere["id"]));
    eventually("the server learns of the revocation", || call(&secret(&elsewhere)).status == 401);
    let brief = server.run(&world, "token create c --role reader --expires 10s");
    eventually("the token expires", || call(&secret(&brief)).text.contains("expired"));
    assert_eq!(brief["issued_by"], json!("operator"));

    for table in ["tokens", "log", "idempotency_keys"] {
        assert_eq!(
            world.sql(&format!("SELECT FROM {table} t WHERE t::text LIKE '%{}%'", secret(&brief))),
            0
        );
    }
    assert!(!server.log().contains(&server.token));
}

#[test]
fn a_url_and_a_token_go_together() {
    let mut world = World::new();
    for (name, value) in [("PAXCAST_URL", "http://127.0.0.1:1"), ("PAXCAST_TOKEN", "pax_")] {
        world.env = vec![(name, value.into())];
        world.refuses("channels", "set both, or neither");
    }
    world.env = vec![("PAXCAST_STORE_URL", "s3://bucket".into())];
    world.refuses("channels", "AWS_ACCESS_KEY_ID");
    assert!(!world.socket_folder().exists());
}
