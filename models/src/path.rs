/// Bookings expected to be on hand at the end of each remaining day before a departure.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Path {
    pub cumulative: Vec<f32>,
    /// Lower and upper bounds at 80%, for a model that has them.
    pub bounds: Option<[Vec<f32>; 2]>,
}

impl Path {
    /// Keeps every figure at zero or above, and the bounds on their own sides.
    pub fn tidy(mut self) -> Self {
        // Not `max`, which would hide a NaN.
        let at_least = |value: f32, floor: f32| if value <= floor { floor } else { value };
        self.cumulative.iter_mut().for_each(|value| *value = at_least(*value, 0.0));
        if let Some([lower, upper]) = &mut self.bounds {
            for ((lower, upper), &value) in lower.iter_mut().zip(upper).zip(&self.cumulative) {
                *lower = at_least(-at_least(-*lower, -value), 0.0);
                *upper = at_least(*upper, value);
            }
        }
        self
    }

    pub fn is_finite(&self) -> bool {
        let all =
            |values: &Vec<f32>| values.iter().fold(true, |all, value| all & value.is_finite());
        all(&self.cumulative) && self.bounds.iter().flatten().all(all)
    }
}
