//! The one shape of an error.

use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

word_enum! {
    /// A stable name for what went wrong.
    Code {
        BadRequest, Unauthenticated, Forbidden, NotFound, NoRoute, MethodNotAllowed, Conflict,
        StaleRelease, IdempotencyKeyReused, TooLarge, Invalid, Ambiguous, InvalidModel,
        UnsupportedModel, InvalidInput, NotRunnable, LaterCutoff, Quarantined, Freed, BadRows, Overlap, DigestMismatch, BlobMissing, Overloaded,
        Damaged, Internal, Unavailable,
    }
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound | Self::NoRoute => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Conflict
            | Self::Quarantined
            | Self::Freed
            | Self::Overlap
            | Self::StaleRelease
            | Self::IdempotencyKeyReused => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid
            | Self::Ambiguous
            | Self::InvalidModel
            | Self::UnsupportedModel
            | Self::InvalidInput
            | Self::NotRunnable
            | Self::LaterCutoff
            | Self::BadRows
            | Self::DigestMismatch
            | Self::BlobMissing => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Self::Damaged | Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Why a request, or one of its items, failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    /// Names the cause and says what to do.
    pub message: String,
    /// Finds the request in the server's logs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

/// Makes a [`Problem`] from a [`Code`] and a formatted message.
#[macro_export]
macro_rules! problem {
    ($code:ident, $($message:tt)+) => {
        $crate::Problem { code: $crate::Code::$code, message: format!($($message)+), request_id: None }
    };
}

/// Returns a [`Problem`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $code:ident, $($message:tt)+) => {
        match $condition {
            true => {}
            false => Err($crate::problem!($code, $($message)+))?,
        }
    };
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Problem,
}

/// One item of a batch, which fails alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Outcome<T> {
    Failed(ErrorBody),
    Done(T),
}

impl<T> Outcome<T> {
    pub fn into_result(self) -> Result<T, Problem> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Failed(body) => Err(body.error),
        }
    }
}

impl<T> From<Result<T, Problem>> for Outcome<T> {
    fn from(result: Result<T, Problem>) -> Self {
        result.map_or_else(|error| Self::Failed(ErrorBody { error }), Self::Done)
    }
}

/// Checks a name or note that will be stored and shown. Only notes may have several lines.
pub fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<(), Problem> {
    const NOTE_BYTES: usize = 1024;
    let allowed = |c: char| !c.is_control() || (max_bytes > NOTE_BYTES && "\n\t".contains(c));
    require!(!text.trim().is_empty(), Invalid, "{what} is empty");
    require!(text.len() <= max_bytes, Invalid, "{what} is longer than {max_bytes} bytes");
    require!(text.chars().all(allowed), Invalid, "{what} contains a control character");
    Ok(())
}
