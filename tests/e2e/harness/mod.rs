//! A private installation for each test.

mod files;
mod minio;
mod relay;
mod server;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use files::*;
use minio::Minio;
pub use relay::Relay;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;
pub use server::{Reply, Server, spare_port, status_line};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions};
use tempfile::TempDir;

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Runs a test on the default storage, and again on an outside Postgres with MinIO.
macro_rules! on_both_stores {
    ($($test:ident),+) => {$(
        mod $test {
            #[test]
            fn local() {
                super::$test(&crate::harness::World::new());
            }

            #[test]
            fn outside() {
                crate::harness::World::outside().iter().for_each(super::$test);
            }
        }
    )+};
}

pub struct World {
    pub env: Vec<(&'static str, String)>,
    pub data: PathBuf,
    memory_cap: Option<u64>,
    /// MinIO, and a server that keeps another installation's Postgres up to be our outside one.
    outside: Option<(Minio, Server, Box<World>)>,
    home: TempDir,
}

impl World {
    pub fn new() -> Self {
        let home = TempDir::new().unwrap();
        Self {
            env: Vec::new(),
            data: home.path().join("data"),
            memory_cap: None,
            outside: None,
            home,
        }
    }

    /// The kernel refuses each of its processes more memory than this.
    pub fn with_memory_cap(mib: u64) -> Self {
        // The allocator would reserve a gibibyte at once, which counts though it is not used.
        let env = vec![("MIMALLOC_ARENA_RESERVE", "32MiB".into())];
        Self { env, memory_cap: Some(mib << 20), ..Self::new() }
    }

    pub fn outside() -> Option<Self> {
        let (mut world, host) = (Self::new(), Self::new());
        let minio = Minio::start(&world.path("minio"))?;
        let keeper = host.serve(&[]);
        host.sql("CREATE DATABASE outside");
        let url =
            format!("postgres:///outside?user=paxcast&host={}", host.socket_folder().display());
        world.env = [vec![("PAXCAST_DATABASE_URL", url)], minio.settings()].concat();
        world.outside = Some((minio, keeper, Box::new(host)));
        Some(world)
    }

    /// Puts a relay between this world's later commands and its MinIO.
    pub fn relay_store(&mut self) -> Relay {
        let (_, endpoint) =
            self.env.iter_mut().find(|(name, _)| *name == "AWS_ENDPOINT_URL").unwrap();
        let relay = Relay::to(endpoint.trim_start_matches("http://"));
        *endpoint = format!("http://{}", relay.address);
        relay
    }

    /// The installation whose Postgres is this world's outside one.
    pub fn database_host(&self) -> &Self {
        &self.outside.as_ref().unwrap().2
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Copies a fixture's model to a folder of this world.
    pub fn place(&self, fixture: &str, folder: &str) {
        for file in files_below(&model(fixture)) {
            self.write(
                &format!("{folder}/{}", file.file_name().unwrap().display()),
                std::fs::read(&file).unwrap(),
            );
        }
    }

    /// The words of `line` are its arguments, and `fixture:NAME` is that fixture's model.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_paxcast-under-test"));
        command.args(
            line.split_whitespace()
                .map(|word| word.strip_prefix("fixture:").map_or(word.into(), model)),
        );
        self.surround(&mut command);
        command
    }

    /// Gives a command this world's folder and settings, and nobody else's.
    pub fn surround<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let ours = |name: &String| {
            name.starts_with("AWS_")
                || (name.starts_with("PAXCAST_") && name != "PAXCAST_POSTGRES_BIN")
        };
        std::env::vars()
            .filter(|(name, _)| ours(name))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command
            .current_dir(self.home.path())
            .env("PAXCAST_DATA_DIR", &self.data)
            .envs(self.env.clone());
        if let cap @ Some(_) = self.memory_cap {
            let limit =
                move || Ok(setrlimit(Resource::Data, Rlimit { current: cap, maximum: cap })?);
            // SAFETY: between fork and exec, this makes one system call and nothing else.
            unsafe { command.pre_exec(limit) };
        }
        command.env("DATABASE_URL", "postgres://somebody-elses.invalid")
    }

    /// The JSON result of a command that must succeed.
    pub fn run(&self, line: &str) -> Value {
        succeeds(&mut self.command(line))
    }

    /// The JSON result of a command that must fail.
    pub fn fail(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(!output.status.success(), "`{line}` succeeded: {output:?}");
        document(&output)
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let error = &self.fail(line)["error"];
        assert!(error["message"].as_str().unwrap().contains(cause), "`{line}`: {error}");
    }

    /// What a command prints for people.
    pub fn text(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "`{line}` failed: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn token(&self, owner: &str, role: &str) -> String {
        self.run(&format!("token create {owner} --role {role}"))["token"].as_str().unwrap().into()
    }

    /// Imports rows in the clean layout, and returns what the import reports.
    pub fn import(&self, rows: &str, options: &str) -> Value {
        self.write("rows.csv", format!("{HEADER}{rows}"));
        self.run(&format!("bookings import rows.csv {options}"))["imports"][0].clone()
    }

    /// Imports a generated airline whose last booking is on 2026-12-31.
    pub fn airline(&self, options: &str) {
        self.run(&format!("generate --out airline.csv {options}"));
        self.run("bookings import airline.csv");
    }

    pub fn socket_folder(&self) -> PathBuf {
        self.data.join("postgres/data")
    }

    fn connect(&self) -> sqlx::PgConnection {
        let options = match self.env.iter().find(|(name, _)| *name == "PAXCAST_DATABASE_URL") {
            Some((_, url)) => url.parse().unwrap(),
            None => PgConnectOptions::new()
                .socket(self.socket_folder())
                .username("paxcast")
                .database("postgres"),
        };
        RUNTIME.block_on(options.options([("search_path", "paxcast")]).connect()).unwrap()
    }

    /// Acts as the database's administrator. A server must be running.
    pub fn try_sql(&self, sql: &str) -> sqlx::Result<u64> {
        let mut db = self.connect();
        RUNTIME
            .block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut db))
            .map(|done| done.rows_affected())
    }

    pub fn sql(&self, sql: &str) -> u64 {
        self.try_sql(sql).unwrap()
    }

    /// Gets past the triggers and the foreign keys, as an administrator can.
    pub fn tamper(&self, sql: &str) {
        assert_ne!(self.sql(&format!("SET session_replication_role = replica; {sql}")), 0, "{sql}");
    }

    /// One import, a pickup version for each of two flights in `production`, and a run.
    pub fn with_a_run(&self) {
        self.airline("--flights 2 --classes 2 --days 40 --seats 20");
        self.run("train --family pickup --promote production --reason weekly");
        self.run("run --days 14");
    }

    /// Publishes an `external` version whose only file holds `content`, and returns that file's digest.
    pub fn publish_text(&self, scope: &str, content: &str, options: &str) -> Value {
        self.write("model.txt", content);
        self.run(&format!("publish {scope} model.txt --family external {options}"));
        paxcast_api::Digest::of(content).to_string().into()
    }

    /// The names of the objects in the store.
    pub fn stored(&self) -> Vec<String> {
        let root = if self.outside.is_some() {
            self.path("minio/models")
        } else {
            self.data.join("store")
        };
        let names = walkdir::WalkDir::new(root)
            .into_iter()
            .flatten()
            .map(|e| e.file_name().display().to_string());
        names.filter(|name| name.len() >= 64).collect()
    }

    /// The file of a blob in the local store.
    pub fn blob(&self, digest: &Value) -> PathBuf {
        let hex = &digest.as_str().unwrap()["sha256:".len()..];
        self.data.join("store/sha256").join(&hex[..2]).join(hex)
    }
}

#[track_caller]
pub fn succeeds(command: &mut Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{:?} failed: {output:?}", command.get_args());
    document(&output)
}

fn document(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("not one JSON document: {output:?}"))
}

/// One field of each element of a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "still not so: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The ids of the processes that work in a folder.
pub fn processes_in(folder: &Path) -> Vec<rustix::process::Pid> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let inside =
        entries.filter(|entry| entry.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder));
    inside
        .filter_map(|entry| {
            rustix::process::Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
        })
        .collect()
}

/// Says so past the test runner's capture.
pub fn skip(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("SKIPPED {test}: {why}\n").as_bytes(),
    )
    .unwrap();
}
