//! A real MinIO on a loopback port.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{RUNTIME, eventually};

const USER: &str = "paxcast";
const PASSWORD: &str = "only-for-tests";

pub struct Minio {
    process: Child,
    endpoint: String,
}

impl Minio {
    /// `None`, with a note, where MinIO is not installed. CI must have it.
    pub fn start(folder: &Path) -> Option<Self> {
        std::fs::create_dir_all(folder.join("models")).unwrap();
        let address = format!("127.0.0.1:{}", super::spare_port());
        let process = (Command::new("minio").arg("server").arg(folder).args([
            "--address",
            &address,
            "--quiet",
        ]))
        .envs([
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_UPDATE", "off"),
        ])
        .envs([("MINIO_BROWSER", "off"), ("MINIO_CALLHOME_ENABLE", "off")])
        .env("HOME", folder.with_extension("home"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
        let Ok(process) = process else {
            super::skip("minio is not on the PATH; `make test` provides it");
            assert!(std::env::var_os("CI").is_none(), "CI needs MinIO");
            return None;
        };
        let minio = Self { process, endpoint: format!("http://{address}") };
        let health = format!("{}/minio/health/cluster", minio.endpoint);
        let is_up = || RUNTIME.block_on(async { super::server::HTTP.get(&health).send().await });
        eventually("MinIO is up", || is_up().is_ok_and(|reply| reply.status().is_success()));
        Some(minio)
    }

    pub fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("PAXCAST_STORE_URL", "s3://models/fleet".into()),
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_ACCESS_KEY_ID", USER.into()),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD.into()),
        ]
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
