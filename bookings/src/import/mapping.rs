//! Where each field of a booking comes from in a file.

use std::collections::BTreeMap;

use paxcast_api::{DateOrder, ImportKind, Problem, problem, require};
use paxcast_tables::{Conventions, Table, find_column, normalise};
use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    /// The airline's code, where the flight's column holds only the number.
    Carrier,
    Flight,
    Origin,
    Destination,
    DepartureDate,
    Cabin,
    #[serde(alias = "class")]
    BookingClass,
    #[serde(alias = "snapshot_date")]
    BookedOn,
    Seats,
    OnHand,
    Fare,
    EventId,
}

pub const FIELDS: &[Field] = <Field as strum::VariantArray>::VARIANTS;

impl Field {
    /// The column names that need no mapping, the best first.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Carrier => &["carrier"],
            Self::Flight => &["flight", "flight_number", "flight_no"],
            Self::Origin => &["origin"],
            Self::Destination => &["destination"],
            Self::DepartureDate => &["departure_date", "departure", "flight_date"],
            Self::Cabin => &["cabin"],
            Self::BookingClass => &["booking_class", "class", "rbd"],
            Self::BookedOn => &["booked_on", "booking_date", "snapshot_date"],
            Self::Seats => &["seats"],
            Self::OnHand => &["on_hand", "bookings_on_hand", "seats_on_hand"],
            Self::Fare => &["fare"],
            Self::EventId => &["event_id"],
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = normalise(name);
        FIELDS
            .iter()
            .copied()
            .find(|field| field.names().iter().any(|known| normalise(known) == name))
    }
}

/// A mapping file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    pub kind: Option<ImportKind>,
    pub date_format: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal_comma: Option<bool>,
    /// An empty name leaves a field out, even if a column has its usual name.
    pub columns: BTreeMap<Field, String>,
    pub constants: BTreeMap<Field, toml::Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Source {
    Column(usize),
    Constant(String),
}

/// A mapping applied to one file's columns.
#[derive(Debug, Clone, Serialize)]
pub struct Layout {
    pub kind: ImportKind,
    pub sources: BTreeMap<Field, Source>,
}

impl Mapping {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        toml::from_str(text).map_err(|error| problem!(Invalid, "the mapping: {error}"))
    }

    /// Whether a normalised name is one that a header would have.
    pub fn expects(&self, name: &str) -> bool {
        !name.is_empty()
            && (Field::named(name).is_some()
                || self.columns.values().any(|column| normalise(column) == name))
    }

    pub fn conventions(&self) -> Conventions {
        let day_first = self.date_order.map(|order| order == DateOrder::DayFirst);
        Conventions {
            day_first,
            decimal_comma: self.decimal_comma,
            date_format: self.date_format.clone(),
        }
    }

    /// `holder` is what has the columns: a file or a message.
    pub fn apply(&self, columns: &[String], holder: &str) -> Result<Layout, Problem> {
        let lacks = |what: &str| {
            problem!(
                Invalid,
                "the {holder} has no column {what}; its columns are {}",
                columns.join(", ")
            )
        };
        let find = |names: &[&str]| {
            find_column(columns, names).map_err(|error| problem!(Invalid, "{error}"))
        };
        let mut sources = BTreeMap::new();
        for &field in FIELDS {
            let source = match (self.columns.get(&field), self.constants.get(&field)) {
                (Some(_), Some(_)) => Err(problem!(
                    Invalid,
                    "the mapping gives {field} both a column and a constant"
                ))?,
                (Some(name), None) if name.is_empty() => None,
                (Some(name), None) => {
                    Some(Source::Column(find(&[name])?.ok_or_else(|| lacks(name))?))
                }
                (None, Some(value)) => Some(Source::Constant(
                    value.as_str().map_or_else(|| value.to_string(), Into::into),
                )),
                (None, None) => find(field.names())?.map(Source::Column),
            };
            sources.extend(source.map(|source| (field, source)));
        }
        let has = |field| sources.contains_key(&field);
        let is_dated_snapshot = matches!(sources.get(&Field::BookedOn), Some(Source::Column(c)) if normalise(&columns[*c]) == "snapshotdate");
        let kind = match self.kind {
            Some(kind) => kind,
            None if has(Field::OnHand) && has(Field::Seats) => Err(problem!(
                Ambiguous,
                "the file has both seats and on_hand; say which to read with --kind events or snapshots"
            ))?,
            None if has(Field::OnHand) || is_dated_snapshot => ImportKind::Snapshots,
            None => ImportKind::Events,
        };
        let hint = if self.kind.is_some() {
            "(a mapping file can name it)"
        } else {
            "(a mapping file can name it, and --kind schedule reads a schedule)"
        };
        require!(
            has(Field::Flight) || (has(Field::Origin) && has(Field::Destination)),
            Invalid,
            "{}",
            lacks(&format!("flight {hint}"))
        );
        if kind == ImportKind::Snapshots
            && let Some(seats) = sources.remove(&Field::Seats)
        {
            sources.entry(Field::OnHand).or_insert(seats);
        }
        let (needed, unused): (&[_], &[_]) = match kind {
            ImportKind::Events => (&[Field::BookedOn, Field::Seats], &[Field::OnHand]),
            ImportKind::Snapshots => {
                (&[Field::BookedOn, Field::OnHand], &[Field::Fare, Field::EventId])
            }
            ImportKind::Schedule => (&[], &FIELDS[Field::Cabin as usize..]),
        };
        if let Some(field) =
            [Field::DepartureDate].iter().chain(needed).find(|field| !sources.contains_key(field))
        {
            return Err(lacks(&format!("{field} {hint}")));
        }
        sources.retain(|field, _| !unused.contains(field));
        let layout = Layout { kind, sources };
        if kind != ImportKind::Schedule {
            self.refuse_look_alikes(&layout, columns)?;
        }
        Ok(layout)
    }

    /// Without a cabin or a class, rows go to ALL, which must not follow from a slip in a name.
    fn refuse_look_alikes(&self, layout: &Layout, columns: &[String]) -> Result<(), Problem> {
        let used = layout.columns(FIELDS);
        for (field, stem) in [(Field::Cabin, "cabin"), (Field::BookingClass, "class")] {
            let resembles = |(column, name): &(usize, &String)| {
                let name = normalise(name);
                let is_near = |known| strsim::damerau_levenshtein(&name, &normalise(known)) <= 1;
                !used.contains(column)
                    && (name.contains(stem) || [stem, field.names()[0]].into_iter().any(is_near))
            };
            if !layout.sources.contains_key(&field)
                && !self.columns.contains_key(&field)
                && let Some((_, name)) = columns.iter().enumerate().find(resembles)
            {
                return Err(problem!(
                    Ambiguous,
                    "there is no column {field}, but there is {name}; under [columns] in a mapping file, \
                     set {field} = {name:?}, or \"\" to leave it out"
                ));
            }
        }
        Ok(())
    }
}

impl Layout {
    /// The file's columns for some fields, in their order.
    pub fn columns(&self, fields: &[Field]) -> Vec<usize> {
        let column = |field| {
            if let Some(Source::Column(column)) = self.sources.get(field) {
                Some(*column)
            } else {
                None
            }
        };
        fields.iter().filter_map(column).collect()
    }

    pub fn describe(&self, table: &Table) -> BTreeMap<String, String> {
        let text = |source: &Source| match source {
            Source::Column(column) => format!("column {}", table.columns[*column]),
            Source::Constant(value) => format!("always {value}"),
        };
        self.sources.iter().map(|(field, source)| (field.to_string(), text(source))).collect()
    }
}
