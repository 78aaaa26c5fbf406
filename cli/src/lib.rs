//! The `paxcast` program: its commands, the server's wiring and the embedded Postgres.

mod commands;
mod database;
mod files;
mod history;
#[cfg(feature = "kafka")]
mod kafka;
mod output;
mod postgres;
mod progress;
mod server;
mod session;
mod settings;
mod upload;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::output::Output;
use crate::settings::Settings;

// The system allocator returns each model's megabyte to the kernel, and faults it in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A model registry and forecast server for airline bookings.
///
/// Commands work on a data directory with a private Postgres, or on the server that PAXCAST_URL
/// and PAXCAST_TOKEN name. `paxcast demo` shows the whole job.
#[derive(Parser)]
#[command(name = "paxcast", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document instead of text
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
                Output::new(true).error_document(paxcast_api::problem!(BadRequest, "{error}"));
            }
            error.exit()
        }
    };
    let out = Output::new(cli.json);
    if let Err(error) = cli.command.run(&cli.settings, &out) {
        out.error(&error);
    }
    out.exit_code()
}
