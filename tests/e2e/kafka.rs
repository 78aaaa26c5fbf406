//! Against librdkafka's mock cluster, which speaks the real protocol on loopback.

use std::cell::Cell;
use std::process::{Child, Stdio};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::harness::*;

/// The mock waits out most of a session before each rebalance.
const QUICK: &str = "-X session.timeout.ms=3000 -X heartbeat.interval.ms=300 -X topic.metadata.refresh.interval.ms=500 --max-wait 50ms";

struct Kafka {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
    sent: Cell<u32>,
}

impl Kafka {
    fn new() -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("sales", 3, 1).unwrap();
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", cluster.bootstrap_servers())
            .set("message.max.bytes", "4000000")
            .set("enable.idempotence", "true");
        Self { producer: config.create().unwrap(), cluster, sent: Cell::new(0) }
    }

    fn send(&self, topic: &str, partition: i32, millis: i64, payloads: &[&[u8]]) {
        for payload in payloads {
            let record = BaseRecord::<(), _>::to(topic)
                .partition(partition)
                .timestamp(millis)
                .payload(*payload);
            self.producer.send(record).unwrap();
        }
        self.producer.flush(Duration::from_secs(30)).unwrap();
    }

    /// Identical events, so that only their offsets tell them apart.
    fn sell(&self, topic: &str) {
        (0..3).for_each(|partition| self.send(topic, partition, 1, &[&event("SU1", 1)[..]; 20]));
        self.sent.set(self.sent.get() + 60);
    }

    fn line(&self, options: &str) -> String {
        format!("bookings consume --brokers {} {QUICK} {options}", self.cluster.bootstrap_servers())
    }
}

struct Consumer(Child);

impl Drop for Consumer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn event(flight: &str, seats: i32) -> Vec<u8> {
    let event = json!({ "flight": flight, "departureDate": "2027-02-01", "cabin": "Y", "class": "M", "booked_on": "2027-01-01T09:30:00Z", "seats": seats });
    event.to_string().into()
}

fn on_hand(server: &Server, flight: &str) -> f64 {
    let curve = server.get(&format!("/v1/curves/{flight}/Y/M/2027-02-01")).json;
    curve["cumulative"].as_array().and_then(|days| days.last()?.as_f64()).unwrap_or(0.0)
}

#[test]
fn each_event_counts_once_through_kills_rebalances_and_outages() {
    let (kafka, world) = (Kafka::new(), World::new());
    let server = world.serve(&[]);
    let start = || {
        Consumer(
            server
                .command(&world, &server.token, &kafka.line("^sales.*"))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let catch_up = || {
        eventually("every event is stored", || on_hand(&server, "SU1") >= kafka.sent.get().into())
    };
    let mut consumers = vec![start()];
    kafka.sell("sales");
    catch_up();
    for round in 0..6 {
        kafka.sell("sales");
        match round {
            0 => consumers.push(start()),
            1 => consumers[0] = start(),
            // Child processes inherit the mock's listener, so it cannot go down; it drops connections instead.
            2 => {
                for request in [RDKafkaApiKey::Fetch, RDKafkaApiKey::Heartbeat] {
                    kafka.cluster.request_errors(
                        request,
                        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR__TRANSPORT; 3],
                    );
                }
            }
            3 => processes_in(&world.socket_folder())
                .into_iter()
                .for_each(|pid| _ = kill_process(pid, Signal::KILL)),
            4 => {
                kafka.cluster.request_errors(
                    RDKafkaApiKey::Fetch,
                    &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION; 3],
                );
                kafka.cluster.request_errors(
                    RDKafkaApiKey::Heartbeat,
                    &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION],
                );
            }
            // The mock cannot add partitions to a topic, so the subscription gains those of a new one.
            _ => {
                kafka.cluster.create_topic("sales-web", 3, 1).unwrap();
                kafka.sell("sales-web");
            }
        }
        for _ in 0..10 {
            kafka.sell("sales");
            std::thread::sleep(Duration::from_millis(40));
        }
        catch_up();
    }
    assert!(consumers.iter_mut().all(|consumer| consumer.0.try_wait().unwrap().is_none()));
    drop(consumers);
    let replay = world.run(&kafka.line("sales sales-web --group again --until-end"));
    assert_eq!((&replay["stored"], &replay["known"]), (&json!(0), &json!(kafka.sent.get())));
    assert_eq!(
        (on_hand(&server, "SU1"), &world.run("verify")["ok"]),
        (kafka.sent.get().into(), &json!(true))
    );
}

#[test]
fn a_message_past_the_limit_is_kept_aside() {
    let (kafka, world) = (Kafka::new(), World::new());
    let _server = world.serve(&[]);
    for size in [1 << 20, 3 << 20, 200] {
        let mut padded = event("SU1", 1);
        padded.resize(size, b' ');
        kafka.send("sales", 0, 1, &[&padded]);
    }
    let consumed = world.fail(&kafka.line("sales --until-end"));
    assert_eq!((&consumed["stored"], &consumed["rejected"]), (&json!(2), &json!(1)));
    assert!(world.run("bookings rejects")[0]["reason"].as_str().unwrap().contains("1048576"));
}

#[test]
fn what_cannot_be_read_is_kept_and_counts_once_it_can() {
    let (kafka, world) = (Kafka::new(), World::new());
    let server = world.serve(&[]);
    let nested = br#"{"leg": {"no": "SU1", "day": "01FEB27"}, "cabin": "Y", "class": "M", "booked_on": "2027-01-01", "seats": 10}"#;
    kafka.send(
        "sales",
        1,
        1,
        &[&event("SU1", 1), nested, b"\xff\0", b"", &b"{\"a\":".repeat(500), &event("SU1", 100)],
    );
    assert_eq!(
        world.fail(&kafka.line("sales --until-end")),
        json!({ "stored": 2, "known": 0, "filtered": 0, "rejected": 4 })
    );
    let rejects = world.run("bookings rejects");
    assert_eq!(
        (each(&rejects, "offset"), &rejects[0]["partition"]),
        (json!([1, 2, 3, 4]), &json!(1))
    );
    assert!(rejects[0]["reason"].as_str().unwrap().contains("no column flight"));
    let gauge = |name: &str| {
        server.metric(&format!(
            r#"paxcast_kafka_{name}{{group="paxcast",topic="sales",partition="1"}}"#
        ))
    };
    eventually("the rejects are counted", || gauge("rejects") == 4.0);
    assert_eq!(gauge("lag_messages"), 0.0);

    world.write(
        "fixed.toml",
        "[columns]\nflight = 'leg.no'\ndeparture_date = 'leg.day'\nfare = 'price'",
    );
    assert_eq!(world.fail("bookings retry --mapping fixed.toml")["stored"], 1);
    assert_eq!(
        world.fail(&kafka.line("sales --until-end --group again --mapping fixed.toml"))["known"],
        3
    );
    assert_eq!(world.run("bookings retry --discard")["rejected"], 3);
    assert_eq!((on_hand(&server, "SU1"), world.run("bookings rejects")), (111.0, json!([])));
    assert_eq!(world.run("verify")["ok"], true);
    world.tamper("UPDATE import_offsets SET last = 9");
    assert!(world.fail("verify")["findings"].to_string().contains("list of offsets"));
    let refused = world.fail(&kafka.line("sales -X sasl.pasword=open-sesame")).to_string();
    assert!(refused.contains("sasl.pasword") && !refused.contains("open-sesame"));
}

#[test]
fn replays_fill_in_slices_and_lineage_names_their_offsets() {
    let (kafka, world) = (Kafka::new(), World::new());
    let server = world.serve(&[]);
    let totals = || [on_hand(&server, "SU1"), on_hand(&server, "SU2")];
    for (millis, seats) in [(1_000, 1), (5_000, 10), (2_000, 100), (6_000, 1000)] {
        kafka.send("sales", 0, millis, &[&event("SU1", seats), &event("SU2", seats)]);
    }
    world.import("SU1,2026-12-28,Y,M,2026-12-28,5\n", "");
    world.run("train --family pickup --promote production");
    world.run("schedule set busy --after-bookings 8 --days 40");
    world.run(&kafka.line("sales --until-end --from 1970-01-01T00:00:04Z"));
    assert_eq!(totals(), [1010.0; 2]);
    world.refuses(&kafka.line("sales --until-end --where flight=SU2"), "a --group of its own");
    world.run(&kafka.line("sales --until-end --group slice --where flight=SU2"));
    assert_eq!((totals(), world.run("runs")), ([1010.0, 1111.0], json!([])));
    assert_eq!(world.run(&kafka.line("sales --until-end --group all"))["stored"], 2);
    assert_eq!(totals(), [1111.0; 2]);

    eventually("the schedule has run", || world.run("runs")[0]["status"] == "complete");
    let trace = world.text("trace SU1/Y/M 2027-02-01");
    assert!(
        trace.contains("Kafka group paxcast: sales[0] 2..7")
            && trace.contains("all: sales[0] 0..4"),
        "{trace}"
    );
    // The replay's two events may have come in one batch or in two.
    for import in world.run("bookings list").as_array().unwrap() {
        if import["name"] == "Kafka group all" {
            world.run(&format!("bookings withdraw {}", import["import"]));
        }
    }
    assert_eq!(totals(), [1010.0, 1111.0]);
    world.run(&kafka.line("sales --until-end --group refill"));
    assert_eq!((totals(), &world.run("verify")["ok"]), ([1111.0; 2], &json!(true)));

    world.sql("UPDATE streams SET next = 99 WHERE partition = 0");
    world.refuses(&kafka.line("sales --until-end --group refill"), "no longer has the offset");
}

#[test]
fn messages_that_history_may_hold_or_that_lack_a_class_are_not_counted() {
    let (kafka, world) = (Kafka::new(), World::new());
    let server = world.serve(&[]);
    world.import("SU1,2027-02-01,Y,M,2027-01-01,100\n", "");
    let classless = String::from_utf8(event("SU1", 4)).unwrap().replace("class", "remark");
    kafka.send("sales", 0, 1_000, &[&event("SU1", 100)]);
    kafka.send("sales", 0, 9_000, &[&event("SU1", 1), classless.as_bytes()]);
    world.refuses(&kafka.line("sales --until-end"), "pass --from");
    let consumed =
        world.fail(&kafka.line("sales --until-end --group live --from 1970-01-01T00:00:05Z"));
    assert_eq!((&consumed["rejected"], on_hand(&server, "SU1")), (&json!(1), 101.0));
    assert!(world.text("bookings rejects").contains("no booking_class"));
}

#[test]
fn a_partition_without_a_leader_holds_up_no_other() {
    let (kafka, world) = (Kafka::new(), World::new());
    let server = world.serve(&[]);
    kafka.sell("sales");
    kafka.cluster.partition_leader("sales", 1, None).unwrap();
    let mut command = server.command(&world, &server.token, &kafka.line("sales"));
    let _consumer = Consumer(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the others are stored", || on_hand(&server, "SU1") == 40.0);
    kafka.cluster.partition_leader("sales", 1, Some(1)).unwrap();
    eventually("it has caught up", || on_hand(&server, "SU1") == 60.0);
}
