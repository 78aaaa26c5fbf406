use serde_json::{Value, json};

use crate::harness::*;

pub fn item(flight: &str, case: &Value) -> Value {
    json!({
        "flight": flight, "cabin": "Y", "class": "M",
        "history": case["y"], "exogenous": case["futr_exog"], "available_mask": case["available_mask"],
    })
}

on_both_stores!(every_fixture_matches_through_import_release_and_http);

fn every_fixture_matches_through_import_release_and_http(world: &World) {
    let names: Vec<_> = fixtures()
        .read_dir()
        .unwrap()
        .map(|e| e.unwrap().file_name().into_string().unwrap())
        .collect();
    names.iter().for_each(|name| world.place(name, &format!("fleet/{name}/Y/M")));
    let server = world.serve(&[]);
    assert_eq!(
        server.run(world, "import fleet --library-version 1.7.2 --promote production")["created"],
        names.len()
    );

    let all: Vec<_> = names
        .iter()
        .flat_map(|name| cases(name).into_iter().map(move |case| (name, case)))
        .collect();
    let reply =
        server.predict(&all.iter().map(|(name, case)| item(name, case)).collect::<Vec<_>>());
    assert_eq!(reply["release"], 1);
    for (index, (name, case)) in all.iter().enumerate() {
        let (result, history) = (&reply["results"][index], numbers(&case["y"]));
        assert_eq!(result["scope"], format!("{}/Y/M", name.to_uppercase()));
        let tolerance = if history.iter().all(|y| *y == history[0]) { 1e-2 } else { 1e-3 };
        for (column, expected) in case["expected"].as_object().unwrap() {
            assert_close(&numbers(&result["outputs"][column]), &numbers(expected), tolerance);
        }
        assert_eq!(
            &server.predict(&[item(name, case)])["results"][0],
            result,
            "alone differs from batched"
        );
    }
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_bad_item_fails_alone_and_names_its_cause() {
    let world = World::new();
    let server = world.serve(&[]);
    world.write("notes.txt", "any file");
    server.run(&world, "publish SU1/Y/M fixture:defaults_small --promote production");
    server.run(&world, "publish SU2/Y/M fixture:futr_exog --promote production");
    server.run(&world, "publish SU3/Y/M notes.txt --family external --promote production");
    let of = |flight: &str, history: Value| json!({ "flight": flight, "class": "M", "history": history });
    let mut short = of("SU2", json!([1]));
    short["exogenous"] = json!({ "weekend": [0], "fare": [0] });
    let bad = [
        (of("SU9", json!([1])), "no_route", "SU9/M"),
        (of("SU1", json!([])), "invalid_input", "history is empty"),
        (of("SU1", json!([1, null])), "invalid", "history[1]"),
        (of("SU1", json!([1e39])), "invalid", "finite"),
        (of("SU1", json!([3e38, -3e38])), "invalid_input", "not finite"),
        (of("СУ1", json!([1])), "invalid", "Cyrillic"),
        (of("SU2", json!([1])), "invalid_input", "weekend is missing"),
        (short, "invalid_input", "needs 15"),
        (of("SU3", json!([1])), "not_runnable", "external"),
        (json!(7), "invalid", "invalid type"),
    ];
    for (item, code, cause) in bad {
        let results = &server.predict(&[item, of("su 001", json!([1, 2]))])["results"];
        assert_eq!(results[0]["error"]["code"], code, "{results}");
        assert!(results[0]["error"]["message"].as_str().unwrap().contains(cause), "{results}");
        assert_eq!(results[1]["scope"], "SU1/Y/M");
    }
    let python = Reply::to(
        server
            .request("POST", "/v1/predict", &server.token)
            .body(r#"{"items": [{"history": [NaN]}]}"#),
    );
    assert!(python.status == 400 && python.text.contains("not finite"), "{python:?}");
}

#[test]
fn the_cli_reads_a_history_however_it_was_saved() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.run("publish SU1/Y/M fixture:defaults_small --promote production");
    let predict = |text: &str| {
        world.write("history", text);
        world.run("predict SU1/Y/M --history history")["outputs"].clone()
    };
    let clean = predict("[3, 0, 1.5, -1]");
    for text in [
        r#"{"history": [3, 0, 1.5, -1]}"#,
        "3\r\n0\r\n\r\n1,5\r\n-1",
        "3, 0, 1.5, -1\n",
        "\u{feff}Bookings of SU1\n\nDate;Y\n04.01.2027;-1\n01.01.2027;3\n02.01.2027;0\n03.01.2027;1,5\n;\n",
    ] {
        assert_eq!(predict(text), clean, "{text:?}");
    }
    for (text, cause) in [
        ("y\n1\nNaN\n2", "line 3"),
        ("1\nx", "value 2"),
        ("3,,1,2", "value 2"),
        (r#"{"y": [1], "mask": [1]}"#, "mask"),
        ("ds,y\n2027-01-01,1\n2027-01-02,1\n2027-01-04,1", "missing between lines 3 and 4"),
        ("a,b\n1,2", "no column called y"),
    ] {
        world.write("history", text);
        world.refuses("predict SU1/Y/M --history history", cause);
    }

    world.run("publish SU2/Y/M fixture:futr_exog --promote production");
    let case = &cases("futr_exog")[0];
    let (y, columns) = (numbers(&case["y"]), &case["futr_exog"]);
    let row = |t: usize| {
        format!(
            "{},{},{}\n",
            y.get(t).map_or(String::new(), f64::to_string),
            columns["fare"][t],
            columns["weekend"][t]
        )
    };
    world.write(
        "history",
        format!("y,fare,weekend\n{}", (0..y.len() + 14).map(row).collect::<String>()),
    );
    let outputs = &world.run("predict SU2/Y/M --history history")["outputs"];
    assert_close(&numbers(&outputs["Autoformer"]), &numbers(&case["expected"]["Autoformer"]), 1e-3);
}

#[test]
fn damage_is_an_error_for_that_item_until_it_is_republished() {
    let world = World::new();
    let server = world.serve(&[]);
    let fixtures = ["defaults_small", "mqloss", "odd_lengths", "scaler_robust"];
    let blobs: Vec<_> = (1..)
        .zip(fixtures)
        .map(|(n, fixture)| {
            server
                .run(&world, &format!("publish SU{n}/Y/M fixture:{fixture} --promote production"));
            world.blob(&server.run(&world, &format!("show SU{n}/Y/M@1"))["manifest"]["weights"])
        })
        .collect();
    damage(&blobs[0]);
    std::fs::remove_file(&blobs[1]).unwrap();
    std::fs::copy(&blobs[3], &blobs[2]).unwrap();

    let items: Vec<_> = (1..=4).map(|n| item(&format!("SU{n}"), &cases("mqloss")[0])).collect();
    let codes = || each(&each(&server.predict(&items)["results"], "error"), "code");
    assert_eq!(codes(), json!(["damaged", "damaged", "damaged", null]));
    assert_eq!(world.fail("verify")["findings"].as_array().unwrap().len(), 3);
    world.refuses("download SU1/Y/M@1 --out copy", "no longer match");

    for (n, fixture) in (1..).zip(fixtures) {
        assert_eq!(
            server.run(&world, &format!("publish SU{n}/Y/M fixture:{fixture}"))["created"],
            false
        );
    }
    assert_eq!(codes(), json!([null, null, null, null]));
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_sweep_stays_within_the_cache_and_spares_the_models_in_use() {
    let world = World::new();
    for n in 1..=100u8 {
        world.place("scaler_robust", &format!("fleet/SU{n}/Y/M"));
        let path = world.path(&format!("fleet/SU{n}/Y/M/Autoformer_0.safetensors"));
        let mut bytes = std::fs::read(&path).unwrap();
        *bytes.iter_mut().nth_back(3).unwrap() = n;
        std::fs::write(path, bytes).unwrap();
    }
    let server = world.serve(&["--cache-size", "300kB"]);
    server.run(&world, "import fleet --promote production");
    let items: Vec<_> = (1..=100).map(|n| item(&format!("SU{n}"), &cases("mqloss")[0])).collect();

    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| server.predict(&items[..1])))
    });
    assert_eq!(server.metric("paxcast_model_loads_total"), 1.0);
    assert_eq!(server.predict(&items), server.predict(&items));
    let loads = server.metric("paxcast_model_loads_total");
    assert!(loads > 150.0 && server.metric("paxcast_cache_bytes") <= 300e3);
    server.predict(&items[..1]);
    assert_eq!(server.metric("paxcast_model_loads_total"), loads);
}
