use serde_json::json;

use crate::harness::*;

fn weekly(day: i64) -> i64 {
    20 + day / 10 + [0, 1, 4, 2, 8, 6, 3][day as usize % 7]
}

fn table(header: &str, row: impl Fn(&str, i64, String) -> String) -> String {
    let rows = (0..120)
        .flat_map(|day| ["a", "b"].map(|name| row(name, day, days_after("2026-01-01", day))));
    format!("{header}\n{}", rows.collect::<String>())
}

#[test]
fn files_as_people_save_them_and_raw_rows_give_the_clean_result() {
    let world = World::new();
    world.write(
        "clean.csv",
        table("unique_id,ds,y", |name, day, date| format!("{name},{date},{}\n", weekly(day))),
    );
    world.run("series clean.csv --horizon 14 --out clean-out.csv");
    let clean = rows(&world.path("clean-out.csv"));
    assert_eq!(
        clean[0].keys().collect::<Vec<_>>(),
        ["ds", "unique_id", "yhat", "yhat_lower", "yhat_upper"]
    );
    let yhat: Vec<f64> = clean[..14].iter().map(|row| row["yhat"].parse().unwrap()).collect();
    assert_close(&yhat, &(120..134).map(|day| weekly(day) as f64).collect::<Vec<_>>(), 0.03);
    assert!(!world.data.exists());

    let european = |date: &str| date.rsplit('-').collect::<Vec<_>>().join("/");
    let untidy = table("Sales by day\n\nUnique ID;DS;Y", |name, day, date| {
        format!("{name};{};{},0\n\n", european(&date), weekly(day))
    });
    let raw = table("unique_id,at,n", |name, day, date| {
        format!("{name},{date} 18:30,3\n{name},{date} 07:00,{}\n", weekly(day) - 3)
    });
    for (content, options) in
        [(untidy, ""), (raw, "--date at --value n --aggregate sum --workers 1")]
    {
        world.write("other.csv", content);
        world.run(&format!("series other.csv --horizon 14 --out out.csv {options}"));
        assert_eq!(world.read("out.csv"), world.read("clean-out.csv"));
    }
    world.run("series other.csv --date at --value n --aggregate mean --freq month --horizon 2 --out months.parquet");
    assert_eq!(rows(&world.path("months.parquet"))[1]["ds"], "2026-06-01");
}

#[test]
fn broken_series_are_named_and_the_rest_written() {
    let world = World::new();
    let sound = table("unique_id,ds,y", |name, day, date| {
        format!(
            "{name},{date},{}\n",
            if day % 9 == 3 { "NA".into() } else { weekly(day).to_string() }
        )
    });
    let broken = "short,2026-01-01,1\ntext,2026-01-01,many\ntwice,2026-01-01,1\ntwice,2026-01-01,2\nundated,soon,1\n=1+1,2026-01-01,1\n=1+1,2026-01-02,1\n";
    world.write("in.csv", sound + broken);
    let report = world.fail("series in.csv --horizon 5 --out out.csv");
    assert_eq!(
        (&report["forecast"], each(&report["failed"], "series")),
        (&json!(3), json!(["short", "text", "twice", "undated"]))
    );
    for (failure, cause) in report["failed"].as_array().unwrap().iter().zip([
        "fewer than 2",
        "line 243",
        "--aggregate",
        "not a date",
    ]) {
        assert!(failure["reason"].as_str().unwrap().contains(cause), "{failure}");
    }
    assert!(rows(&world.path("out.csv")).len() == 15 && world.read("out.csv").contains("'=1+1"));

    world.refuses("series in.csv --horizon 5 --out in.csv", "overwrite");
    world.refuses("series in.csv --horizon 5 --out out.csv --value sales", "no column sales");
    world.refuses("series in.csv --horizon 5 --out out.csv --interval-width 80", "between 0 and 1");
    world.write("unsure.csv", "ds,y\n01/02/2026,1\n01/03/2026,2\n");
    world.refuses("series unsure.csv --horizon 5 --out out.csv", "--date-order");
}

#[test]
fn prophet_is_trained_released_and_run_like_any_family() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.airline("--flights 2 --classes 2 --days 150 --seats 60");
    assert_eq!(world.run("train --family prophet --promote production")["created"], 4);
    assert_eq!(world.run("train --family prophet")["unchanged"], 4);
    let manifest = &world.run("show PX100/Y/M@1")["manifest"];
    assert_eq!(
        (&manifest["input_kind"], &manifest["hyperparameters"]["changepoint_prior_scale"]),
        (&json!("daily"), &json!(0.05))
    );

    let finals = world.run("predict PX100/Y/M --dates 2027-01-20")["outputs"].clone();
    let forecast = world.run("forecast PX100/Y/M 2027-01-20");
    assert_close(&numbers(&forecast["cumulative"])[19..], &numbers(&finals["yhat"]), 1e-4);
    assert_close(&numbers(&forecast["upper"])[19..], &numbers(&finals["yhat_upper"]), 1e-4);
    assert_eq!(world.run("run --days 30")["keys"], 4);
    assert_eq!(world.run("reproduce PX100/Y/M 2027-01-20")["identical"], true);

    let scores = &world
        .run("backtest --family prophet --departures 2026-12-01..2026-12-31 --horizons 28")["rows"]
        [0];
    assert!(scores["model"]["wape"].as_f64() < scores["on_hand"]["wape"].as_f64(), "{scores}");
    let contest = world.run("train --candidates prophet --promote staging");
    assert_eq!(
        (&contest["candidates"][0]["keys"], &contest["release"]["added"]),
        (&json!(4), &json!(4))
    );
    assert_eq!(world.run("verify")["ok"], true);
}
