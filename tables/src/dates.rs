//! Dates as people, spreadsheets and reservation systems write them.

use chrono::{Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use crate::{Conventions, Unreadable};

pub fn parse(text: &[u8], conventions: &Conventions) -> Result<NaiveDateTime, Unreadable> {
    let text = str::from_utf8(text).map_err(|_| Unreadable::NotDate)?;
    if let Some(format) = &conventions.date_format {
        let time = NaiveDateTime::parse_from_str(text, format);
        let time = time.or_else(|_| NaiveDate::parse_from_str(text, format).map(Into::into));
        return time.map_err(|_| Unreadable::NotDate);
    }
    let Some(([a, b, c], rest)) = fields(text) else {
        return single_number(text).ok_or(Unreadable::NotDate);
    };
    let is_word = |field: &str| field.starts_with(|c: char| c.is_ascii_alphabetic());
    let [year, month, day] =
        match conventions.day_first.or_else(|| shows_day_first(text.as_bytes())) {
            _ if a.len() == 4 && !is_word(a) => [a, b, c],
            _ if is_word(a) => [c, a, b],
            _ if is_word(b) => [c, b, a],
            Some(true) => [c, b, a],
            Some(false) => [c, a, b],
            // Nobody puts the month first between dots.
            None if a.parse::<u32>() == b.parse() || text[a.len()..].starts_with('.') => [c, b, a],
            None => return Err(Unreadable::DateOrder),
        };
    let time = date(year, month, day).zip(clock(rest));
    time.map(|(date, clock)| date.and_time(clock)).ok_or(Unreadable::NotDate)
}

/// What one date proves about its file's order of day and month.
pub fn shows_day_first(text: &[u8]) -> Option<bool> {
    let ([a, b, _], _) = fields(str::from_utf8(text).ok()?)?;
    match (a.parse::<u32>().ok()?, b.parse::<u32>().ok()?) {
        (13..=31, 1..=12) => Some(true),
        (1..=12, 13..=31) => Some(false),
        _ => None,
    }
}

/// The first three runs of digits or of letters, and what follows them.
fn fields(mut text: &str) -> Option<([&str; 3], &str)> {
    let mut fields = [""; 3];
    for (index, field) in fields.iter_mut().enumerate() {
        if index > 0 {
            text = text.trim_start_matches([' ', '-', '/', '.', ',']);
        }
        let first = text.bytes().next().filter(u8::is_ascii_alphanumeric)?;
        let alike = |byte: &u8| {
            byte.is_ascii_alphanumeric() && byte.is_ascii_digit() == first.is_ascii_digit()
        };
        (*field, text) = text.split_at(text.bytes().take_while(alike).count());
    }
    Some((fields, text))
}

fn date(year: &str, month: &str, day: &str) -> Option<NaiveDate> {
    let year = match (year.len(), year.parse().ok()?) {
        (2, year @ 70..) => 1900 + year,
        (2, year) => 2000 + year,
        (4, year) => year,
        _ => return None,
    };
    let month =
        month.parse().ok().or_else(|| Some(month.parse::<Month>().ok()?.number_from_month()))?;
    NaiveDate::from_ymd_opt(year, month, day.parse().ok()?)
}

fn clock(rest: &str) -> Option<NaiveTime> {
    if rest.is_empty() {
        return Some(NaiveTime::MIN);
    }
    let text = rest.trim_start_matches([' ', 'T', ':', ',']);
    let formats = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    formats.iter().find_map(|format| Some(NaiveTime::parse_and_remainder(text, format).ok()?.0))
}

/// `20270105`, or a spreadsheet's count of days, which is taken for the years 1954 to 2118.
fn single_number(text: &str) -> Option<NaiveDateTime> {
    if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return date(&text[..4], &text[4..6], &text[6..]).map(Into::into);
    }
    let days = text.parse::<f64>().ok().filter(|days| (20_000.0..80_000.0).contains(days))?;
    let seconds = TimeDelta::seconds(f64::round(days * 86_400.0) as i64);
    Some(NaiveDateTime::from(NaiveDate::from_ymd_opt(1899, 12, 30)?) + seconds)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str, day_first: Option<bool>) -> Result<String, Unreadable> {
        parse(text.as_bytes(), &Conventions { day_first, ..Default::default() })
            .map(|t| t.to_string())
    }

    #[test]
    fn ordinary_spellings_need_no_help() {
        for text in [
            "2027-01-05",
            "2027/1/5",
            "20270105",
            "05JAN27",
            "5jan2027",
            "05.01.2027",
            "5 Jan 2027",
            "05-Jan-27",
            "January 5, 2027",
            "46392",
        ] {
            assert_eq!(read(text, None).as_deref(), Ok("2027-01-05 00:00:00"), "{text}");
        }
        for text in [
            "2027-01-05T23:30:00+03:00",
            "05.01.2027 23:30",
            "05JAN2027:23:30:00",
            "5 Jan 27 11:30 PM",
        ] {
            assert_eq!(read(text, None).as_deref(), Ok("2027-01-05 23:30:00"), "{text}");
        }
    }

    #[test]
    fn the_order_of_day_and_month_is_never_guessed() {
        assert_eq!(read("05/01/2027", None), Err(Unreadable::DateOrder));
        assert_eq!(read("05/01/2027", Some(false)).as_deref(), Ok("2027-05-01 00:00:00"));
        assert_eq!(read("1/31/27", None).as_deref(), Ok("2027-01-31 00:00:00"));
        assert_eq!(read("1/31/27", Some(true)), Err(Unreadable::NotDate));
        assert_eq!(read("2027-02-30", None), Err(Unreadable::NotDate));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn nothing_panics(text in "[0-9]{0,4}[-./ é]?(JAN|[0-9]{0,2})[-./, ]?[0-9é]{0,4}.{0,6}") {
            let _ = (read(&text, None), crate::numbers::parse(text.as_bytes(), None));
        }
    }
}
