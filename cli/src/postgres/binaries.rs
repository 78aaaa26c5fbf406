//! Finds the machine's Postgres programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const OLDEST_MAJOR: u32 = 14;

/// The folder of `postgres` and `initdb`: of one major version, or else of any that will do.
pub fn find(major: Option<&str>) -> Result<PathBuf> {
    let fits = |folder: &PathBuf| match (major_version(folder), major) {
        (Some(found), Some(wanted)) => found.to_string() == wanted,
        (found, None) => found >= Some(OLDEST_MAJOR),
        (None, _) => false,
    };
    candidates().into_iter().filter(|folder| folder.join("initdb").is_file()).find(fits).with_context(|| {
        let wanted = major.map_or(format!("{OLDEST_MAJOR} or later"), |major| format!("{major}, which made this data directory"));
        format!(
            "found no Postgres {wanted}. Install it (`apt install postgresql`), name its bin folder \
             in PAXCAST_POSTGRES_BIN, or set PAXCAST_DATABASE_URL"
        )
    })
}

fn candidates() -> Vec<PathBuf> {
    if let Some(folder) =
        std::env::var_os("PAXCAST_POSTGRES_BIN").filter(|folder| !folder.is_empty())
    {
        return std::path::absolute(folder).into_iter().collect();
    }
    let newest_first = |parent: &str, prefix: &str| {
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut folders: Vec<_> = named.map(|entry| entry.path().join("bin")).collect();
        folders.sort_by(|a, b| b.cmp(a));
        folders
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let provided = crate::settings::home_folder("XDG_CACHE_HOME", ".cache")
        .map(|cache| cache.join("postgres/bin"));
    (std::env::split_paths(&path).filter(|folder| folder.is_absolute()))
        .chain(newest_first("/usr/lib/postgresql", ""))
        .chain(newest_first("/usr", "pgsql-"))
        .chain(provided)
        .collect()
}

/// From `pg_ctl (PostgreSQL) 15.18`; that program starts far faster than `postgres`.
fn major_version(folder: &Path) -> Option<u32> {
    let output = Command::new(folder.join("pg_ctl")).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
