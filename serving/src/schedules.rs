//! Starting runs by the clock, or once enough bookings have arrived.

use std::time::Duration;

use chrono_tz::Tz;
use croner::Cron;
use paxcast_api::{
    EventKind, NewRun, Problem, Schedule, ScheduleName, Time, Trigger, check_text, problem, require,
};
use paxcast_bookings::Bookings;
use paxcast_registry::releases::current_release;
use paxcast_registry::{Caller, Error, Event, Result};
use serde_json::json;

use crate::{Serving, db, runs};

/// The first time of a trigger's cron expression after a moment.
fn next_time(trigger: &Trigger, after: Time) -> Result<Option<Time>, Problem> {
    let name = trigger.timezone.as_deref().unwrap_or("UTC");
    let zone: Tz = name
        .parse()
        .map_err(|_| problem!(Invalid, "{name:?} is no time zone; write it like Europe/Lisbon"))?;
    let next = |text: &String| {
        check_text("the cron expression", text, 256)?;
        let time = text
            .parse::<Cron>()
            .and_then(|cron| cron.find_next_occurrence(&after.0.with_timezone(&zone), false));
        let time = time.map_err(|error| {
            problem!(Invalid, "the cron expression {text:?} names no time: {error}")
        })?;
        Ok(Time(time.to_utc()))
    };
    trigger.cron.as_ref().map(next).transpose()
}

impl Serving {
    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        Ok(db::schedules::all(&self.registry.pool).await?)
    }

    pub async fn set_schedule(
        &self,
        caller: &Caller,
        name: ScheduleName,
        trigger: Trigger,
    ) -> Result<Schedule> {
        require!(
            trigger.cron.is_some() || trigger.after_bookings.is_some(),
            Invalid,
            "a schedule needs --cron, --after-bookings or both"
        );
        require!(
            trigger.after_bookings.is_none_or(|rows| (1..1 << 53).contains(&rows)),
            Invalid,
            "after_bookings must be 1 or more"
        );
        runs::check_days(trigger.days)?;
        let (mut change, channel) =
            (self.registry.begin(caller).await?, trigger.channel.unwrap_or_default());
        current_release(change.db(), channel).await?;
        let next_at = next_time(&trigger, db::schedules::now(change.db()).await?)?;
        let (_, counted_from) = Bookings::rows_since(change.db(), i64::MAX).await?;
        let schedule =
            Schedule { name, trigger, next_at, counted_from, last_run: None, last_error: None };
        db::schedules::save(change.db(), &schedule).await?;
        change.log(vec![Event::new(EventKind::ScheduleSet, name, json!(schedule.trigger))]).await?;
        change.commit(schedule).await
    }

    pub async fn remove_schedule(&self, caller: &Caller, name: ScheduleName) -> Result<Schedule> {
        let mut change = self.registry.begin(caller).await?;
        if let Some(reply) = change.earlier_reply(&name).await? {
            return Ok(reply);
        }
        let removed = db::schedules::remove(change.db(), name).await?;
        let removed = removed.ok_or_else(|| problem!(NotFound, "there is no schedule {name}"))?;
        change.log(vec![Event::new(EventKind::ScheduleRemoved, name, json!({}))]).await?;
        change.commit(removed).await
    }

    /// Fires the schedules that are due, and takes up runs whose process has gone. Never returns.
    pub async fn keep_schedules(&self) {
        loop {
            let tick = async {
                for schedule in self.schedules().await? {
                    let name = schedule.name;
                    if let Err(error) = self.fire_if_due(schedule).await {
                        tracing::warn!(schedule = %name, "cannot check it: {error}");
                    }
                }
                db::runs::running(&self.registry.pool)
                    .await?
                    .into_iter()
                    .for_each(|run| self.execute(run));
                Ok::<_, Error>(())
            };
            if let Err(error) = tick.await {
                tracing::debug!("cannot check the schedules: {error}");
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// The run and the schedule's next time are committed together, so one replica fires, and
    /// however many times were missed, they are made up once.
    async fn fire_if_due(&self, seen: Schedule) -> Result<()> {
        if is_due(&mut *self.registry.pool.acquire().await?, &seen).await?.is_none() {
            return Ok(());
        }
        let (caller, ledger) =
            (Caller::system(format!("schedule {}", seen.name)), self.bookings.ledger(None).await?);
        let mut change = self.registry.begin(&caller).await?;
        let Some(mut schedule) = db::schedules::claim(change.db(), seen.name).await? else {
            return Ok(());
        };
        let Some(now) = is_due(change.db(), &schedule).await? else { return Ok(()) };
        let new = NewRun {
            channel: schedule.trigger.channel,
            days: schedule.trigger.days,
            ..NewRun::default()
        };
        match runs::open(&mut change, &caller, &ledger, &new, None).await {
            Ok(run) => (schedule.last_run, schedule.last_error) = (Some(run.run), None),
            Err(Error::Refused(problem)) => {
                tracing::warn!(schedule = %schedule.name, "no run was started: {problem}");
                schedule.last_error = Some(problem.message);
            }
            Err(error) => return Err(error),
        }
        schedule.next_at = next_time(&schedule.trigger, now).unwrap_or_default();
        schedule.counted_from = ledger.state;
        db::schedules::save(change.db(), &schedule).await?;
        change.commit(()).await
    }
}

/// The time, if the schedule is due.
async fn is_due(db: &mut sqlx::PgConnection, schedule: &Schedule) -> Result<Option<Time>> {
    let (now, (rows, _)) =
        (db::schedules::now(db).await?, Bookings::rows_since(db, schedule.counted_from).await?);
    let due = schedule.next_at.is_some_and(|at| at <= now)
        || schedule.trigger.after_bookings.is_some_and(|enough| rows >= enough);
    Ok(due.then_some(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(cron: &str, after: &str) -> String {
        let trigger = Trigger {
            cron: Some(cron.into()),
            timezone: Some("Europe/Berlin".into()),
            ..Trigger::default()
        };
        next_time(&trigger, after.parse().unwrap()).unwrap().unwrap().to_string()[..16].into()
    }

    #[test]
    fn times_follow_the_zone_and_fire_once_across_its_changes() {
        assert_eq!(next("0 3 * * MON", "2027-01-02"), "2027-01-04T02:00");
        assert_eq!(next("0 3 * * MON", "2027-07-01"), "2027-07-05T01:00");
        // 02:30 does not occur on 28 March, and occurs twice on 31 October.
        assert_eq!(next("30 2 * * *", "2027-03-27T12:00Z"), "2027-03-28T01:00");
        assert_eq!(next("30 2 * * *", "2027-10-31T00:30:00.5Z"), "2027-11-01T01:30");
    }
}
