/// Why a model could not be read or run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The files are damaged or contradict each other.
    #[error("{0}")]
    Invalid(String),
    /// The model is sound, but uses something that paxcast does not run.
    #[error(
        "{0} is not supported; publish it as the `external` family to version it without running it"
    )]
    Unsupported(String),
    /// The files can mean several things, and the user has to say which.
    #[error("{0}")]
    Ambiguous(String),
    /// The model cannot forecast from this input.
    #[error("{0}")]
    Input(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns the given variant of [`Error`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::$variant(format!($($message)+))),
        }
    };
}

macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

pub(crate) use {ensure, invalid};
