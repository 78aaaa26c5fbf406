use serde_json::{Value, json};

use crate::harness::*;

const QUERY: &str = "SELECT * FROM public.sales";
const SECRET: &str = "open-sesame";

struct Source {
    _keeper: Server,
    world: World,
    url: String,
}

impl Source {
    fn new() -> Self {
        let world = World::new();
        let _keeper = world.serve(&[]);
        world.sql("CREATE TABLE public.sales (id serial, flight text, departure_date date, cabin text, class text, booked_on timestamp, seats numeric(7, 3))");
        let url = format!(
            "postgres://paxcast:{SECRET}@localhost/postgres?host={}",
            world.socket_folder().display()
        );
        Self { world, url, _keeper }
    }

    fn sell(&self, id: &str, flight: &str, seats: i32) {
        self.world.sql(&format!("INSERT INTO public.sales VALUES ({id}, '{flight}', '2027-02-01', 'Y', 'M', '2027-01-01 10:00', {seats})"));
    }

    fn import(&self, world: &World, query: &str, options: &str) -> Value {
        let mut command = world.command(&format!("bookings import --json {} {options}", self.url));
        let output = command.args(["--query", query]).env("PAXCAST_LOG", "trace").output().unwrap();
        assert!(!format!("{output:?}").contains(SECRET));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["imports"][0].clone()
    }
}

fn on_hand(world: &World) -> f64 {
    *numbers(&world.run("curve SU1/Y/M 2027-02-01")["cumulative"]).last().unwrap()
}

#[test]
fn a_cursor_takes_each_row_once_and_notices_those_that_come_late() {
    let (source, world) = (Source::new(), World::new());
    let server = world.serve(&[]);
    world.import("SU1,2027-02-01,Y,M,2026-12-01,100\n", "");
    let import = |options: &str| {
        source.import(&world, QUERY, &format!("--cursor id --where flight=SU1 {options}"))
    };
    source.sell("10", "SU1", 1);
    source.sell("11", "SU1", 1);
    assert_eq!(
        (&import("")["rows"], &import("")["rows"], on_hand(&world)),
        (&json!(2), &Value::Null, 102.0)
    );
    source.sell("12", "SU2", 50);
    assert_eq!(import("").as_object().unwrap().len(), 1);
    source.sell("13", "SU1", 4);
    assert_eq!((&import("")["source"]["cursor"]["after"], on_hand(&world)), (&json!("11"), 106.0));

    source.sell("5", "SU1", 8);
    assert!(import("")["error"]["message"].as_str().unwrap().contains("1 rows have appeared"));
    assert_eq!((&import("--replace")["rows"], on_hand(&world)), (&json!(4), 114.0));
    source.world.sql("DELETE FROM public.sales WHERE id = 5");
    source.sell("14", "SU1", 16);
    assert!(import("")["error"]["message"].as_str().unwrap().contains("have gone"));
    assert_eq!((&import("--add")["rows"], on_hand(&world)), (&json!(1), 130.0));
    assert_eq!(world.run("verify")["ok"], true);
    assert!(
        !(world.run("log").to_string() + &world.run("bookings list").to_string() + &server.log())
            .contains(SECRET)
    );
}

#[test]
fn ids_of_another_database_clash_with_none_but_still_show_true_repeats() {
    let (source, world) = (Source::new(), World::new());
    let header = HEADER.replace('\n', ",event_id\n");
    world.write(
        "rows.csv",
        header + "SU1,2027-02-01,Y,M,2027-01-01,1,1\nSU1,2027-02-01,Y,M,2027-01-01,10,2\n",
    );
    world.run("bookings import rows.csv");
    source.sell("1", "SU1", 1);
    source.sell("2", "SU1", 100);
    let import = || source.import(&world, "SELECT *, id AS event_id FROM public.sales; ", "");
    assert_eq!(
        (&import()["repeats"], &import()["created"], on_hand(&world)),
        (&json!(1), &json!(false), 111.0)
    );
    source.sell("3", "SU1", 1000);
    assert_eq!((&import()["repeats"], on_hand(&world)), (&json!(2), 1111.0));
    source.world.sql("UPDATE public.sales SET seats = 999 WHERE id = 3");
    let reworded = source.import(&world, "select *, id as event_id from public.sales", "");
    assert_eq!((&reworded["error"]["code"], on_hand(&world)), (&json!("overlap"), 1111.0));
}

#[test]
fn a_moment_becomes_a_date_only_in_a_named_zone() {
    let (source, world) = (Source::new(), World::new());
    source.sell("1", "SU1", 3);
    let query = "SELECT flight, cabin, class, booked_on, seats, timestamptz '2027-02-01 01:00+03' AS departure_date FROM public.sales";
    assert!(
        source.import(&world, query, "")["error"]["message"]
            .as_str()
            .unwrap()
            .contains("--time-zone")
    );
    source.import(&world, query, "--time-zone Europe/Moscow");
    assert_eq!(on_hand(&world), 3.0);
}

#[test]
fn the_source_is_only_read_and_its_rows_are_validated() {
    let (source, world) = (Source::new(), World::new());
    source.sell("DEFAULT", "СУ1", 1);
    for (query, cause) in [
        (QUERY, "Cyrillic"),
        ("SELECT *, nextval('public.sales_id_seq') FROM public.sales", "read-only"),
        (
            "SELECT 1) AS a; COMMIT; DELETE FROM public.sales; SELECT * FROM (SELECT 1",
            "multiple commands",
        ),
        ("SELECT nothing", "does not exist"),
    ] {
        let outcome = source.import(&world, query, "");
        assert!(outcome["error"]["message"].as_str().unwrap().contains(cause), "{outcome}");
    }
    assert_eq!(source.world.sql(QUERY), 1);
    for url in [format!("postgres://me:{SECRET}/x@host/db"), format!("mysql://me:{SECRET}@host/db")]
    {
        assert!(
            !world.fail(&format!("bookings import {url} --query x")).to_string().contains(SECRET)
        );
    }
}
