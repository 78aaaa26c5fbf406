//! The stated limits: what is at one is taken, and what is far past it costs little to refuse.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const MEMORY_MIB: u64 = 1024;

/// `attempt` gives a refusal's text, if there was one.
#[track_caller]
fn holds(limit: usize, far_over: usize, cause: &str, attempt: impl Fn(usize) -> Option<String>) {
    assert_eq!(attempt(limit), None);
    let refusal = attempt(far_over).expect("it was taken");
    assert!(refusal.contains(cause), "{refusal}");
}

fn refusal(reply: Reply) -> Option<String> {
    assert!(reply.status < 500, "{}", reply.text);
    (reply.status != 200).then_some(reply.text)
}

fn outcome(world: &World, server: &Server, line: &str) -> Option<String> {
    let output = server.command(world, &server.token, line).output().unwrap();
    (!output.status.success())
        .then(|| String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into())
}

#[test]
fn the_memory_cap_is_enforced() {
    let world = World::with_memory_cap(64);
    let fill = |size| {
        let mut dd = Command::new("dd");
        world.surround(dd.args(["if=/dev/zero", "of=/dev/null", "count=1", size])).output().unwrap()
    };
    assert_eq!([fill("bs=32M"), fill("bs=128M")].map(|done| done.status.success()), [true, false]);
}

#[test]
fn of_requests() {
    let world = World::with_memory_cap(MEMORY_MIB);
    let server = world.serve(&[]);
    world.with_a_run();
    let post = |path: &str, body: String| {
        refusal(Reply::to(
            server
                .request("POST", path, &server.token)
                .header("content-type", "application/json")
                .body(body),
        ))
    };
    let items = |item: &str, count| format!(r#"{{"items": [{}]}}"#, vec![item; count].join(","));
    holds(100_000, 5_000_000, "100000 items", |count| post("/v1/predict", items("{}", count)));
    let far = r#"{"flight": "SU1", "class": "M", "horizon": 10000}"#;
    holds(1_000, 100_000, "horizons", |count| post("/v1/predict", items(far, count)));
    let distant = r#"{"flight": "SU1", "class": "M", "departure": "2030-01-01"}"#;
    holds(13_698, 100_000, "horizons", |count| post("/v1/forecast", items(distant, count)));
    server.run(&world, "publish SU1/Y/M fixture:defaults_small --promote production");
    let infer = |rows: usize, names: Vec<String>| {
        let tensor = |name| json!({ "name": name, "shape": [rows, 1], "datatype": "FP32", "data": vec![1; rows] });
        let inputs: Vec<_> = names.into_iter().chain(["history".into()]).map(tensor).collect();
        post("/v2/models/SU1.Y.M/infer", json!({ "inputs": inputs }).to_string())
    };
    holds(64, 10_000, "64 inputs", |count| infer(1, (0..count).map(|n| n.to_string()).collect()));
    holds(32, 100_000, "names", |rows| infer(rows, vec!["x".repeat(1 << 20)]));
    holds(10, 2_000_000, "100000 series", |rows| infer(rows, Vec::new()));
    holds(1_000, 20_000, "manifest", |files| {
        let file = |n| json!({ "name": format!("{n:0900}"), "digest": paxcast_api::Digest::of("x"), "size": 1 });
        let manifest =
            json!({ "family": "external", "sources": Value::from_iter((0..files).map(file)) });
        world.publish_text("SU9/Y/M", "x", "");
        let versions = json!([{ "scope": "SU9/Y/M", "manifest": manifest }]).to_string();
        let form = reqwest::multipart::Form::new().text("versions", versions);
        let reply =
            Reply::to(server.request("POST", "/v1/versions", &server.token).multipart(form));
        reply.text.contains("error").then_some(reply.text)
    });
    for (path, limit) in [
        ("/v1/predict", 128 << 20),
        ("/v1/gc", 32 << 20),
        ("/v1/bookings/streams", 256 << 20),
        ("/v1/bookings/imports", 300 << 30),
    ] {
        holds(limit, limit * 100, "413", |bytes| {
            Some(status_line(&mut server.begin(path, bytes))).filter(|line| !line.contains("100"))
        });
    }
    let annotate = |edit: Value| {
        refusal(Reply::to(
            server.request("PATCH", "/v1/versions/PX100/*/*/1", &server.token).json(&edit),
        ))
    };
    holds(16 << 10, 16 << 20, "note", |bytes| annotate(json!({ "note": "x".repeat(bytes) })));
    holds(256, 100_000, "256", |count| {
        annotate(json!({ "tags": Value::from_iter((0..count).map(|n| (format!("t{n}"), "x"))) }))
    });
    holds(730, 60_000, "730", |days| outcome(&world, &server, &format!("run --days {days}")));
    holds(10_000, 60_000, "10000", |count| {
        outcome(&world, &server, &format!("run --days 7 --shard 1/{count}"))
    });
}

#[test]
fn of_files() {
    let world = World::with_memory_cap(MEMORY_MIB);
    let server = world.serve(&[]);
    let import = |text: String| {
        world.write("rows.csv", text);
        outcome(&world, &server, "bookings import rows.csv --dry-run")
    };
    let (header, row) = (HEADER.trim(), "SU1,2027-02-01,Y,M,2027-01-01,1");
    holds((1 << 20) - 100, 100 << 20, "1048576 bytes", |bytes| {
        import(format!("{header},remark\n{row},{}\n", "x".repeat(bytes)))
    });
    holds(4_090, 100_000, "4096", |more| {
        let names: String = (0..more).map(|n| format!(",c{n}")).collect();
        import(format!("{header}{names}\n{row}{}\n", ",".repeat(more)))
    });
    holds(49, 100_000, "column", |lines| {
        import(format!("{}{header}\n{row}\n", "a title\n".repeat(lines)))
    });
    holds(3_660, 9_000, "3660", |days| {
        import(format!(
            "{HEADER}SU1,2027-02-01,Y,M,{},1\n",
            days_after("2027-02-01", -(days as i64))
        ))
    });
    let rows = |count, row: fn(usize) -> String| {
        import(HEADER.to_owned() + &(0..count).map(row).collect::<String>())
    };
    holds(1_000, 100_000, "1000", |keys| {
        rows(keys, |n| format!("SU1,2027-02-01,Y,M{n},2027-01-01,1\n"))
    });
    holds(100_000, 500_000, "100000", |flights| {
        rows(flights, |n| format!("F{n}X,2027-02-01,Y,M,2027-01-01,1\n"))
    });
}

#[test]
fn of_models() {
    let world = World::with_memory_cap(MEMORY_MIB);
    let server = world.serve(&[]);
    let days = (0..600).map(|day| format!("{},{}\n", days_after("2025-01-01", day), day % 7));
    world.write("sales.csv", "ds,y\n".to_owned() + &days.collect::<String>());
    let series = |options: String| {
        outcome(&world, &server, &format!("series sales.csv --out out.csv {options}"))
    };
    holds(100_000, 100_000_000, "100000", |days| {
        series(format!("--horizon {days} --uncertainty-samples 0"))
    });
    holds(500, 60_000, "500", |count| {
        series(format!("--horizon 1 --n-changepoints {count} --changepoint-prior-scale 0.001"))
    });
    holds(10_000, 10_000_000, "10000", |count| {
        series(format!("--horizon 1 --uncertainty-samples {count}"))
    });
    holds(480, 60_000, "1000", |order| series(format!("--horizon 1 --yearly-seasonality {order}")));
    world.refuses("series sales.csv --horizon 1 --out new.csv --plot new.csv", "overwrite");
    let hours = (0..200_000)
        .map(|n| format!("{} {:02}:00,{}\n", days_after("2000-01-01", n / 24), n % 24, n % 7));
    world.write("sales.csv", "ds,y\n".to_owned() + &hours.collect::<String>());
    assert!(
        series("--horizon 1 --yearly-seasonality 480".into()).unwrap().contains("aggregate them")
    );

    let attempt = |line: String| outcome(&world, &server, &line);
    world.airline("--flights 1 --classes 1 --days 60");
    let trained = server.run(&world, "train --family prophet --promote production");
    let key = trained["versions"][0]["scope"].as_str().unwrap();
    holds(10_000, 10_000_000, "10000", |days| attempt(format!("predict {key} --horizon {days}")));
    holds(64, 10_000, "64", |count| {
        let feature = |n| {
            format!(
                "[[feature]]\nname = 'f{n}'\naggregate = 'sum'\nof = 'seats'\ndays = 7\nby = ['class']\n"
            )
        };
        world.write("f.toml", (0..count).map(feature).collect::<String>());
        attempt("features f.toml --departures 2027-01-10 --out f.csv".into())
    });
    let weights = world.path("model/Autoformer_0.safetensors");
    holds(2_048, 100_000_000, "2048", |length| {
        world.place("defaults_small", "model");
        edit_header(&weights, |header| {
            let text = &mut header["__metadata__"]["hyper_parameters"];
            *text = text
                .as_str()
                .unwrap()
                .replace(r#"input_size": 28"#, &format!(r#"input_size": {length}"#))
                .into();
        });
        attempt("publish SU1/Y/M model".into())
    });
    std::fs::File::create(&weights).unwrap().set_len(100 << 30).unwrap();
    assert!(attempt("publish SU1/Y/M model".into()).unwrap().contains("exceeds the limit"));
}

#[test]
fn what_postgres_cannot_hold_is_the_callers_fault() {
    let world = World::new();
    let server = world.serve(&[]);
    world.with_a_run();
    for reply in [
        server.post("/v1/channels/production/releases", &json!({ "tags": ["a\0"] })),
        server.get("/v1/lineage/trace/PX100/Y/M/-9999-01-01"),
    ] {
        assert!((400..500).contains(&reply.status), "{}", reply.text);
    }
}
