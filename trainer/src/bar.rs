//! When a challenger has done well enough to take a scope.

use paxcast_forecasting::Errors;

use crate::auto::REHEARSAL_DAYS;

/// How much evidence it takes to leave a wider scope's champion. There are thousands of keys to be
/// lucky, so a key needs the most.
pub struct Bar {
    /// The challenger's squared error as a share of the champion's, at most.
    share: f64,
    /// Its mean weekly advantage in standard errors, at least.
    certainty: f64,
    seats: f64,
}

pub const FLEET_BAR: Bar = Bar { share: 0.85, certainty: 3.0, seats: 0.0 };
pub const FLIGHT_BAR: Bar = Bar { share: 0.8, certainty: 4.0, seats: 500.0 };
pub const KEY_BAR: Bar = Bar { share: 0.5, certainty: 6.0, seats: 500.0 };
pub const FEWEST_WEEKS: usize = 4;

/// One candidate's errors in each week of departures.
pub type Weeks = [Errors; (REHEARSAL_DAYS / 7) as usize];

impl Bar {
    fn is_cleared(&self, challenger: &Weeks, champion: &Weeks) -> bool {
        let gains: Vec<_> = champion
            .iter()
            .zip(challenger)
            .filter(|(week, _)| week.cells > 0)
            .map(|(a, b)| a.squared - b.squared)
            .collect();
        let (count, [theirs, ours]) = (
            gains.len() as f64,
            [challenger, champion].map(|weeks| weeks.iter().copied().sum::<Errors>()),
        );
        let mean = gains.iter().sum::<f64>() / count;
        let standard_error =
            (gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0) / count)
                .sqrt();
        gains.len() >= FEWEST_WEEKS
            && ours.actual >= self.seats
            && theirs.squared < self.share * ours.squared
            && mean > self.certainty * standard_error
    }

    /// The best of the candidates that clear the bar, or else the champion.
    pub fn choose(&self, candidates: &[Weeks], champion: usize) -> usize {
        let challengers = (0..candidates.len())
            .filter(|&index| self.is_cleared(&candidates[index], &candidates[champion]));
        least_loss(candidates, challengers).unwrap_or(champion)
    }
}

pub fn least_loss(candidates: &[Weeks], among: impl Iterator<Item = usize>) -> Option<usize> {
    let loss = |index: &usize| candidates[*index].iter().map(|week| week.squared).sum::<f64>();
    among.min_by(|a, b| loss(a).total_cmp(&loss(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A week for each error, on a key that sold `seats` in it.
    fn weeks(errors: &[f32], seats: f32) -> Weeks {
        std::array::from_fn(|week| {
            errors
                .get(week)
                .map_or_else(Errors::default, |error| Errors::of(seats + error, None, seats))
        })
    }

    #[test]
    fn a_challenger_needs_a_steady_lead_on_enough_seats() {
        let champion = [10.0, 11.0, 9.0, 10.0, 12.0, 10.0];
        for (challenger, seats, wins) in [
            (&[3.0, 4.0, 3.0, 2.0, 4.0, 3.0][..], 100.0, true),
            (&[3.0, 4.0, 3.0, 2.0, 4.0, 3.0], 5.0, false),
            (&[0.0, 0.0, 0.0, 0.0, 0.0, 15.0], 100.0, false),
            (&[9.0, 10.0, 8.0, 9.0, 11.0, 9.0], 100.0, false),
        ] {
            assert_eq!(
                KEY_BAR.choose(&[weeks(&champion, seats), weeks(challenger, seats)], 0),
                usize::from(wins),
                "{challenger:?}"
            );
        }
        assert_eq!(KEY_BAR.choose(&[weeks(&champion[..3], 900.0), weeks(&[0.0; 3], 900.0)], 0), 0);
    }
}
