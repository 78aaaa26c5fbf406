//! The step between a series' dates. Times are seconds since 1970.

use std::collections::BTreeMap;
use std::ops::Range;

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
                    .map(|(a, b)| without_clock_change(b - a))
                    .filter(|step| *step > 0)
            };
            let Some(smallest) = steps().min() else { continue };
            let dates = || times.clone().map(moment);
            // Such as each month's last working day.
            let wanders = smallest <= 31 * DAY
                && steps().any(|step| step % smallest != 0 && step % (7 * DAY) != 0);
            let is_monthly = smallest >= 28 * DAY
                && (wanders
                    || dates().all(is_month_end)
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
                add_months(time + shift, months, steps) - shift
            }
        }
    }

    /// The times after a series' own. One of each month's 28th stays there, even after February.
    pub fn following(self, times: &[i64], steps: u32) -> impl Iterator<Item = i64> + use<> {
        let (last, day) = (times[times.len() - 1], |time: &i64| moment(*time).day());
        let keeps_its_day = matches!(self, Self::Months(_))
            && times.iter().all(|time| day(time) == day(&last))
            && !times.iter().all(|time| is_month_end(moment(*time)));
        (1..=steps).map(move |steps| match self {
            Self::Months(months) if keeps_its_day => add_months(last, months, steps),
            _ => self.after(last, steps),
        })
    }

    /// The times of the weeks or months that daily or finer rows cover from end to end.
    pub fn whole_periods(
        self,
        all: impl Iterator<Item = impl Iterator<Item = i64> + Clone> + Clone,
    ) -> Option<Range<i64>> {
        let (day, times) = (Self::Seconds(DAY), all.clone().flatten());
        let (first, end) = (day.floor(times.clone().min()?), day.floor(times.max()?) + DAY);
        let start = self.after(self.floor(first - DAY), 1);
        (self > day && Self::infer(all) <= day).then(|| start..self.floor(end))
    }

    pub fn is_whole_days(self) -> bool {
        !matches!(self, Self::Seconds(step) if step % DAY != 0)
    }
}

/// Local midnights, given in UTC, lie 23 or 25 hours apart twice a year.
fn without_clock_change(step: i64) -> i64 {
    let days = (step + DAY / 2) / DAY * DAY;
    if days > 0 && (step - days).abs() == 3600 { days } else { step }
}

fn add_months(time: i64, months: u32, steps: u32) -> i64 {
    let later = moment(time).checked_add_months(Months::new(months.saturating_mul(steps)));
    later.map_or(time, |later| later.and_utc().timestamp())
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
            (["2026-07-31", "2026-10-30", "2026-11-30"], "2026-12-31"),
            (["2026-12-28", "2027-01-28", "2027-02-28"], "2027-03-28"),
            (["2026-12-24", "2026-12-25", "2026-12-28"], "2026-12-29"),
        ] {
            let times = dates.map(time);
            assert_eq!(
                Frequency::infer([times.into_iter()].into_iter()).following(&times, 1).next(),
                Some(time(next))
            );
        }
        let floors = ["week", "month"]
            .map(|text| text.parse::<Frequency>().unwrap().floor(time("2027-01-03") + 5000));
        assert_eq!(floors, ["2026-12-28", "2027-01-01"].map(time));
        let midnights = [0, DAY, 2 * DAY - 3600, 3 * DAY - 3600];
        assert_eq!(Frequency::infer([midnights.into_iter()].into_iter()), Frequency::Seconds(DAY));
    }

    #[test]
    fn months_that_the_rows_only_touch_are_not_whole() {
        let whole = |dates: [&str; 3]| {
            Frequency::Months(1).whole_periods([dates.map(time).into_iter()].into_iter())
        };
        assert_eq!(
            whole(["2026-01-30", "2026-01-31", "2026-04-03"]),
            Some(time("2026-02-01")..time("2026-04-01"))
        );
        assert_eq!(
            whole(["2026-01-01", "2026-01-02", "2026-03-31"]),
            Some(time("2026-01-01")..time("2026-04-01"))
        );
        assert_eq!(whole(["2026-01-31", "2026-02-28", "2026-03-31"]), None);
    }
}
