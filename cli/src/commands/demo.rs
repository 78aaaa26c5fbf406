//! The main job from end to end, through a real server on a loopback port.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use paxcast_api::client::Client;
use paxcast_api::*;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::audit::describe_verification;
use super::bookings_import::ImportFiles;
use super::curves::AsOf;
use super::forecasts::{describe_accuracy, describe_stored};
use super::generate::Generate;
use super::import::Import;
use super::predict::describe_resolution;
use super::publish::ThenPromote;
use super::recipe::What;
use super::releases::describe_release;
use super::runs::Start;
use super::train::{Train, describe_training};
use crate::output::{Output, joined, note};
use crate::server::Server;
use crate::session::{Session, Storage};
use crate::settings::Settings;
use crate::upload::Describe;

/// Autoformers that `demo/train.py` trained on generated booking curves.
macro_rules! trained {
    ($name:literal) => {
        [
            (
                "Autoformer_0.safetensors",
                include_bytes!(concat!("../../demo/", $name, "/Autoformer_0.safetensors")),
            ),
            (
                "configuration.json",
                include_bytes!(concat!("../../demo/", $name, "/configuration.json")),
            ),
        ]
    };
}

type Files = [(&'static str, &'static [u8]); 2];

const FLEET: &[(&str, Files)] = &[
    ("PX100/Y/M", trained!("late")),
    ("PX100/Y/Q", trained!("early")),
    ("PX101/Y/M", trained!("late")),
];
const RETRAINED: &[(&str, Files)] = &[("PX100/Y/M", trained!("late_retrained"))];

/// One departure's bookings on each day from five weeks to one week before it.
const HISTORY: [u8; 28] =
    [1, 0, 1, 1, 0, 2, 1, 1, 0, 2, 1, 2, 1, 3, 1, 2, 2, 1, 3, 2, 2, 4, 2, 3, 3, 2, 4, 3];

#[derive(clap::Args)]
pub struct Demo {
    /// Open the console on a livelier airline instead, until Ctrl-C
    #[arg(long)]
    serve: bool,
    /// The console's address
    #[arg(
        long,
        default_value = "127.0.0.1:0",
        hide_default_value = true,
        value_name = "ADDRESS",
        requires = "serve"
    )]
    listen: String,
}

impl Demo {
    pub async fn run(self, out: &Output) -> Result<()> {
        let home = tempfile::Builder::new().prefix("paxcast-demo-").tempdir()?;
        let settings = Settings::in_directory(home.path().join("data"));
        note(format!(
            "Starting Postgres and a server in {}, which is removed afterwards.",
            home.path().display()
        ));
        let storage = Storage::open(&settings).await?;
        let local = Session::open(&settings).await?;
        let admin = NewToken { owner: "demo".into(), role: Role::Admin, expires_at: None };
        let token = local.client.issue_token(&admin).await?.token;
        local.close().await;

        let listener = TcpListener::bind(&self.listen)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let url = format!("http://{}", listener.local_addr()?);
        let client = Client::new(&url, &token)?;
        let server = Server::prepare(&storage, Default::default()).await?;
        let stop = super::serve::on_signal()?;
        let mut tour = Tour { client, out, steps: Vec::new() };
        let guide = async {
            let _stop_afterwards = stop.clone().drop_guard();
            if self.serve {
                let open = async {
                    write_models(&home.path().join("fleet"), FLEET)?;
                    super::showcase::play(&url, &tour.client, home.path()).await?;
                    let link = format!("{url}/console/sign-in#token={token}");
                    out.show(&json!({ "url": url, "token": token, "sign_in": link }), |_| {
                        format!("Open {link}\nCtrl-C ends the demo.")
                    });
                    std::future::pending().await
                };
                return stop.run_until_cancelled(open).await.unwrap_or(Ok(()));
            }
            stop.run_until_cancelled(tour.all(home.path())).await.context("interrupted")?
        };
        let (served, toured) = tokio::join!(server.run(listener, stop.clone()), guide);
        storage.close().await;
        served.and(toured)?;
        if self.serve {
            return Ok(());
        }
        out.show(&json!({ "steps": tour.steps }), |_| {
            "Next, see the console with `paxcast demo --serve`, or bring your own models:\npaxcast import DIR --pattern '{flight}/{cabin}/{class}' --promote production".into()
        });
        Ok(())
    }
}

struct Tour<'a> {
    client: Client,
    out: &'a Output,
    steps: Vec<Value>,
}

impl Tour<'_> {
    /// Shows the command that does what was just done, and its result.
    fn step<T: serde::Serialize>(
        &mut self,
        command: &str,
        result: &T,
        describe: impl FnOnce(&T) -> String,
    ) {
        self.steps.push(json!({ "command": format!("paxcast {command}"), "result": result }));
        self.out.narrate(&format!("$ paxcast {command}\n{}\n", describe(result)));
    }

    async fn all(&mut self, home: &Path) -> Result<()> {
        self.forecasts(home).await?;
        self.models(home).await?;
        let verification = self.client.verify().await?;
        self.step("verify", &verification, describe_verification);
        ensure!(verification.ok, "verification failed");
        Ok(())
    }

    /// The weekly job: bookings in, models fitted, forecasts stored, and later scored.
    async fn forecasts(&mut self, home: &Path) -> Result<()> {
        let (file, as_of) = (home.join("bookings.csv"), parse_date("2026-12-31")?);
        let airline = Generate {
            out: file.clone(),
            flights: 6,
            classes: 6,
            days: 420,
            seats: 150,
            as_of,
            seed: 1,
        };
        self.step(
            "generate --flights 6 --classes 6 --days 420 --out bookings.csv",
            &airline.write().await?,
            |rows| airline.describe(*rows),
        );
        let importer = ImportFiles::default();
        self.step(
            "bookings import bookings.csv",
            &importer.import(&self.client, &file).await?,
            |reply| importer.describe(reply),
        );

        // Four weeks back, so that some of the departures have flown since.
        let then = AsOf { as_of: Some(parse_date("2026-12-03")?) };
        for (family, channel) in [("pickup", "classic"), ("auto", "production")] {
            let (channel, what) =
                (channel.parse()?, What { family: Some(family.into()), ..Default::default() });
            let train = Train {
                as_of: then,
                then: ThenPromote { promote: Some(channel), reason: None },
                what,
                ..Default::default()
            };
            let command = format!("train --family {family} --as-of 2026-12-03 --promote {channel}");
            self.step(&command, &train.execute(&self.client).await?, describe_training);
            let report = Start { as_of: then, channel: Some(channel), ..Default::default() }
                .execute(&self.client)
                .await?;
            self.step(&format!("run --as-of 2026-12-03 --channel {channel}"), &report, |report| {
                report.describe()
            });
            ensure!(
                report.run.status == RunStatus::Complete && report.failures.is_empty(),
                "the run failed"
            );
        }
        let stored = self
            .client
            .stored_forecasts("PX100".parse()?, parse_date("2026-12-18")?, &Default::default())
            .await?;
        self.step("forecasts PX100 2026-12-18", &stored, describe_stored);
        let accuracy = self.client.accuracy(&Default::default()).await?;
        self.step("accuracy", &accuracy, |accuracy| {
            describe_accuracy(accuracy, &[Breakdown::Horizon])
        });
        Ok(())
    }

    /// Models that were trained elsewhere: imported, served, replaced and rolled back.
    async fn models(&mut self, home: &Path) -> Result<()> {
        let (channel, key) = (Channel::default(), "PX100/Y/M".parse()?);
        self.import(home, "fleet", FLEET).await?;
        let found = self.client.resolve(key, &Default::default()).await?;
        self.step("resolve PX100/Y/M", &found, describe_resolution);
        let first = self.predict(key).await?;
        self.import(home, "retrained", RETRAINED).await?;
        self.predict(key).await?;
        let reply = self.client.rollback(channel, &Default::default()).await?;
        self.step("rollback production", &reply, describe_release);
        ensure!(
            self.predict(key).await? == first,
            "the rollback did not bring the first forecast back"
        );
        Ok(())
    }

    async fn import(&mut self, home: &Path, name: &str, models: &[(&str, Files)]) -> Result<()> {
        let dir = home.join(name);
        write_models(&dir, models)?;
        let import = Import {
            dir,
            pattern: "{flight}/{cabin}/{class}".into(),
            describe: Describe { input: Some(InputKind::Curve), ..Default::default() },
            then: ThenPromote { promote: Some(Channel::default()), reason: None },
            ..Default::default()
        };
        let report = import.execute(&self.client).await?;
        self.step(
            &format!("import {name} --input curve --promote production"),
            &report,
            |report| report.describe(),
        );
        ensure!(report.failed.is_empty(), "the import failed");
        Ok(())
    }

    async fn predict(&mut self, key: Lookup) -> Result<Prediction> {
        let (Lookup { flight, cabin, class }, history) = (key, HISTORY.map(f32::from).into());
        let item = PredictItem {
            flight,
            cabin,
            class,
            history,
            departure: None,
            exogenous: None,
            available_mask: None,
            dates: None,
            horizon: None,
        };
        let mut reply = self.client.predict(&Batch { channel: None, items: vec![item] }).await?;
        let prediction = reply.results.pop().context("no reply")?.into_result()?;
        self.step(&format!("predict {key} --history curve.csv"), &prediction, |p| {
            let days =
                joined(p.outputs.values().flatten().map(|value| format!("{value:.1}")), "  ");
            format!(
                "{}@{} in release {} expects, on the last seven days: {days}",
                p.scope, p.version, reply.release
            )
        });
        Ok(prediction)
    }
}

fn write_models(dir: &Path, models: &[(&str, Files)]) -> Result<()> {
    for (folder, files) in models {
        std::fs::create_dir_all(dir.join(folder))?;
        files
            .iter()
            .try_for_each(|(name, bytes)| std::fs::write(dir.join(folder).join(name), bytes))?;
    }
    Ok(())
}
