//! The bookings as they were known on one day.

use std::ops::RangeInclusive;

use paxcast_api::{Flight, Key};

use crate::{Book, Day, Event, MEMORY_DAYS};

/// The departures of a profile lie within this many days.
const PROFILE_DAYS: Day = 365;

/// One flight on one day.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) book: &'a Book,
    pub(crate) today: Day,
}

impl<'a> View<'a> {
    pub fn today(self) -> Day {
        self.today
    }

    pub fn flight(self) -> Flight {
        self.book.flight
    }

    /// The same flight on an earlier day. A later one is out of reach.
    pub fn back_to(self, day: Day) -> Self {
        Self { today: day.min(self.today), ..self }
    }

    fn places(self, days: RangeInclusive<Day>) -> impl DoubleEndedIterator<Item = (usize, Day)> {
        let all = &self.book.departures;
        let start = all.partition_point(|(day, _)| day < days.start());
        let end = all.partition_point(|(day, _)| day <= days.end());
        (start..end)
            .filter(move |&place| all[place].1 <= self.today)
            .map(|place| (place, all[place].0))
    }

    /// The dates in a range on which the flight operates: it has an event, or is scheduled.
    pub fn departures(self, days: RangeInclusive<Day>) -> impl DoubleEndedIterator<Item = Day> {
        self.places(days).map(|(_, day)| day)
    }

    /// The departures after today, up to `days` ahead.
    pub fn open(self, days: Day) -> impl Iterator<Item = Day> {
        self.departures(self.today + 1..=self.today + days)
    }

    /// Every key that has had an event, however long ago.
    pub fn all_series(self) -> impl Iterator<Item = Series<'a>> {
        self.series_since(Day::MIN)
    }

    /// The known keys, in order.
    pub fn series(self) -> impl Iterator<Item = Series<'a>> {
        self.series_since(self.today - MEMORY_DAYS)
    }

    /// The keys with an event for a departure from this day on.
    pub fn series_since(self, first: Day) -> impl Iterator<Item = Series<'a>> {
        let all = (0..self.book.keys.len()).map(move |index| Series { view: self, index });
        all.filter(move |series| {
            series.curves(first..=Day::MAX).any(|curve| !curve.events.is_empty())
        })
    }

    /// A key's series, which is empty until its first event.
    pub fn find(self, key: Key) -> Option<Series<'a>> {
        Some(Series { view: self, index: self.book.keys.binary_search(&key).ok()? })
    }
}

/// One key on one day.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub view: View<'a>,
    index: usize,
}

impl<'a> Series<'a> {
    pub fn key(self) -> Key {
        self.view.book.keys[self.index]
    }

    pub fn today(self) -> Day {
        self.view.today
    }

    pub fn back_to(self, day: Day) -> Self {
        Self { view: self.view.back_to(day), ..self }
    }

    /// A curve for each date in the range on which the flight operates, even with no bookings.
    pub fn curves(self, days: RangeInclusive<Day>) -> impl DoubleEndedIterator<Item = Curve<'a>> {
        self.view.places(days).map(move |(place, departure)| {
            let mut events = self.view.book.events(self.index, place);
            if departure > self.today() {
                events = &events[..events.partition_point(|event| event.booked <= self.today())];
            }
            Curve { departure, events }
        })
    }

    /// `None` on a date on which the flight does not operate.
    pub fn curve(self, departure: Day) -> Option<Curve<'a>> {
        self.curves(departure..=departure).next()
    }

    /// For a date that is taken to operate, though nothing may show that yet.
    pub fn curve_or_empty(self, departure: Day) -> Curve<'a> {
        self.curve(departure).unwrap_or(Curve { departure, events: &[] })
    }

    /// The departures of the `days` days up to and including today.
    pub fn flown(self, days: Day) -> impl DoubleEndedIterator<Item = Curve<'a>> {
        self.curves(self.today().saturating_sub(days - 1)..=self.today())
    }

    pub fn profile(self) -> Profile {
        let (mut sums, mut departures) = (Vec::<i64>::new(), 0);
        for curve in self.flown(PROFILE_DAYS) {
            departures += 1;
            sums.resize(sums.len().max(curve.longest_lead() as usize + 1), 0);
            curve.events.iter().for_each(|event| {
                sums[(curve.departure - event.booked) as usize] += i64::from(event.seats)
            });
        }
        let mean = |sum: i64| (sum as f64 / departures.max(1) as f64) as f32;
        Profile {
            departures,
            total: mean(sums.iter().sum()),
            daily: sums.into_iter().map(mean).collect(),
        }
    }
}

/// One departure's events so far, oldest first.
#[derive(Debug, Clone, Copy)]
pub struct Curve<'a> {
    pub departure: Day,
    pub events: &'a [Event],
}

impl Curve<'_> {
    /// Net bookings at the end of a day before departure, or today if that is still ahead.
    pub fn on_hand(self, days_before: Day) -> f32 {
        let by_then =
            self.events.iter().take_while(|event| event.booked <= self.departure - days_before);
        by_then.map(|event| i64::from(event.seats)).sum::<i64>() as f32
    }

    /// Net bookings so far, which for a flown departure are final.
    pub fn total(self) -> f32 {
        self.on_hand(0)
    }

    /// The net bookings of each day from `furthest` days before departure down to `nearest`.
    pub fn daily(self, furthest: Day, nearest: Day) -> Vec<f32> {
        let mut days = vec![0.0; (furthest - nearest + 1).max(0) as usize];
        for event in self.events {
            let place = usize::try_from(furthest - (self.departure - event.booked)).ok();
            if let Some(day) = place.and_then(|place| days.get_mut(place)) {
                *day += event.seats as f32;
            }
        }
        days
    }

    /// How many days before departure the first event was.
    pub fn longest_lead(self) -> Day {
        self.events.first().map_or(0, |event| self.departure - event.booked)
    }
}

/// A key's mean curve over the departures of the past year.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    pub departures: usize,
    /// The mean final bookings.
    pub total: f32,
    /// By days before departure.
    daily: Vec<f32>,
}

impl Profile {
    pub fn at(&self, days_before: Day) -> f32 {
        usize::try_from(days_before)
            .ok()
            .and_then(|lead| self.daily.get(lead))
            .copied()
            .unwrap_or(0.0)
    }

    pub fn longest_lead(&self) -> Day {
        self.daily.len().saturating_sub(1) as Day
    }

    /// The share of what is still to come that has come by the end of each remaining day.
    pub fn shares(&self, days_left: Day) -> Vec<f32> {
        let mut days: Vec<_> = (0..days_left).rev().map(|lead| self.at(lead)).collect();
        let (net, gross) =
            (days.iter().sum::<f32>(), days.iter().map(|day| day.abs()).sum::<f32>());
        // Where cancellations nearly undo the bookings, dividing by the net would swing wildly.
        if gross == 0.0 {
            days.fill(1.0);
        } else if net.abs() < 0.2 * gross {
            days.iter_mut().for_each(|day| *day = day.abs());
        }
        (1..days.len()).for_each(|index| days[index] += days[index - 1]);
        let total = days.last().copied().unwrap_or(1.0);
        days.into_iter().map(|sum| sum / total).collect()
    }
}
