use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::{count, or_blank};
use paxcast_api::{Channel, ScheduleName, Trigger};
use paxcast_serving::runs::DEFAULT_DAYS;

use crate::output::{Output, joined, moment};

#[derive(clap::Subcommand)]
pub enum Schedule {
    /// Create or replace a schedule, which any running server then keeps
    Set {
        name: ScheduleName,
        /// When to start a run, such as '0 3 * * MON'
        #[arg(long, value_name = "EXPRESSION")]
        cron: Option<String>,
        /// The zone of those times, such as Europe/Lisbon [default: UTC]
        #[arg(long, value_name = "ZONE", requires = "cron")]
        timezone: Option<String>,
        /// Start a run once this many new rows have been imported
        #[arg(long, value_name = "ROWS")]
        after_bookings: Option<i64>,
        /// [default: production]
        #[arg(long)]
        channel: Option<Channel>,
        /// How far ahead departures are forecast [default: 90]
        #[arg(long)]
        days: Option<i32>,
    },
    /// List schedules
    List,
    /// Remove a schedule
    Remove { name: ScheduleName },
}

fn when(trigger: &Trigger) -> String {
    let by_clock = trigger
        .cron
        .as_ref()
        .map(|cron| format!("at {cron} ({})", trigger.timezone.as_deref().unwrap_or("UTC")));
    joined(
        by_clock
            .into_iter()
            .chain(trigger.after_bookings.map(|rows| format!("after {}", count(rows, "new row")))),
        ", or ",
    )
}

impl Schedule {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        match self {
            Self::Set { name, cron, timezone, after_bookings, channel, days } => {
                out.show(
                    &client
                        .set_schedule(
                            name,
                            &Trigger { cron, timezone, after_bookings, channel, days },
                        )
                        .await?,
                    |schedule| {
                        let next = or_blank(
                            schedule.next_at.map(|at| format!("; next at {}", moment(at))),
                        );
                        let (channel, when) =
                            (channel.unwrap_or_default(), when(&schedule.trigger));
                        let days = count(days.unwrap_or(DEFAULT_DAYS), "day");
                        format!("A running server forecasts {days} with {channel} {when}{next}.")
                    },
                );
            }
            Self::List => out.list(
                &client.schedules().await?,
                "No schedules. `paxcast schedule set weekly --cron '0 3 * * MON'` makes one.",
                ["name", "channel", "days", "when", "next", "last run", "problem"],
                |s| {
                    let (channel, next) = (
                        s.trigger.channel.unwrap_or_default().to_string(),
                        or_blank(s.next_at.map(moment)),
                    );
                    [
                        s.name.to_string(),
                        channel,
                        s.trigger.days.unwrap_or(DEFAULT_DAYS).to_string(),
                        when(&s.trigger),
                        next,
                        or_blank(s.last_run),
                        or_blank(s.last_error.as_ref()),
                    ]
                },
            ),
            Self::Remove { name } => out.show(&client.remove_schedule(name).await?, |_| {
                format!("The schedule {name} is removed.")
            }),
        }
        Ok(())
    }
}
