//! Creating, starting and stopping the cluster. The caller holds the gate.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Gid, Pid, Signal, Uid, geteuid, kill_process, test_kill_process};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::{PORT, USER, binaries, lock_file};

/// Recovery after a crash in the middle of a large import can take this long.
const PATIENCE: Duration = Duration::from_secs(600);
/// Postgres refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

const SETTINGS: &[&str] = &[
    "listen_addresses=",
    // The data folder, by a path that always fits a socket's 107 bytes.
    "unix_socket_directories=/proc/self/cwd",
    "fsync=on",
    "full_page_writes=on",
    "max_connections=300",
    "max_wal_size=4GB",
    "work_mem=32MB",
    "random_page_cost=1.1",
    "log_checkpoints=off",
    // Unlike POSIX shared memory, this leaves nothing outside the folder after a crash.
    "dynamic_shared_memory_type=mmap",
    "max_parallel_workers_per_gather=0",
];

pub fn ensure_running(folder: &Path) -> Result<()> {
    let mut started = false;
    wait_until("start", || {
        let alive = lock_file(folder, "alive")?;
        if alive.try_lock().is_err() {
            return Ok(postmaster(folder).is_some_and(|(_, ready)| ready));
        }
        if std::mem::replace(&mut started, true) {
            let log = fs::read_to_string(folder.join("postgres.log")).unwrap_or_default();
            bail!("Postgres did not start:\n{}", log.trim());
        }
        start(folder, alive).map(|()| false)
    })
}

pub fn stop(folder: &Path) -> Result<()> {
    let mut signalled = false;
    wait_until("stop", || {
        let stopped = lock_file(folder, "alive")?.try_lock().is_ok();
        if let (false, false, Some((pid, _))) = (stopped, signalled, postmaster(folder)) {
            signalled = kill_process(pid, Signal::INT).is_ok();
        }
        Ok(stopped)
    })
}

fn wait_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !done()? {
        ensure!(began.elapsed() < PATIENCE, "Postgres did not {what} within {PATIENCE:?}");
        std::thread::sleep(
            (began.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        );
    }
    Ok(())
}

/// The main process if it lives, and whether it takes connections.
fn postmaster(folder: &Path) -> Option<(Pid, bool)> {
    let text = fs::read_to_string(folder.join("data/postmaster.pid")).ok()?;
    let pid = Pid::from_raw(text.lines().next()?.parse().ok().filter(|pid| *pid > 0)?)?;
    test_kill_process(pid).ok()?;
    // A killed process that nobody has reaped still answers signals, but has no directory.
    let runs_here = fs::read_link(format!("/proc/{}/cwd", pid.as_raw_pid()));
    let is_dead = runs_here.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
    (!is_dead).then(|| (pid, text.lines().nth(7).is_some_and(|status| status.trim() == "ready")))
}

fn start(folder: &Path, alive: File) -> Result<()> {
    let data = folder.join("data");
    if !data.exists() {
        initialise(folder, &alive)?;
    }
    let version = fs::read_to_string(data.join("PG_VERSION"))
        .context("the data directory has no PG_VERSION")?;
    let binaries = binaries::find(Some(version.trim()))?;
    hand_over(&data)?;
    // We hold `alive`, so these are left from a crash, and their process ids may be reused.
    for stale in ["postmaster.pid", &format!(".s.PGSQL.{PORT}.lock")] {
        let _ = fs::remove_file(data.join(stale));
    }
    let mut postgres = (command(&binaries.join("postgres")).arg("-D").arg(&data))
        .args(["-p", &PORT.to_string()])
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .stdin(alive)
        .stdout(Stdio::null())
        .stderr(File::create(folder.join("postgres.log"))?)
        .spawn()
        .context(CANNOT_RUN)?;
    std::thread::spawn(move || postgres.wait());
    Ok(())
}

/// The folder gets its name only once it is complete.
fn initialise(folder: &Path, alive: &File) -> Result<()> {
    let (binaries, new) = (binaries::find(None)?, folder.join("data.new"));
    let _ = fs::remove_dir_all(&new);
    fs::create_dir(&new)?;
    hand_over(&new)?;
    let output = (command(&binaries.join("initdb")).arg("-D").arg(&new))
        .args([
            "--username",
            USER,
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--data-checksums",
        ])
        .stdin(alive.try_clone()?)
        .output()
        .context(CANNOT_RUN)?;
    ensure!(
        output.status.success(),
        "initdb failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    fs::rename(new, folder.join("data"))?;
    Ok(File::open(folder)?.sync_all()?)
}

const CANNOT_RUN: &str = "cannot run Postgres (as root, that needs the capabilities SETUID, SETGID, \
                          SETPCAP and DAC_OVERRIDE); PAXCAST_DATABASE_URL selects an outside one";

/// Postgres insists on owning its folder, which root may have just made or copied.
fn hand_over(data: &Path) -> Result<()> {
    if geteuid().is_root() && fs::metadata(data)?.uid() != NOBODY {
        for entry in walkdir::WalkDir::new(data).contents_first(true) {
            std::os::unix::fs::lchown(entry?.path(), Some(NOBODY), Some(NOBODY))?;
        }
    }
    Ok(fs::set_permissions(data, std::os::unix::fs::PermissionsExt::from_mode(0o700))?)
}

fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    // A group of its own keeps Ctrl-C in one command from stopping everybody's database.
    command
        .env_clear()
        .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.current_dir("/").process_group(0);
    if geteuid().is_root() {
        // SAFETY: between fork and exec, `become_nobody` makes system calls and nothing else.
        unsafe { command.pre_exec(become_nobody) };
    }
    command
}

/// Gives up root, but for the right to pass through root's private folders.
fn become_nobody() -> std::io::Result<()> {
    let permitted = thread::capabilities(None)?.permitted;
    // Containers usually lack the narrower of the two.
    let narrow = CapabilitySet::DAC_READ_SEARCH;
    let kept = if permitted.contains(narrow) { narrow } else { CapabilitySet::DAC_OVERRIDE };
    thread::set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_gid(Gid::from_raw(NOBODY))?;
    thread::set_thread_uid(Uid::from_raw(NOBODY))?;
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: kept },
    )?;
    Ok(thread::configure_capability_in_ambient_set(kept, true)?)
}
