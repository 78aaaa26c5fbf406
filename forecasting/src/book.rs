//! One flight's bookings, indexed by key and departure.

use paxcast_api::{Flight, Key};

use crate::{Day, Records, View};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Event {
    pub booked: Day,
    /// Negative for a cancellation.
    pub seats: i32,
    /// NaN where there is none.
    pub fare: f32,
}

/// The same bookings give the same book, in whatever order they were imported.
#[derive(Debug, Clone)]
pub struct Book {
    pub flight: Flight,
    pub imports: Vec<i64>,
    pub(crate) keys: Vec<Key>,
    /// In order, each with the first day on which it was known to operate.
    pub(crate) departures: Vec<(Day, Day)>,
    /// Where the events of each key's each departure start, and where the last ones end.
    starts: Vec<u32>,
    events: Vec<Event>,
}

impl Book {
    pub fn new(Records { flight, keys: found, scheduled, imports, records }: Records) -> Self {
        let days =
            || records.iter().map(|record| record.departure).chain(scheduled.iter().copied());
        let (first, last) =
            days().fold((Day::MAX, Day::MIN), |(first, last), day| (first.min(day), last.max(day)));
        let mut known_since =
            vec![Day::MAX; if first <= last { (last - first + 1) as usize } else { 0 }];
        let mut used = vec![false; found.len()];
        for record in &records {
            let since = &mut known_since[(record.departure - first) as usize];
            *since = record.booked().min(*since);
            used[usize::from(record.key)] = true;
        }
        scheduled.iter().for_each(|day| known_since[(day - first) as usize] = Day::MIN);
        let (mut departures, mut places) = (Vec::new(), Vec::new());
        for (offset, &since) in known_since.iter().enumerate() {
            places.push(departures.len());
            departures.extend((since != Day::MAX).then_some((first + offset as Day, since)));
        }
        let found: Vec<_> =
            found.into_iter().map(|(cabin, class)| Key { flight, cabin, class }).collect();
        let mut keys: Vec<_> =
            found.iter().zip(used).filter_map(|(key, used)| used.then_some(*key)).collect();
        keys.sort_unstable();
        let rows: Vec<_> = found
            .iter()
            .map(|key| keys.partition_point(|other| other < key) * departures.len())
            .collect();

        // A counting sort by key and departure leaves only a handful of events to sort in each.
        let cell = |record: &crate::Record| {
            rows[usize::from(record.key)] + places[(record.departure - first) as usize]
        };
        let mut starts = vec![0u32; keys.len() * departures.len() + 1];
        records.iter().for_each(|record| starts[cell(record)] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut events = vec![Event::default(); records.len()];
        for record in records.iter().rev() {
            let start = &mut starts[cell(record)];
            *start -= 1;
            events[*start as usize] =
                Event { booked: record.booked(), seats: record.seats, fare: record.fare };
        }
        for &[start, end] in starts.array_windows() {
            events[start as usize..end as usize]
                .sort_unstable_by_key(|e| (e.booked, e.seats, e.fare.to_bits()));
        }
        Self { flight, imports, keys, departures, starts, events }
    }

    /// What was known at the end of a day.
    pub fn as_of(&self, today: Day) -> View<'_> {
        View { book: self, today }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.events[..])
            + size_of_val(&self.starts[..])
            + size_of_val(&self.keys[..])
            + 256
    }

    /// All events of a key's departure, by their places in `keys` and `departures`.
    pub(crate) fn events(&self, key: usize, departure: usize) -> &[Event] {
        let cell = key * self.departures.len() + departure;
        &self.events[self.starts[cell] as usize..self.starts[cell + 1] as usize]
    }
}
