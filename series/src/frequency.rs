//! The step between a series' dates. Times are seconds since 1970.

use std::collections::BTreeMap;

use chrono::{Datelike, Months};
use paxcast_models::prophet::DAY;

use crate::moment;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frequency {
    Seconds(i64),
    Months(u32),
}

impl std::str::FromStr for Frequency {
    type Err = &'static str;

    /// Also takes pandas' letters.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match &*text.to_lowercase() {
            "hour" | "h" => Self::Seconds(3600),
            "day" | "d" => Self::Seconds(DAY),
            "week" | "w" => Self::Seconds(7 * DAY),
            "month" | "m" | "ms" | "me" => Self::Months(1),
            _ => return Err("it must be hour, day, week or month"),
        })
    }
}

impl Frequency {
    /// The step that is most often a series' smallest. Each series' times are in order.
    pub fn infer(all: impl Iterator<Item = impl Iterator<Item = i64> + Clone>) -> Self {
        let mut votes = BTreeMap::<Self, usize>::new();
        for times in all {
            let steps = || {
                times
                    .clone()
                    .zip(times.clone().skip(1))
                    .map(|(a, b)| b - a)
                    .filter(|step| *step > 0)
            };
            let Some(smallest) = steps().min() else { continue };
            let dates = || times.clone().map(moment);
            let is_monthly = smallest >= 28 * DAY
                && (dates().all(is_month_end)
                    || dates().zip(dates().skip(1)).all(|(a, b)| a.day() == b.day()));
            let months = (smallest as f64 / DAY as f64 / 30.4).round() as u32;
            // A long series knows better than one with two rows.
            *votes
                .entry(if is_monthly { Self::Months(months) } else { Self::Seconds(smallest) })
                .or_default() += steps().count();
        }
        votes
            .into_iter()
            .max_by_key(|(_, steps)| *steps)
            .map_or(Self::Seconds(DAY), |(frequency, _)| frequency)
    }

    /// The start of a time's period. Weeks start on Monday.
    pub fn floor(self, time: i64) -> i64 {
        const A_MONDAY: i64 = 4 * DAY;
        match self {
            Self::Seconds(step) => time - (time - A_MONDAY).rem_euclid(step),
            Self::Months(_) => time - time.rem_euclid(DAY) - i64::from(moment(time).day0()) * DAY,
        }
    }

    /// The last day of a month is followed by the last days of later ones.
    pub fn after(self, time: i64, steps: u32) -> i64 {
        match self {
            Self::Seconds(step) => time + step * i64::from(steps),
            Self::Months(months) => {
                let shift = if is_month_end(moment(time)) { DAY } else { 0 };
                let later = moment(time + shift)
                    .checked_add_months(Months::new(months.saturating_mul(steps)));
                later.map_or(time, |later| later.and_utc().timestamp() - shift)
            }
        }
    }

    pub fn is_whole_days(self) -> bool {
        !matches!(self, Self::Seconds(step) if step % DAY != 0)
    }
}

fn is_month_end(time: chrono::NaiveDateTime) -> bool {
    time.day() == u32::from(time.num_days_in_month())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(date: &str) -> i64 {
        i64::from(date.parse::<chrono::NaiveDate>().unwrap().to_epoch_days()) * DAY
    }

    #[test]
    fn steps_follow_the_calendar() {
        for (dates, next) in [
            (["2026-11-30", "2026-12-31", "2027-01-31"], "2027-02-28"),
            (["2026-04-01", "2026-07-01", "2027-01-01"], "2027-04-01"),
            (["2026-12-06", "2026-12-20", "2026-12-27"], "2027-01-03"),
            (["2026-12-24", "2026-12-25", "2026-12-28"], "2026-12-29"),
        ] {
            let times = dates.map(time);
            assert_eq!(
                Frequency::infer([times.into_iter()].into_iter()).after(times[2], 1),
                time(next)
            );
        }
        let floors = ["week", "month"]
            .map(|text| text.parse::<Frequency>().unwrap().floor(time("2027-01-03") + 5000));
        assert_eq!(floors, ["2026-12-28", "2027-01-01"].map(time));
    }
}
