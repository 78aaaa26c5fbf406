use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::harness::*;

#[test]
fn many_commands_share_one_postgres_and_the_last_stops_it() {
    let mut world = World::new();
    world.data = world.path(&"a long name, ünlike most/".repeat(8));
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| world.token("job", "reader")))
    });
    assert_eq!(processes_in(&world.socket_folder()), []);
    assert_eq!(world.run("token list").as_array().unwrap().len(), 8);
}

#[test]
fn postgres_is_durable_and_has_no_port() {
    let world = World::new();
    let _server = world.serve(&[]);
    let sql =
        "SELECT WHERE current_setting('fsync') = 'on' AND current_setting('listen_addresses') = ''";
    assert_eq!(world.sql(sql), 1);
}

#[test]
fn postgres_stops_even_when_its_last_user_is_killed() {
    let world = World::new();
    let mut server = world.serve(&[]);
    server.run(&world, "publish SU1/Y/M fixture:mqloss --promote production");
    assert_ne!(processes_in(&world.socket_folder()), []);
    server.stop(Signal::KILL);
    eventually("Postgres stops", || processes_in(&world.socket_folder()).is_empty());
    assert_eq!(world.run("resolve SU1/Y/M")["release"], 1);
}

#[test]
fn a_killed_postgres_comes_back_with_everything() {
    let world = World::new();
    let server = world.serve(&[]);
    server.run(&world, "publish SU1/Y/M fixture:mqloss --promote production");
    server.get("/v1/resolve/SU1/Y/M").ok();
    processes_in(&world.socket_folder())
        .into_iter()
        .for_each(|pid| _ = kill_process(pid, Signal::KILL));
    let item = json!({ "flight": "SU1", "class": "M", "history": [1] });
    assert_eq!(server.predict(&[item])["results"][0]["version"], 1);
    eventually("the server has its database back", || server.get("/v1/versions").status == 200);
    assert_eq!(server.run(&world, "publish SU1/Y/M fixture:odd_lengths")["version"], 2);
    assert_eq!(world.run("verify")["ok"], true);
}

#[test]
fn a_newer_database_is_refused() {
    let world = World::new();
    let _server = world.serve(&[]);
    world.sql("INSERT INTO _sqlx_migrations VALUES (9999, 'from the future', now(), true, '', 0)");
    world.refuses("channels", "upgrade paxcast");
}
