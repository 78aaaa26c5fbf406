//! From files on disk to published versions.

mod discover;
mod pattern;
mod prepare;

pub use discover::discover;
pub use pattern::Pattern;
pub use prepare::{Describe, Labels, Preparer, hash};
