//! What changed between neuralforecast's releases without a trace in the files.

use std::str::FromStr;

use crate::error::invalid;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(u32, u32, u32);

impl Release {
    /// StudentT's degrees of freedom start from 3.
    pub const STUDENT_FROM_THREE: Self = Self(1, 7, 6);
    /// NegativeBinomial is scaled by the window's spread.
    pub const COUNTS_BY_SPREAD: Self = Self(3, 0, 1);
    /// Local scalers are fitted again to each request's history.
    pub const REFITS_SCALERS: Self = Self(3, 1, 6);
    /// Models are saved as safetensors.
    pub const WITHOUT_PICKLES: Self = Self(3, 3, 0);
}

impl FromStr for Release {
    type Err = Error;

    /// Takes `1.7.2`, also with a name or `v` before it and `rc1` or `+local` after it.
    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.trim_start_matches(|c: char| !c.is_ascii_digit());
        let mut parts = numbers.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
        let mut next = || parts.next().flatten();
        let release = (|| Some(Self(next()?, next()?, next()?)))();
        release
            .ok_or_else(|| invalid!("{text:?} is no neuralforecast release; write it like 1.7.2"))
    }
}
