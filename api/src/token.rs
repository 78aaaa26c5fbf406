//! Tokens, their roles and what those allow.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Time;

word_enum! { Role { Reader, Publisher, Approver, Auditor, Admin } }

word_enum! {
    Permission {
        /// Resolve, predict, list, and download models.
        Read,
        /// Publish models, import bookings, and start and schedule runs.
        Publish,
        /// Promote and roll back.
        Release,
        /// Approve proposals and quarantine versions.
        Approve,
        /// Download the data that models were trained on.
        ReadData,
        /// Read the log and verify.
        Audit,
        Administer,
    }
}

impl Role {
    pub fn allows(self, permission: Permission) -> bool {
        use Permission::*;
        match self {
            Self::Reader => matches!(permission, Read),
            Self::Publisher => matches!(permission, Read | Publish | Release | ReadData),
            Self::Approver => matches!(permission, Read | Release | Approve | Audit),
            Self::Auditor => matches!(permission, Read | ReadData | Audit),
            Self::Admin => true,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// A person or a job. The log names it as the actor.
    pub owner: String,
    pub role: Role,
    pub expires_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Token {
    pub id: i64,
    pub owner: String,
    pub role: Role,
    pub issued_by: String,
    pub issued_at: Time,
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// The secret. Only its hash is stored, so it cannot be shown again.
    pub token: String,
    #[serde(flatten)]
    pub details: Token,
}
