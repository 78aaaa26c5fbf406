use serde_json::{Value, json};

use crate::harness::*;

fn predict(server: &Server, flight: &str) -> Value {
    let item = json!({ "flight": flight, "cabin": "Y", "class": "M", "history": [1, 2, 3] });
    server.predict(&[item])["results"][0].clone()
}

fn weights(world: &World, version: &str) -> String {
    let digest = &world.run(&format!("show {version}"))["manifest"]["weights"];
    digest.as_str().unwrap()["sha256:".len()..].into()
}

fn staleness(server: &Server) -> f64 {
    server.get("/health/ready").ok()["stale_seconds"].as_f64().unwrap()
}

#[test]
fn replicas_follow_releases_through_cut_connections_and_outages() {
    let Some(world) = World::outside() else { return };
    let (host, replicas) = (world.database_host(), [world.serve(&[]), world.serve(&[])]);
    let serve = |version: i32| {
        replicas.iter().for_each(|replica| {
            eventually("it follows", || predict(replica, "SU1")["version"] == version)
        });
    };
    replicas[0].run(&world, "publish SU1/Y/M fixture:mqloss --promote production");
    assert_eq!(predict(&replicas[0], "SU1")["version"], 1);
    serve(1);

    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'outside'";
    assert!(host.sql(&format!("{cut} AND query LIKE 'LISTEN%'")) >= 2);
    replicas[1].run(&world, "publish SU1/Y/M fixture:odd_lengths --promote production");
    serve(2);

    host.sql("ALTER DATABASE outside ALLOW_CONNECTIONS false");
    host.sql(cut);
    for replica in &replicas {
        eventually("it says that it is stale", || staleness(replica) > 1.5);
        assert!(replica.metric("paxcast_routes_staleness_seconds") > 1.5);
        assert_eq!(predict(replica, "SU1")["version"], 2);
        assert_eq!(replica.get("/v1/versions").error(), (503, "unavailable"));
    }
    host.sql("ALTER DATABASE outside ALLOW_CONNECTIONS true");
    world.run("rollback production");
    serve(1);
    replicas.iter().for_each(|replica| eventually("it is current", || staleness(replica) < 1.0));
}

#[test]
fn the_disk_cache_spares_the_store_within_its_bound() {
    let Some(mut world) = World::outside() else { return };
    let (relay, cache) = (world.relay_store(), world.data.join("cache"));
    for (flight, fixture) in [("SU1", "mqloss"), ("SU2", "odd_lengths"), ("SU3", "scaler_robust")] {
        world.run(&format!("publish {flight}/Y/M fixture:{fixture} --promote production"));
    }
    let first = predict(&world.serve(&[]), "SU1");
    assert_eq!((predict(&world.serve(&[]), "SU1"), relay.count("GET ")), (first.clone(), 1));
    let copy = cache.join(weights(&world, "SU1/Y/M@1"));
    damage(&copy);
    assert_eq!((predict(&world.serve(&[]), "SU1"), relay.count("GET ")), (first, 2));

    let bound = copy.metadata().unwrap().len() * 3 / 2;
    let server = world.serve(&["--disk-cache-size", &bound.to_string()]);
    assert!(["SU2", "SU3"].iter().all(|flight| predict(&server, flight)["outputs"].is_object()));
    let used: u64 = files_below(&cache).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((1..=bound).contains(&used), "{used} of {bound}");
}

#[test]
fn a_stalled_store_delays_only_those_who_wait_for_it() {
    let Some(mut world) = World::outside() else { return };
    let (relay, server) = (world.relay_store(), world.serve(&["--threads", "1"]));
    server.run(&world, "publish SU1/Y/M fixture:mqloss --promote production");
    server.run(&world, "publish SU2/Y/M fixture:odd_lengths --promote production");
    let slow = weights(&world, "SU1/Y/M@1");
    let before = relay.count(&slow);
    relay.stall(Some(&slow));
    std::thread::scope(|scope| {
        let waiting = [(); 4].map(|()| scope.spawn(|| predict(&server, "SU1")));
        eventually("the store is asked", || relay.count(&slow) > before);
        assert!(predict(&server, "SU2")["outputs"].is_object());
        assert!(waiting.iter().all(|request| !request.is_finished()));
        relay.stall(None);
        assert!(waiting.into_iter().all(|request| request.join().unwrap()["outputs"].is_object()));
    });
    assert_eq!(relay.count(&slow), before + 1);
}
