//! Flights, cabins and booking classes, and the keys and scopes made of them.

use std::fmt::{self, Display};
use std::str::FromStr;

use arrayvec::ArrayString;

use crate::{Problem, problem, require};

/// Upper-cases a name of ASCII letters, digits, `-` and `_`.
pub(crate) fn plain_name<const N: usize>(
    what: &str,
    text: &str,
) -> Result<ArrayString<N>, Problem> {
    let text = text.trim();
    let mut name = ArrayString::from(text)
        .map_err(|_| problem!(Invalid, "the {what} is longer than {N} bytes"))?;
    require!(!text.is_empty(), Invalid, "the {what} is empty");
    // A spreadsheet would take it for a formula, and a shell for an option.
    require!(!text.starts_with('-'), Invalid, "the {what} {text:?} starts with -");
    match text.chars().find(|&c| !c.is_ascii_alphanumeric() && c != '-' && c != '_') {
        Some(c @ '\u{400}'..='\u{52f}') => Err(problem!(
            Invalid,
            "the {what} {text:?} contains the Cyrillic letter {c} (U+{:04X}); type it in Latin letters",
            u32::from(c)
        )),
        Some(c) => Err(problem!(
            Invalid,
            "the {what} {text:?} contains {c:?}; use ASCII letters, digits, - and _"
        )),
        None => {
            name.make_ascii_uppercase();
            Ok(name)
        }
    }
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $capacity:literal, $example:literal, $parse:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(arrayvec::ArrayString<$capacity>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = Problem;

            fn from_str(text: &str) -> Result<Self, Problem> {
                $parse(text).map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        text_type!($name, $example);
    };
}

name_type!(
    /// A flight designator without spaces or leading zeros, or another plain name.
    Flight, 32, "SU100", |text| designator(text).map_or_else(|| plain_name("flight", text), Ok)
);
name_type!(Cabin, 16, "Y", |text| plain_name("cabin", text));
name_type!(
    /// A booking class.
    Class, 16, "M", |text| plain_name("booking class", text)
);
name_type!(
    /// A named routing table.
    Channel, 32, "production", |text| lower_case_name("channel", text)
);
name_type!(ScheduleName, 32, "weekly", |text| lower_case_name("schedule's name", text));

fn lower_case_name(what: &str, text: &str) -> Result<ArrayString<32>, Problem> {
    let mut name = plain_name(what, text)?;
    name.make_ascii_lowercase();
    Ok(name)
}

impl Default for Channel {
    fn default() -> Self {
        "production".parse().expect("a plain name")
    }
}

/// An airline's code (two characters, or three letters), up to four digits, and maybe a letter.
fn designator(text: &str) -> Option<ArrayString<32>> {
    let text = text.trim();
    let airline_length = match text.as_bytes() {
        [a, b, c, ..] if [a, b, c].iter().all(|c| c.is_ascii_alphabetic()) => 3,
        [a, b, ..] if a.is_ascii_digit() && b.is_ascii_digit() => return None,
        [a, b, ..] if a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() => 2,
        _ => return None,
    };
    let (airline, rest) = text.split_at(airline_length);
    let rest = rest.trim_start().trim_start_matches('0');
    let (number, suffix) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let suffix = suffix.trim_start();
    let lettered = suffix.len() <= 1 && suffix.bytes().all(|c| c.is_ascii_alphabetic());
    ((1..=4).contains(&number.len()) && lettered).then(|| {
        let mut flight = ArrayString::new();
        [airline, number, suffix].into_iter().for_each(|part| flight.push_str(part));
        flight.make_ascii_uppercase();
        flight
    })
}

/// What is forecast: `SU100/Y/M`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub flight: Flight,
    pub cabin: Cabin,
    pub class: Class,
}

impl Key {
    /// The scopes that cover this key, most specific first.
    pub fn scopes(self) -> [Scope; 6] {
        let mut scopes = [Scope::ALL; 6];
        scopes
            .iter_mut()
            .zip(Scope::from(self).and_wider())
            .for_each(|(place, scope)| *place = scope);
        scopes
    }
}

impl FromStr for Key {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let Lookup { flight, cabin, class } = text.parse()?;
        let cabin = cabin
            .ok_or_else(|| problem!(Invalid, "{text:?} has no cabin; write it like SU100/Y/M"))?;
        Ok(Self { flight, cabin, class })
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Lookup::from(*self).fmt(f)
    }
}

text_type!(Key, "SU100/Y/M");

/// A key whose cabin may be left out: `SU100/Y/M` or `SU100/M`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
pub struct Lookup {
    pub flight: Flight,
    pub cabin: Option<Cabin>,
    pub class: Class,
}

impl From<Key> for Lookup {
    fn from(Key { flight, cabin, class }: Key) -> Self {
        Self { flight, cabin: Some(cabin), class }
    }
}

impl FromStr for Lookup {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (flight, cabin, class) = match text.splitn(4, '/').collect::<Vec<_>>()[..] {
            [flight, cabin, class] => (flight, Some(cabin), class),
            [flight, class] => (flight, None, class),
            _ => {
                return Err(problem!(
                    Invalid,
                    "{text:?} is no key; write flight/cabin/class, like SU100/Y/M"
                ));
            }
        };
        Ok(Self {
            flight: flight.parse()?,
            cabin: cabin.map(str::parse).transpose()?,
            class: class.parse()?,
        })
    }
}

impl Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.cabin {
            Some(cabin) => write!(f, "{}/{cabin}/{}", self.flight, self.class),
            None => write!(f, "{}/{}", self.flight, self.class),
        }
    }
}

/// What a model covers: a key in which `*` stands for anything. A class needs its cabin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    flight: Option<Flight>,
    cabin: Option<Cabin>,
    class: Option<Class>,
}

impl Scope {
    pub const ALL: Self = Self { flight: None, cabin: None, class: None };

    pub fn from_parts(flight: &str, cabin: &str, class: &str) -> Result<Self, Problem> {
        fn part<T: FromStr>(text: &str) -> Result<Option<T>, T::Err> {
            (text.trim() != "*").then(|| text.parse()).transpose()
        }
        let scope = Self { flight: part(flight)?, cabin: part(cabin)?, class: part(class)? };
        require!(
            scope.cabin.is_some() || scope.class.is_none(),
            Invalid,
            "{scope} is no scope: a booking class needs its cabin"
        );
        Ok(scope)
    }

    /// Itself and the scopes that cover all of its keys, most specific first.
    pub fn and_wider(self) -> impl Iterator<Item = Self> {
        let Self { flight, cabin, class } = self;
        let shapes = [(cabin, class), (cabin, None), (None, None)];
        let skipped = usize::from(class.is_none()) + usize::from(cabin.is_none());
        flight.map(Some).into_iter().chain([None]).flat_map(move |flight| {
            shapes.into_iter().skip(skipped).map(move |(cabin, class)| Self {
                flight,
                cabin,
                class,
            })
        })
    }

    pub fn covers(self, other: Self) -> bool {
        other.and_wider().any(|wider| wider == self)
    }

    /// If it covers just one.
    pub fn key(&self) -> Option<Key> {
        Some(Key { flight: self.flight?, cabin: self.cabin?, class: self.class? })
    }

    pub fn of_flight(flight: Flight) -> Self {
        Self { flight: Some(flight), ..Self::ALL }
    }

    pub fn flight(&self) -> Option<Flight> {
        self.flight
    }

    pub fn cabin(&self) -> Option<Cabin> {
        self.cabin
    }

    pub fn class(&self) -> Option<Class> {
        self.class
    }
}

impl From<Key> for Scope {
    fn from(Key { flight, cabin, class }: Key) -> Self {
        Self { flight: Some(flight), cabin: Some(cabin), class: Some(class) }
    }
}

impl FromStr for Scope {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parts =
            text.split_once('/').and_then(|(flight, rest)| Some((flight, rest.split_once('/')?)));
        let (flight, (cabin, class)) = parts.ok_or_else(|| {
            problem!(Invalid, "{text:?} is no scope; write it like SU100/Y/M, SU100/Y/* or */*/*")
        })?;
        Self::from_parts(flight, cabin, class)
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let flight = self.flight.as_ref().map_or("*", Flight::as_str);
        let cabin = self.cabin.as_ref().map_or("*", Cabin::as_str);
        write!(f, "{flight}/{cabin}/{}", self.class.as_ref().map_or("*", Class::as_str))
    }
}

text_type!(Scope, "SU100/Y/*");

/// One version of a scope: `SU100/Y/M@3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct VersionId {
    pub scope: Scope,
    pub version: i32,
}

impl FromStr for VersionId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parts = text.rsplit_once('@').and_then(|(scope, n)| Some((scope, n.parse().ok()?)));
        let (scope, version) = parts.ok_or_else(|| {
            problem!(Invalid, "{text:?} is no version; write it like SU100/Y/M@3")
        })?;
        Ok(Self { scope: scope.parse()?, version })
    }
}

impl Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.scope, self.version)
    }
}

text_type!(VersionId, "SU100/Y/M@3");

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn spellings_of_a_flight_meet() {
        for (text, flight) in [
            ("su 0100", "SU100"),
            (" SU100 ", "SU100"),
            ("S7100", "S7100"),
            ("s7 0100", "S7100"),
            ("S70100", "S7100"),
            ("5n 012 a", "5N12A"),
            ("afl0100", "AFL100"),
            ("dxb-lhr", "DXB-LHR"),
            ("0100", "0100"),
        ] {
            assert_eq!(text.parse::<Flight>().unwrap().as_str(), flight);
        }
    }

    #[test]
    fn a_scope_is_covered_by_the_wider_ones_of_its_keys() {
        let key: Key = "SU1/Y/M".parse().unwrap();
        assert_eq!(
            key.scopes().map(|scope| scope.to_string()),
            ["SU1/Y/M", "SU1/Y/*", "SU1/*/*", "*/Y/M", "*/Y/*", "*/*/*"]
        );
        let wider = |text: &str| {
            Vec::from_iter(
                text.parse::<Scope>().unwrap().and_wider().map(|scope| scope.to_string()),
            )
        };
        assert_eq!(wider("SU1/Y/*"), ["SU1/Y/*", "SU1/*/*", "*/Y/*", "*/*/*"]);
        assert_eq!(wider("*/Y/M"), ["*/Y/M", "*/Y/*", "*/*/*"]);
    }

    #[test]
    fn bad_scopes_name_their_cause() {
        for (text, cause) in [
            ("SU100/Y/М", "Cyrillic letter М (U+041C)"),
            ("SU100/*/M", "needs its cabin"),
            ("SU100/Y", "no scope"),
            ("SU100//M", "cabin is empty"),
            ("../Y/M", "contains '.'"),
        ] {
            let message = text.parse::<Scope>().unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() })]

        #[test]
        fn a_parsed_flight_parses_to_itself(text in "[a-cS0-2 é-]{1,8}") {
            if let Ok(flight) = text.parse::<Flight>() {
                prop_assert_eq!(flight.as_str().parse(), Ok(flight));
            }
        }
    }
}
