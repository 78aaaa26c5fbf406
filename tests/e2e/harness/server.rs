//! A running `paxcast serve`, and plain HTTP calls to it.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{RUNTIME, World};

pub static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    paxcast_api::client::install_tls();
    reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
});

pub struct Server {
    process: Child,
    log: PathBuf,
    pub url: String,
    /// An admin's.
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl World {
    pub fn serve(&self, options: &[&str]) -> Server {
        self.serve_at("127.0.0.1:0", options)
    }

    pub fn serve_at(&self, address: &str, options: &[&str]) -> Server {
        static SERVERS: AtomicUsize = AtomicUsize::new(0);
        let log = self.path(&format!("server-{}.log", SERVERS.fetch_add(1, Ordering::Relaxed)));
        let mut command = self.command(&format!("serve --listen {address} --json"));
        command.args(options).stdout(Stdio::piped()).stderr(std::fs::File::create(&log).unwrap());
        let mut server = Server {
            process: command.spawn().unwrap(),
            log,
            url: String::new(),
            token: String::new(),
        };
        let output = BufReader::new(server.process.stdout.take().unwrap());
        let started: Value =
            serde_json::Deserializer::from_reader(output).into_iter().next().unwrap().unwrap();
        server.url = started["url"].as_str().unwrap_or_else(|| panic!("{started}")).into();
        server.token = self.token("operator", "admin");
        server
    }
}

impl Server {
    pub fn request(&self, method: &str, path: &str, token: &str) -> RequestBuilder {
        let request = HTTP
            .request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.url));
        if token.is_empty() { request } else { request.bearer_auth(token) }
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request("GET", path, &self.token))
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request("POST", path, &self.token).json(body))
    }

    pub fn predict(&self, items: &[Value]) -> Value {
        self.post("/v1/predict", &json!({ "items": items })).ok()
    }

    /// A command that calls this server.
    pub fn command(&self, world: &World, token: &str, line: &str) -> std::process::Command {
        let mut command = world.command(line);
        command.env("PAXCAST_URL", &self.url).env("PAXCAST_TOKEN", token);
        command
    }

    pub fn run(&self, world: &World, line: &str) -> Value {
        super::succeeds(&mut self.command(world, &self.token, line))
    }

    pub fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").text;
        text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0.0)
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Sends the head of a request, and leaves its body to the caller.
    pub fn begin(&self, path: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        let headers = format!(
            "Host: test\r\nAuthorization: Bearer {}\r\nContent-Length: {length}",
            self.token
        );
        write!(stream, "POST {path} HTTP/1.1\r\n{headers}\r\nExpect: 100-continue\r\n\r\n")
            .unwrap();
        stream
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        if self.process.try_wait().unwrap().is_none() {
            self.signal(signal);
        }
        self.process.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop(Signal::TERM);
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

impl Reply {
    pub fn to(request: RequestBuilder) -> Self {
        RUNTIME.block_on(async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let text = response.text().await.unwrap();
            Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
        })
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json
    }

    pub fn error(&self) -> (u16, &str) {
        (self.status, self.json["error"]["code"].as_str().unwrap_or_default())
    }
}

/// For a program that binds it later. It lies below those that port 0 gives to other tests meanwhile.
pub fn spare_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Reads the head of a reply.
pub fn status_line(stream: &mut TcpStream) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8(head).unwrap().lines().next().unwrap().into()
}
