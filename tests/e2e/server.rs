use std::io::Write;
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn the_committed_description_is_the_served_one() {
    let world = World::new();
    let server = world.serve(&[]);
    let served = Reply::to(server.request("GET", "/openapi.json", "")).ok();
    let (path, text) = (repository().join("openapi/openapi.json"), format!("{served:#}\n"));
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "the API changed; run `make openapi`");
    for reference in text.split("\"$ref\": \"#").skip(1).map(|rest| rest.split('"').next().unwrap())
    {
        assert!(served.pointer(reference).is_some(), "{reference} is not defined");
    }
    for page in ["/docs", "/docs/swagger-initializer.js"] {
        let page = Reply::to(server.request("GET", page, ""));
        assert!(page.status == 200 && !page.text.contains("https://"), "{page:?}");
    }
}

#[test]
fn errors_have_one_shape_and_an_id_that_the_log_has_too() {
    let world = World::new();
    let server = world.serve(&[]);
    let items = vec![json!(0); paxcast_api::MAX_BATCH_ITEMS + 1];
    for (reply, expected) in [
        (server.get("/v3"), (404, "not_found")),
        (server.get("/v1/predict"), (405, "method_not_allowed")),
        (server.get("/v1/resolve/SU1/Y/M"), (404, "no_route")),
        (server.get("/v1/resolve/SU1/Y/M?departure=soon"), (422, "invalid")),
        (server.get("/v1/versions?tag=%00"), (422, "invalid")),
        (
            server.post("/v1/predict", &json!({ "chanel": "staging", "items": [] })),
            (422, "invalid"),
        ),
        (server.post("/v1/predict", &json!({ "items": items })), (413, "too_large")),
    ] {
        assert_eq!(reply.error(), expected);
        let id = reply.headers["x-request-id"].to_str().unwrap();
        assert_eq!(reply.json["error"]["request_id"], id);
        let lines = server
            .log()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>();
        assert!(lines.iter().any(|line| line["request_id"] == id && line["status"] == expected.0));
    }
    let mut huge = server.begin("/v1/predict", paxcast_api::MAX_BATCH_BYTES + 1);
    assert!(status_line(&mut huge).contains("413"));
    assert_eq!(
        server.metric(r#"paxcast_http_request_seconds_count{route="/v1/predict",status="413"}"#),
        2.0
    );
}

#[test]
fn overload_is_refused_and_passes() {
    let world = World::new();
    let server = world.serve(&[]);
    let mut large = [(); 2].map(|()| server.begin("/v1/predict", (128 << 20) - (256 << 10)));
    large.iter_mut().for_each(|stream| assert!(status_line(stream).contains("100")));
    let refused = server.post("/v1/predict", &json!({ "items": [] }));
    assert_eq!(
        (refused.error(), refused.headers["retry-after"].as_bytes()),
        ((429, "overloaded"), &b"1"[..])
    );
    assert_eq!(server.get("/health/ready").status, 200);
    drop(large);
    eventually("there is room again", || {
        server.post("/v1/predict", &json!({ "items": [] })).status == 200
    });
}

#[test]
fn stopping_lets_requests_finish() {
    let world = World::new();
    let mut server = world.serve(&[]);
    let body = br#"{"items": []}"#;
    let mut stream = server.begin("/v1/predict", body.len());
    assert!(status_line(&mut stream).contains("100"));
    server.signal(Signal::TERM);
    eventually("it stops listening", || TcpStream::connect(server.address()).is_err());
    stream.write_all(body).unwrap();
    assert!(status_line(&mut stream).contains("200"));
    assert!(server.stop(Signal::TERM).success());
}

#[test]
fn the_demo_and_the_completions_work_anywhere() {
    let world = World::new();
    let commands = each(&world.run("demo")["steps"], "command").to_string();
    assert!(commands.contains("paxcast rollback") && !world.data.exists());
    assert!(world.text("completions bash").contains("--library-version"));
    assert_eq!(world.fail("promote")["error"]["code"], "bad_request");
}
