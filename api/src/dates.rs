//! Ranges of dates, and moments as people write them.

use std::fmt::{self, Display};
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer};

use crate::{Problem, problem, require};

pub type Date = NaiveDate;

pub fn parse_date(text: &str) -> Result<Date, Problem> {
    // chrono also takes spaces, signs and short years, which could not be read back.
    let is_plain = |date: &Date| text.len() == "2027-01-05".len() && date.to_string() == text;
    let date = text.parse().ok().filter(is_plain);
    date.ok_or_else(|| problem!(Invalid, "{text:?} is no date; write it like 2027-01-05"))
}

/// The dates from `first` to `last`, both included: `2027-06-01..2027-08-31`. Either end may be
/// left open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DateRange {
    pub first: Date,
    pub last: Date,
}

impl DateRange {
    pub const ALL: Self = Self { first: Date::MIN, last: Date::MAX };

    pub fn contains(&self, date: Date) -> bool {
        (self.first..=self.last).contains(&date)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub fn is_all(&self) -> bool {
        *self == Self::ALL
    }
}

impl Default for DateRange {
    fn default() -> Self {
        Self::ALL
    }
}

impl FromStr for DateRange {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let end = |end: &str, open| if end.is_empty() { Ok(open) } else { parse_date(end) };
        let range = Self { first: end(first, Date::MIN)?, last: end(last, Date::MAX)? };
        require!(range.first <= range.last, Invalid, "the range {text} ends before it starts");
        Ok(range)
    }
}

impl Display for DateRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.first != Date::MIN {
            self.first.fmt(f)?;
        }
        f.write_str("..")?;
        if self.last != Date::MAX { self.last.fmt(f) } else { Ok(()) }
    }
}

text_type!(DateRange, "2027-06-01..2027-08-31");

/// A moment, written in RFC 3339 with microseconds. One that is read without an offset is UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
pub struct Time(pub DateTime<Utc>);

impl FromStr for Time {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let invalid =
            || problem!(Invalid, "{text:?} is no time; write it like 2027-01-05T12:00:00Z");
        let (date, clock) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
        let date = parse_date(date).map_err(|_| invalid())?;
        // A + that was not escaped in a URL arrives as a space.
        let (clock, offset) =
            clock.split_at(clock.find(['Z', 'z', '+', '-', ' ']).unwrap_or(clock.len()));
        let offset = match offset.trim_start() {
            "" | "Z" | "z" | "UTC" => "+00:00".into(),
            signed if signed.starts_with(['+', '-']) => signed.into(),
            unsigned => format!("+{unsigned}"),
        };
        let offset = if offset.len() == "+03".len() { offset + ":00" } else { offset };
        let offset: chrono::FixedOffset = offset.parse().map_err(|_| invalid())?;
        let clock: NaiveTime = clock.parse().map_err(|_| invalid())?;
        let moment =
            date.and_time(clock).and_local_timezone(offset).single().ok_or_else(invalid)?;
        Ok(Self(moment.to_utc()))
    }
}

impl Time {
    /// Reads the end of a span, where a date stands for all of that day.
    pub fn parse_end(text: &str) -> Result<Self, Problem> {
        parse_date(text).map(Self::end_of).or_else(|_| text.parse())
    }

    pub fn start_of(date: Date) -> Self {
        Self(date.and_time(NaiveTime::MIN).and_utc())
    }

    /// A day's last moment, at Postgres' precision.
    pub fn end_of(date: Date) -> Self {
        Self(date.and_time(NaiveTime::MIN - chrono::TimeDelta::microseconds(1)).and_utc())
    }

    pub(crate) fn deserialize_end<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Self>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.map(|text| Self::parse_end(&text).map_err(serde::de::Error::custom)).transpose()
    }

    pub fn check_span(since: Option<Self>, until: Option<Self>) -> Result<(), Problem> {
        require!(until.is_none() || since <= until, Invalid, "since is later than until");
        Ok(())
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::Micros, true))
    }
}

json_as_text!(Time, "2027-01-05T12:00:00.000000Z");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        for text in [
            "2027-01-05T12:00:00Z",
            "2027-01-05 12:00",
            "2027-01-05T15:00:00.000+03:00",
            "2027-01-05T15:00:00 03:00",
            "2027-01-05 07:00:00-05",
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2027-01-05T12:00:00.000000Z");
        }
        assert!("05.01.2027".parse::<Time>().is_err());
    }

    #[test]
    fn ranges_read_back() {
        for text in ["..", "2027-06-01..", "..2027-06-01", "2027-06-01..2027-06-01"] {
            assert_eq!(text.parse::<DateRange>().unwrap().to_string(), text);
        }
        assert!("-2-2-2    ".parse::<DateRange>().is_err());
        assert!("2027-06-02..2027-06-01".parse::<DateRange>().is_err());
    }
}
