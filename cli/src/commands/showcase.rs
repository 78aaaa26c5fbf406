//! Twelve weeks in the life of a generated airline, for `demo --serve` to show.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use paxcast_api::client::Client;
use paxcast_api::{Date, NewToken, Role, parse_date};

use super::Command;
use crate::Cli;
use crate::output::Output;
use crate::progress::Progress;

const WEEKS: i64 = 12;
const ACTORS: [(&str, Role); 4] = [
    ("ml-team", Role::Publisher),
    ("forecast-job", Role::Publisher),
    ("revenue-lead", Role::Approver),
    ("operator", Role::Admin),
];

/// Who runs which command. `HOME` stands for the demo's folder.
fn script(today: Date) -> Vec<(&'static str, String)> {
    let mut script = Vec::new();
    let mut add = |actor, line: &str| script.push((actor, line.to_owned()));
    add("forecast-job", "generate --flights 12 --classes 8 --days 420 --out HOME/bookings.csv");
    add("forecast-job", "bookings import HOME/bookings.csv");
    for week in 0..=WEEKS {
        let as_of = format!("--as-of {}", today - chrono::TimeDelta::weeks(WEEKS - week));
        if week % 6 == 0 && week < WEEKS {
            add(
                "ml-team",
                &format!(
                    "train --family pickup --weeks 52 {as_of} --promote classic --reason Six-weekly refit"
                ),
            );
            add(
                "ml-team",
                &format!("train {as_of} --promote production --reason Six-weekly retraining"),
            );
        }
        if week == WEEKS {
            add(
                "ml-team",
                "import HOME/fleet --input curve --tag team=revenue --promote production --reason Try Autoformers on two flights",
            );
            add(
                "revenue-lead",
                "rollback production --reason They were trained on another airline's curves",
            );
            add(
                "ml-team",
                "publish PX104/Y/G HOME/fleet/PX100/Y/Q --family external --note The group desk's own model --promote production",
            );
        }
        add("forecast-job", &format!("run {as_of} --days 56"));
        add("forecast-job", &format!("run {as_of} --days 56 --channel classic"));
    }
    add("operator", "protect production --reason Two people for every release");
    add("ml-team", "train --promote production --reason Retrained after the holidays");
    add("operator", "verify");
    script
}

/// `admin` issues the actors' tokens.
pub async fn play(url: &str, admin: &Client, home: &Path) -> Result<()> {
    let mut clients = HashMap::new();
    for (owner, role) in ACTORS {
        let issued =
            admin.issue_token(&NewToken { owner: owner.into(), role, expires_at: None }).await?;
        clients.insert(owner, Client::new(url, &issued.token)?);
    }
    let script = script(parse_date("2026-12-31")?);
    let mut progress = Progress::new("Playing twelve weeks", script.len() as u64);
    for (done, (actor, line)) in script.iter().enumerate() {
        let out = Output::silent();
        // An option's value runs up to the next option.
        let (command, options) = line.split_at(line.find(" --").unwrap_or(line.len()));
        let options = options
            .split(" --")
            .skip(1)
            .map(|option| format!("--{}", option.replacen(' ', "=", 1)));
        let words =
            ["paxcast"].into_iter().chain(command.split(' ')).map(Into::into).chain(options);
        match Cli::try_parse_from(
            words.map(|word: String| word.replace("HOME", &home.to_string_lossy())),
        )?
        .command
        {
            Command::Generate(generate) => generate.run(&out).await?,
            Command::Call(call) => call.run(&clients[actor], &out).await?,
            _ => bail!("the demo cannot run `{line}`"),
        }
        // The last runs fail on the external model, so that the console has a failure to show.
        ensure!(command == "run" || !out.has_failed(), "a part of `{line}` failed");
        progress.set(done as u64);
    }
    Ok(())
}
