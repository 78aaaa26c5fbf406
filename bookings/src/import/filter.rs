//! The slice of a file that `where` keeps.

use std::collections::BTreeSet;

use paxcast_api::{Cabin, Class, Date, DateRange, Flight, Problem, problem};
use serde::Serialize;

use super::mapping::Field;

/// Conditions on different fields must all hold; those on one field are alternatives.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Filter {
    pub flights: BTreeSet<Flight>,
    pub cabins: BTreeSet<Cabin>,
    pub classes: BTreeSet<Class>,
    pub origins: BTreeSet<String>,
    pub destinations: BTreeSet<String>,
    pub departures: BTreeSet<DateRange>,
    pub booked: BTreeSet<DateRange>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn parse(conditions: &[String]) -> Result<Self, Problem> {
        let mut filter = Self::default();
        for condition in conditions {
            let unknown = || {
                problem!(
                    Invalid,
                    "cannot read the condition {condition:?}; write it like flight=SU100,SU101 or departure_date=2027-01-01..2027-03-31"
                )
            };
            let (name, values) = condition
                .split_once('=')
                .filter(|(name, _)| !name.ends_with(['<', '>', '!']))
                .ok_or_else(unknown)?;
            for value in values.split(',').map(str::trim) {
                match Field::named(name).ok_or_else(unknown)? {
                    Field::Flight => filter.flights.insert(value.parse()?),
                    Field::Cabin => filter.cabins.insert(value.parse()?),
                    Field::BookingClass => filter.classes.insert(value.parse()?),
                    Field::Origin => filter.origins.insert(value.to_uppercase()),
                    Field::Destination => filter.destinations.insert(value.to_uppercase()),
                    Field::DepartureDate => filter.departures.insert(value.parse()?),
                    Field::BookedOn => filter.booked.insert(value.parse()?),
                    _ => return Err(unknown()),
                };
            }
        }
        Ok(filter)
    }
}

pub fn admits<T: Ord>(wanted: &BTreeSet<T>, value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}

pub fn spans(wanted: &BTreeSet<DateRange>, date: Date) -> bool {
    wanted.is_empty() || wanted.iter().any(|range| range.contains(date))
}
