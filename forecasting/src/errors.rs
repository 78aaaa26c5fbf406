//! Error measures of final bookings, summed cell by cell.

use std::ops::AddAssign;

use paxcast_api::Scores;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Errors {
    pub cells: u64,
    pub actual: f64,
    pub error: f64,
    pub absolute: f64,
    pub squared: f64,
    bounded: u64,
    covered: u64,
    pinball: f64,
}

impl Errors {
    pub fn of(forecast: f32, bounds: Option<[f32; 2]>, actual: f32) -> Self {
        let error = f64::from(forecast) - f64::from(actual);
        let pinball = |bound: f32, level: f32| {
            f64::from((level * (actual - bound)).max((level - 1.0) * (actual - bound)))
        };
        Self {
            cells: 1,
            actual: actual.into(),
            error,
            absolute: error.abs(),
            squared: error * error,
            bounded: bounds.is_some().into(),
            covered: bounds.is_some_and(|[lower, upper]| lower <= actual && actual <= upper).into(),
            pinball: bounds
                .map_or(0.0, |[lower, upper]| (pinball(lower, 0.1) + pinball(upper, 0.9)) / 2.0),
        }
    }

    pub fn scores(&self) -> Scores {
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        Scores {
            cells: self.cells,
            wape: ratio(100.0 * self.absolute, self.actual),
            rmse: ratio(self.squared, self.cells as f64).map(f64::sqrt),
            bias: ratio(100.0 * self.error, self.actual),
            coverage: ratio(100.0 * self.covered as f64, self.bounded as f64),
            pinball: ratio(self.pinball, self.bounded as f64),
        }
    }
}

impl AddAssign for Errors {
    fn add_assign(&mut self, other: Self) {
        self.cells += other.cells;
        self.actual += other.actual;
        self.error += other.error;
        self.absolute += other.absolute;
        self.squared += other.squared;
        self.bounded += other.bounded;
        self.covered += other.covered;
        self.pinball += other.pinball;
    }
}

impl std::iter::Sum for Errors {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|errors| sum += errors);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_follow_their_definitions() {
        let errors: Errors =
            [Errors::of(7.0, Some([5.0, 9.0]), 4.0), Errors::of(2.0, Some([2.0, 6.0]), 6.0)]
                .into_iter()
                .sum();
        let Scores { wape, bias, rmse, coverage, pinball, .. } = errors.scores();
        assert_eq!([wape, bias, rmse, coverage], [70.0, -10.0, 12.5f64.sqrt(), 50.0].map(Some));
        assert!((pinball.unwrap() - (0.9 + 0.5 + 0.4 + 0.0) / 4.0).abs() < 1e-6);
    }
}
