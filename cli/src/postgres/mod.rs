//! A private Postgres that runs for as long as any paxcast process uses its folder.
//!
//! Three file locks, which the kernel releases however a process ends, keep the order:
//! `gate` is held to start or stop, `users` is shared by everyone connected, and `alive` is
//! Postgres' standard input, so it is held until the last of its processes is gone.

mod binaries;
mod process;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use sqlx::postgres::{PgConnectOptions, PgSslMode};

const USER: &str = "paxcast";
const PORT: u16 = 5432;

/// One process's use of the database.
pub struct Postgres {
    folder: PathBuf,
    /// Gives the socket a short path, however long the folder's is.
    data: File,
    users: File,
    watchdog: Child,
}

impl Postgres {
    /// Starts Postgres in `folder` unless it runs already.
    pub fn join(folder: &Path) -> Result<Self> {
        crate::settings::create_private(folder)?;
        let watchdog =
            (Command::new("/proc/self/exe").arg0("paxcast").arg("watch-postgres").arg(folder))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()
                .context("cannot start the process that stops Postgres after a crash")?;
        let _gate = gate(folder)?;
        let users = lock_file(folder, "users")?;
        users.lock_shared()?;
        process::ensure_running(folder)?;
        Ok(Self { data: File::open(folder.join("data"))?, folder: folder.into(), users, watchdog })
    }

    pub fn connect_options(&self) -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass()
            .socket(format!("/proc/self/fd/{}", self.data.as_raw_fd()))
            .port(PORT)
            .username(USER)
            .database("postgres")
            .ssl_mode(PgSslMode::Disable)
    }

    /// Starts Postgres again if it has died.
    pub fn revive(&self) -> Result<()> {
        let _gate = gate(&self.folder)?;
        process::ensure_running(&self.folder)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.users.unlock().is_ok() && stop_if_unused(&self.folder).is_ok() {
            let _ = self.watchdog.kill();
        }
        let _ = self.watchdog.wait();
    }
}

/// Runs in a process of its own: waits for its parent to die, then does what that could not.
pub fn watch(folder: &Path) -> Result<()> {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    // A dying process closes its files one by one, the pipe perhaps before the lock.
    std::thread::sleep(std::time::Duration::from_millis(100));
    stop_if_unused(folder)
}

fn stop_if_unused(folder: &Path) -> Result<()> {
    let _gate = gate(folder)?;
    if lock_file(folder, "users")?.try_lock().is_ok() { process::stop(folder) } else { Ok(()) }
}

fn gate(folder: &Path) -> Result<File> {
    let gate = lock_file(folder, "gate")?;
    gate.lock()?;
    Ok(gate)
}

fn lock_file(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name).with_extension("lock");
    let file = File::options().read(true).append(true).create(true).open(&path);
    file.with_context(|| format!("cannot open {}", path.display()))
}
