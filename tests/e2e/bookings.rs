use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use crate::harness::*;

const ROWS: &str = "\
SU1,2027-01-05,Y,M,2027-01-02,2
SU1,2027-01-05,Y,M,2027-01-02,2
SU1,2027-01-05,Y,M,2027-01-04,-1
SU1,2027-01-07,Y,B,2027-01-07,4
SU1,2027-01-20,Y,M,2027-01-08,1
";

fn curve(world: &World, question: &str) -> Value {
    world.run(&format!("curve {question}"))["bookings"].clone()
}

/// What `ROWS` comes to, however it was spelled.
fn assert_holds_the_rows(world: &World) {
    assert_eq!(numbers(&curve(world, "SU1/Y/M 2027-01-05")), [4.0, 0.0, -1.0, 0.0]);
    assert_eq!(numbers(&world.run("profile SU1/Y/M")["bookings"]), [2.0, 0.0, -0.5, 0.0]);
    assert_eq!(world.run("bookings status")["as_of"], "2027-01-08");
}

#[test]
fn curves_and_profiles_count_only_the_dates_that_operate() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.refuses("profile SU1/Y/M", "no bookings are stored");
    world.import(ROWS, "");
    assert_holds_the_rows(&world);
    assert_eq!(curve(&world, "SU1/Y/M 2027-01-07"), json!([0.0]));
    world.refuses("curve SU1/Y/M 2027-01-06", "does not operate");
    world.refuses("curve SU1/Y/M 2027-01-20 --as-of 2027-01-07", "does not operate");
    let earlier = world.run("curve SU1/Y/M 2027-01-05 --as-of 2027-01-03");
    assert_eq!(
        (&earlier["days_before"], &earlier["cumulative"]),
        (&json!([3, 2]), &json!([4.0, 4.0]))
    );

    world
        .write("schedule.csv", "Flight,Departure date\nsu 001,06JAN27\nSU1,08JAN27\nSU1,01MAR27\n");
    world.refuses("bookings import schedule.csv", "--kind schedule");
    world.run("bookings import schedule.csv --kind schedule");
    assert_eq!(numbers(&world.run("profile SU1/Y/M")["bookings"]), [1.0, 0.0, -0.25, 0.0]);
    assert_eq!(world.run("bookings status")["as_of"], "2027-01-08");
}

on_both_stores!(every_spelling_gives_the_same_curves);

fn every_spelling_gives_the_same_curves(world: &World) {
    let server = world.serve(&[]);
    let dated = |spell: fn(&str) -> String| {
        let cell = |cell: &str| cell.strip_prefix("2027-01-").map_or(cell.into(), spell);
        format!("{HEADER}{ROWS}")
            .lines()
            .map(|line| line.split(',').map(cell).collect::<Vec<_>>().join(",") + "\n")
            .collect::<String>()
    };
    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzipped.write_all(format!("{HEADER}{ROWS}").as_bytes()).unwrap();
    let excel = format!(
        "\u{feff}Bookings, January\r\n\r\n{}",
        HEADER.to_uppercase().replace(',', "\t") + &ROWS.replace(',', "\t")
    );
    let snapshots = "flight,departure_date,cabin,class,snapshot_date,on_hand\nSU1,2027-01-05,Y,M,2027-01-04,3\n\
                     SU1,2027-01-05,Y,M,2027-01-02,4\nSU1,2027-01-05,Y,M,2027-01-03,4\nSU1,2027-01-07,Y,B,2027-01-07,4\n\
                     SU1,2027-01-20,Y,M,2027-01-08,1\n";
    for bytes in [
        dated(|day| format!("{day}JAN27")).into_bytes(),
        dated(|day| format!("{day}.01.2027")).replace(',', "; ").into_bytes(),
        dated(|day| format!("1/{day}/2027")).into_bytes(),
        excel.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzipped.finish().unwrap(),
        snapshots.into(),
    ] {
        world.write("export", &bytes);
        let import = &server.run(world, "bookings import export")["imports"][0];
        assert_holds_the_rows(world);
        world.run(&format!(
            "download {} --out copy{}",
            import["dataset"].as_str().unwrap(),
            import["import"]
        ));
        assert!(std::fs::read(world.path(&format!("copy{}", import["import"]))).unwrap() == bytes);
        world.run(&format!("bookings withdraw {}", import["import"]));
    }
}

#[test]
fn parquet_and_csv_hold_the_same_airline() {
    let world = World::new();
    let _server = world.serve(&[]);
    let profile = |name: &str| {
        world.run(&format!("generate --flights 2 --classes 3 --days 60 --out {name}"));
        let import = world.run(&format!("bookings import {name} --replace"))["imports"][0].clone();
        (import["rows"].clone(), world.run("profile PX101/Y/Q")["bookings"].clone())
    };
    assert_eq!(profile("airline.csv"), profile("airline.parquet"));
}

#[test]
fn a_mapping_names_the_columns_and_where_keeps_a_slice() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.write("export.txt", "CX|NR|DEP|RBD|MADE|FARE\nSU|0001|270105|M|270102|1,5\nSU|0002|270105|M|270102|\nSU|0001|270301|M|270102|\n");
    let columns =
        "[columns]\ncarrier = 'cx'\nflight = 'NR'\ndeparture_date = 'DEP'\nbooked_on = 'MADE'";
    world.write(
        "2027.toml",
        format!("date_format = '%y%m%d'\n{columns}\n[constants]\ncabin = 'Y'\nseats = 2\n"),
    );
    let line = "bookings import export.txt --mapping 2027.toml --where flight=su1 --where departure_date=..2027-01-31";
    world.refuses("bookings import export.txt", "no column flight");
    let rehearsal = world.text(&format!("{line} --dry-run"));
    assert!(
        rehearsal.contains("SU1/Y/M departing 2027-01-05: +2 on 2027-01-02 at 1.5")
            && rehearsal.contains("cabin: always Y")
    );
    assert_eq!((world.run("bookings list"), world.stored()), (json!([]), vec![]));
    let import = &world.run(line)["imports"][0];
    assert_eq!([&import["import"], &import["rows"], &import["reading"]["filtered"]], [1, 1, 2]);
    assert_eq!(
        world.run("bookings import export.txt --mapping 2027.toml --where flight=SU2")["imports"]
            [0]["created"],
        true
    );

    world.write(
        "routes.csv",
        "origin,destination,departure_date,booked_on,seats\ndxb,LHR,05/01/2027,02/01/2027,3\n",
    );
    world.refuses("bookings import routes.csv --rejects bad.csv", "--date-order");
    world.run("bookings import routes.csv --date-order day-first");
    assert_eq!(curve(&world, "DXB-LHR/ALL/ALL 2027-01-05"), json!([3.0]));
}

#[test]
fn bad_rows_are_named_and_stop_the_import_or_are_set_aside() {
    let world = World::new();
    let _server = world.serve(&[]);
    let bad = "SU1,2027-02-30,Y,M,2027-01-02,1\n\nSU1,2027-01-05,Y,M,2027-01-06,1\nSU1,2027-01-05,Y,М,2027-01-02,1\n\
               SU1,2027-01-05,Y,M,2027-01-02,=1+1\nSU1,2027-01-05,Y,M,2027-01-02,1,5\n";
    world.write("rows.csv", format!("{HEADER}{ROWS}{bad}").replace('\n', "\r\n"));
    for cause in [
        "line 7: departure_date \"2027-02-30\" is not a date",
        "line 9: booked_on",
        "line 10: the booking class",
        "line 11: seats",
        "line 12: it has 7 fields",
    ] {
        world.refuses("bookings import rows.csv", cause);
    }
    assert_eq!((world.run("bookings status")["state"].clone(), world.stored()), (json!(0), vec![]));
    assert_eq!(
        world.run("bookings import rows.csv --rejects bad.csv")["imports"][0]["rejected"],
        5
    );
    assert_holds_the_rows(&world);
    let rejects = rows(&world.path("bad.csv"));
    assert_eq!((rejects.len(), &*rejects[3]["line"], &*rejects[3]["seats"]), (5, "11", "'=1+1"));
    world.write("rows.csv", HEADER);
    world.refuses("bookings import rows.csv", "no rows");
}

#[test]
fn an_overlap_is_refused_until_it_is_replaced_or_added() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.import(ROWS, "");
    assert_eq!(world.import(ROWS, "--add")["created"], false);
    world.import("SU2,2027-01-05,Y,M,2027-01-02,9\n", "");
    world.import("SU1,2027-01-20,Y,M,2027-01-05,1\n", "");
    let correction = "SU1,2027-01-05,Y,M,2027-01-02,7\n";
    world.write("late.csv", format!("{HEADER}{correction}"));
    world.refuses("bookings import late.csv", "2 stored rows");

    let first_day = || curve(&world, "SU1/Y/M 2027-01-05").as_array().unwrap()[..3].to_vec();
    for (option, expected) in [("--add", 11.0), ("--replace", 7.0)] {
        let import = world.import(correction, option);
        assert_eq!(first_day(), [expected, 0.0, -1.0]);
        world.run(&format!("bookings withdraw {} --reason wrong", import["import"]));
        assert_holds_the_rows(&world);
    }
    assert_eq!(curve(&world, "SU2/Y/M 2027-01-05")[0], 9.0);

    world.import(correction, "--add");
    for (rows, expected) in [(correction, 7.0), (ROWS, 4.0), (correction, 7.0)] {
        world.import(rows, "--replace");
        assert_eq!(first_day()[0], expected);
    }
    assert_eq!(world.import(correction, "--replace")["created"], false);
}

#[test]
fn events_with_ids_count_once_whichever_import_is_withdrawn() {
    let world = World::new();
    let _server = world.serve(&[]);
    let import = |ids: &[u32]| {
        let rows: String =
            ids.iter().map(|id| format!("SU1,2027-01-05,Y,M,2027-01-05,1,e{id}\n")).collect();
        world.write("ids.csv", HEADER.replace('\n', ",event_id\n") + &rows);
        world.run("bookings import ids.csv")["imports"][0]["repeats"].clone()
    };
    assert_eq!([import(&[1, 2, 2, 3]), import(&[2, 3, 4])], [1, 2]);
    assert_eq!(curve(&world, "SU1/Y/M 2027-01-05"), json!([4.0]));
    world.run("bookings withdraw 1");
    assert_eq!(curve(&world, "SU1/Y/M 2027-01-05"), json!([3.0]));
}

#[test]
fn pickup_reproduces_the_reference_forecasts() {
    let Some((log, reference)) =
        shared_data("resort_bookings.csv.gz").zip(shared_data("resort_reference_forecasts.csv.gz"))
    else {
        return;
    };
    let world = World::new();
    let _server = world.serve(&[]);
    succeeds(world.command("bookings import").arg(log));
    let by_cell = |rows: Vec<BTreeMap<String, String>>| -> BTreeMap<_, _> {
        rows.into_iter()
            .map(|row| {
                (
                    ["cabin", "booking_class", "departure_date", "horizon"]
                        .map(|name| row[name].clone()),
                    row,
                )
            })
            .collect()
    };
    let reference = by_cell(rows(&reference));
    for (column, options, flight_wape) in [
        ("add_8w", "", 16.4),
        ("add_52w", "--weeks 52", 17.9),
        ("mult_8w", "--method multiplicative", 48.1),
        ("gross_8w", "--method gross", 15.5),
    ] {
        let report = world.run(&format!(
            "backtest --family pickup {options} --departures 2017-05-04..2017-08-31 --out cells.csv"
        ));
        let ours = by_cell(rows(&world.path("cells.csv")));
        assert!(ours.keys().eq(reference.keys()));
        for (ours, theirs) in [("forecast", column), ("actual", "final")].map(|(a, b)| {
            (ours.values().map(move |row| &row[a]), reference.values().map(move |row| &row[b]))
        }) {
            assert_close(
                &ours.map(|text| text.parse().unwrap()).collect::<Vec<_>>(),
                &theirs.map(|text| text.parse().unwrap()).collect::<Vec<_>>(),
                1e-4,
            );
        }
        let flights = report["rows"].as_array().unwrap().last().unwrap();
        assert_close(
            &numbers(&json!([flights["model"]["wape"], flights["on_hand"]["wape"]])),
            &[flight_wape, 23.5],
            0.004,
        );
    }
}

#[test]
fn replacing_leaves_the_keys_and_dates_that_the_file_does_not_speak_for() {
    let world = World::new();
    let _server = world.serve(&[]);
    let rows = |class: &str, seats: i32| {
        [10, 11, 12].map(|day| format!("SU1,2027-01-{day},Y,{class},2027-01-02,{seats}\n")).concat()
    };
    world.import(&(rows("M", 1) + &rows("K", 2)), "");
    world.import(&rows("M", 5), "--replace --where departure_date=2027-01-10,2027-01-12");
    let on_hand = |class: &str| {
        [10, 11, 12]
            .map(|day| world.run(&format!("curve SU1/Y/{class} 2027-01-{day}")))
            .map(|curve| *numbers(&curve["cumulative"]).last().unwrap())
    };
    assert_eq!([on_hand("M"), on_hand("K")], [[5.0, 1.0, 5.0], [2.0; 3]]);
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_carrier_is_put_before_the_flights_that_lack_it() {
    let world = World::new();
    let _server = world.serve(&[]);
    let rows = ["SU,100", "SU,su100", "su,SU100", ",SU100", ",100"]
        .map(|start| format!("{start},2027-01-05,Y,M,2027-01-05,1\n"));
    world.write("rows.csv", format!("carrier,{HEADER}{}", rows.concat()));
    world.refuses("bookings import rows.csv", "line 6: carrier is empty");
    world.refuses("bookings import rows.csv mysql://host/sales", "postgres");
    world.write("slip.csv", format!("{HEADER}{ROWS}").replace("booking_class", "booking_clas"));
    world.refuses("bookings import slip.csv", "but there is booking_clas");
    world.run("bookings import rows.csv --rejects bad.csv");
    assert_eq!(curve(&world, "SU100/Y/M 2027-01-05"), json!([4.0]));
}
