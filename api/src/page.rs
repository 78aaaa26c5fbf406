//! Lists, page by page.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Null on the last one.
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The previous page's `next_cursor`.
    pub cursor: Option<String>,
    /// Items on a page: 1,000 unless given, 10,000 at most.
    pub limit: Option<u32>,
}

impl Paging {
    pub const MAX_LIMIT: u32 = 10_000;

    pub fn size(&self) -> usize {
        self.limit.unwrap_or(1000).clamp(1, Self::MAX_LIMIT) as usize
    }

    /// How many rows to ask for: one more than a page, to learn whether another follows.
    pub fn rows(&self) -> i64 {
        self.size() as i64 + 1
    }

    /// The last item of the previous page.
    pub fn after<T: std::str::FromStr>(&self) -> Result<Option<T>, crate::Problem> {
        let parsed = self.cursor.as_deref().map(str::parse).transpose();
        parsed.map_err(|_| crate::problem!(Invalid, "the cursor is not one that this list gave"))
    }

    pub fn page<T, C: ToString>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> C) -> Page<T> {
        let more = items.len() > self.size();
        items.truncate(self.size());
        let next_cursor = items.last().filter(|_| more).map(|last| cursor(last).to_string());
        Page { items, next_cursor }
    }
}
