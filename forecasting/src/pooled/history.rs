//! What earlier departures did from the same number of days out.

use std::ops::AddAssign;

use crate::{Curve, Day, Series, weekday};

/// 52 weeks, so that weekdays line up.
const YEAR: Day = 364;
/// The bookings of this many days show the current pace.
const PACE_DAYS: Day = 21;

/// Means over some departures, at one number of days before them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pickups {
    pub departures: f32,
    pub on_hand: f32,
    /// Bookings and cancellations that were still to come.
    pub gained: f32,
    pub lost: f32,
}

impl Pickups {
    pub fn of<'a>(curves: impl Iterator<Item = Curve<'a>>, days_left: Day) -> Self {
        let mut sums = Self::default();
        for curve in curves {
            sums.departures += 1.0;
            for event in curve.events {
                match (event.booked <= curve.departure - days_left, event.seats as f32) {
                    (true, seats) => sums.on_hand += seats,
                    (false, seats @ 0.0..) => sums.gained += seats,
                    (false, seats) => sums.lost -= seats,
                }
            }
        }
        sums.mean()
    }

    fn mean(self) -> Self {
        let each = self.departures.max(1.0);
        Self {
            on_hand: self.on_hand / each,
            gained: self.gained / each,
            lost: self.lost / each,
            ..self
        }
    }
}

/// Adds keys up to their flight, whose departures they share.
impl AddAssign for Pickups {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            departures: other.departures,
            on_hand: self.on_hand + other.on_hand,
            gained: self.gained + other.gained,
            lost: self.lost + other.lost,
        };
    }
}

/// The [`Pickups`] of one set of departures for every number of days.
#[derive(Default)]
pub struct ByLead {
    departures: f32,
    /// Element d holds the seats gained and lost with fewer than d days to go.
    within: Vec<[f32; 2]>,
}

impl ByLead {
    /// Counts only the events after `since`.
    fn new<'a>(curves: impl Iterator<Item = Curve<'a>>, since: Day) -> Self {
        let mut all = Self { departures: 0.0, within: vec![[0.0; 2]] };
        for curve in curves {
            all.departures += 1.0;
            all.within.resize(all.within.len().max(curve.longest_lead() as usize + 2), [0.0; 2]);
            for event in curve.events.iter().rev().take_while(|event| event.booked > since) {
                all.within[(curve.departure - event.booked) as usize + 1]
                    [usize::from(event.seats < 0)] += event.seats.abs() as f32;
            }
        }
        for lead in 1..all.within.len() {
            all.within[lead] =
                [0, 1].map(|side| all.within[lead][side] + all.within[lead - 1][side]);
        }
        all
    }

    pub fn within(&self, days_left: Day) -> [f32; 2] {
        self.within[(days_left as usize).min(self.within.len() - 1)]
    }

    fn at(&self, days_left: Day) -> Pickups {
        let ([gained, lost], [all_gained, all_lost]) =
            (self.within(days_left), self.within(Day::MAX));
        Pickups {
            departures: self.departures,
            on_hand: (all_gained - gained) - (all_lost - lost),
            gained,
            lost,
        }
        .mean()
    }
}

/// One key's past, as of its day.
pub struct History<'a> {
    pub series: Series<'a>,
    weekdays: [ByLead; 7],
    month: ByLead,
    pub year: ByLead,
    month_last_year: ByLead,
    /// The last weeks' bookings for any departure, flown or not.
    pace: ByLead,
}

/// One departure beside its comparisons, for a key or summed over a flight.
#[derive(Debug, Clone, Copy, Default)]
pub struct Situation {
    pub on_hand: f32,
    pub cancelled: f32,
    /// New bookings for this departure in the last week and the last four.
    pub new: [f32; 2],
    /// The same weekday in the last eight weeks; the last four weeks; the last year; the weeks around
    /// this date last year; and the four weeks up to today last year.
    pub weekday: Pickups,
    pub month: Pickups,
    pub year: Pickups,
    pub season: Pickups,
    pub month_last_year: Pickups,
    pub pace: Pickups,
}

impl<'a> History<'a> {
    pub fn new(series: Series<'a>) -> Self {
        let today = series.today();
        let mut pace =
            ByLead::new(series.curves(today - PACE_DAYS + 1..=Day::MAX), today - PACE_DAYS);
        // Each number of days out was seen on as many departures as there are in the window.
        pace.departures = (series.view.departures(today - PACE_DAYS + 1..=today).count())
            .max(series.view.open(PACE_DAYS).count()) as f32;
        Self {
            series,
            weekdays: std::array::from_fn(|day| {
                ByLead::new(
                    series.flown(56).filter(|curve| weekday(curve.departure) == day),
                    Day::MIN,
                )
            }),
            month: ByLead::new(series.flown(28), Day::MIN),
            year: ByLead::new(series.flown(YEAR), Day::MIN),
            month_last_year: ByLead::new(series.curves(today - YEAR - 27..=today - YEAR), Day::MIN),
            pace,
        }
    }

    pub fn situation(&self, departure: Day) -> Situation {
        let (today, curve) = (self.series.today(), self.series.curve_or_empty(departure));
        let days_left = departure - today;
        let seats = |counts: &dyn Fn(&crate::Event) -> bool| {
            curve
                .events
                .iter()
                .filter(|event| counts(event))
                .map(|event| event.seats as f32)
                .sum::<f32>()
        };
        Situation {
            on_hand: curve.total(),
            cancelled: -seats(&|event| event.seats < 0),
            new: [7, 28].map(|days| seats(&|event| event.seats > 0 && event.booked > today - days)),
            weekday: self.weekdays[weekday(departure)].at(days_left),
            month: self.month.at(days_left),
            year: self.year.at(days_left),
            season: Pickups::of(
                self.series.curves(departure - YEAR - 10..=today.min(departure - YEAR + 10)),
                days_left,
            ),
            month_last_year: self.month_last_year.at(days_left),
            pace: self.pace.at(days_left),
        }
    }
}

impl AddAssign for Situation {
    fn add_assign(&mut self, other: Self) {
        self.on_hand += other.on_hand;
        self.cancelled += other.cancelled;
        self.new = [0, 1].map(|window| self.new[window] + other.new[window]);
        self.weekday += other.weekday;
        self.month += other.month;
        self.year += other.year;
        self.season += other.season;
        self.month_last_year += other.month_last_year;
        self.pace += other.pace;
    }
}
