use paxcast_api::{Problem, problem};

/// A refusal that the caller can act on, or a fault whose details are for the operator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Problem),
    #[error("database: {0}")]
    Database(sqlx::Error),
    #[error("object store: {0}")]
    Store(object_store::Error),
    #[error("task: {0}")]
    Task(tokio::task::JoinError),
    #[error("file: {0}")]
    Io(std::io::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Unlike `#[from]`, this leaves the cause out of `source`: the message has it already.
macro_rules! from {
    ($($variant:ident($cause:ty)),+) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::$variant(cause)
            }
        }
    )+};
}

from!(
    Database(sqlx::Error),
    Store(object_store::Error),
    Task(tokio::task::JoinError),
    Io(std::io::Error)
);

impl From<paxcast_models::Error> for Error {
    fn from(error: paxcast_models::Error) -> Self {
        use paxcast_models::Error::*;
        Self::Refused(match error {
            Invalid(_) => problem!(InvalidModel, "{error}"),
            Unsupported(_) => problem!(UnsupportedModel, "{error}"),
            Ambiguous(_) => problem!(Ambiguous, "{error}"),
            Input(_) => problem!(InvalidInput, "{error}"),
        })
    }
}

/// Postgres' codes for dates and characters that JSON can carry, and it cannot.
const UNSTORABLE: [&str; 3] = ["22008", "22021", "22P05"];

/// Logs a fault, and keeps its cause out of what the caller sees.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = match &error {
            Error::Refused(problem) => return problem.clone(),
            Error::Database(cause) if is_outage(cause) => {
                problem!(Unavailable, "the database is out of reach, busy or full; try again")
            }
            Error::Database(sqlx::Error::Database(cause))
                if cause.code().is_some_and(|code| UNSTORABLE.contains(&&*code)) =>
            {
                return problem!(Invalid, "a date is out of range, or a text has a NUL character");
            }
            Error::Store(_) => {
                problem!(Unavailable, "the object store is out of reach or full; try again")
            }
            _ => problem!(Internal, "the server failed; its log has the cause"),
        };
        let request_id = crate::http::request_id();
        tracing::error!(request_id, "{error}");
        problem
    }
}

fn is_outage(error: &sqlx::Error) -> bool {
    // Connection exception, transaction rollback, insufficient resources, closed or locked, operator
    // intervention, and a standby that has not been promoted yet.
    const CLASSES: [&str; 6] = ["08", "40", "53", "55", "57", "25006"];
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        sqlx::Error::Database(cause) => {
            cause.code().is_some_and(|code| CLASSES.iter().any(|class| code.starts_with(class)))
        }
        _ => false,
    }
}
