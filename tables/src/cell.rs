//! One value of a table, and what it can be read as.

use std::borrow::Cow;
use std::fmt::{self, Display};

use chrono::{NaiveDate, NaiveDateTime};

use crate::{dates, numbers};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Empty,
    /// Trimmed, and not empty.
    Text(&'a [u8]),
    Integer(i64),
    Float(f64),
    Time(NaiveDateTime),
}

/// How one file spells what could be read in two ways. `None` means that nothing has shown it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conventions {
    pub day_first: Option<bool>,
    pub decimal_comma: Option<bool>,
    /// A `strftime` format that every date follows.
    pub date_format: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("is empty")]
    Empty,
    #[error("is not a date")]
    NotDate,
    #[error("is not a number")]
    NotNumber,
    #[error("is not a whole number")]
    NotWhole,
    #[error("could have the day or the month first, and no date in the file settles it")]
    DateOrder,
    #[error("could have a decimal or a thousands separator, and no number in the file settles it")]
    DecimalMark,
}

impl<'a> Cell<'a> {
    pub(crate) fn from_text(text: &'a [u8]) -> Self {
        // A quote after a space is not syntax to a CSV parser, but was meant as such.
        match text.trim_ascii() {
            [b'"', inner @ .., b'"'] if inner.len() < text.len() - 2 => Self::from_text(inner),
            [] => Self::Empty,
            trimmed => Self::Text(trimmed),
        }
    }

    /// Empty, or one of the words that programs write for that.
    pub fn is_missing(self) -> bool {
        const WORDS: [&[u8]; 8] = [b"na", b"n/a", b"#n/a", b"nan", b"null", b"none", b"\\n", b"-"];
        match self {
            Self::Text(text) => {
                text.len() <= 4 && WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
            }
            Self::Float(number) => number.is_nan(),
            other => other == Self::Empty,
        }
    }

    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Empty => "".into(),
            Self::Text(text) => String::from_utf8_lossy(text),
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) => number.to_string().into(),
            Self::Time(time) => time.to_string().into(),
        }
    }

    /// A finite number.
    pub fn number(self, conventions: &Conventions) -> Result<f64, Unreadable> {
        let number = match self {
            Self::Empty => return Err(Unreadable::Empty),
            Self::Text(text) => numbers::parse(text, conventions.decimal_comma)?,
            Self::Integer(number) => number as f64,
            Self::Float(number) => number,
            Self::Time(_) => f64::NAN,
        };
        if number.is_finite() { Ok(number) } else { Err(Unreadable::NotNumber) }
    }

    /// A count, in which `1.000` would more likely be a thousand than one.
    pub fn whole_number(self, conventions: &Conventions) -> Result<i64, Unreadable> {
        if let (Self::Text([.., b'.', _, _, _]), None) = (self, conventions.decimal_comma) {
            return Err(Unreadable::DecimalMark);
        }
        let number = self.number(conventions)?;
        if number as i64 as f64 == number { Ok(number as i64) } else { Err(Unreadable::NotWhole) }
    }

    /// The date and time as written; a time zone is ignored.
    pub fn time(self, conventions: &Conventions) -> Result<NaiveDateTime, Unreadable> {
        match self {
            Self::Empty => Err(Unreadable::Empty),
            Self::Time(time) => Ok(time),
            Self::Text(text) => dates::parse(text, conventions),
            number => dates::parse(number.text().as_bytes(), conventions),
        }
    }

    pub fn date(self, conventions: &Conventions) -> Result<NaiveDate, Unreadable> {
        self.time(conventions).map(|time| time.date())
    }
}

/// Quoted and shortened, for messages.
impl Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.text().chars().take(60).collect::<String>())
    }
}
