//! From files on disk to published versions.

mod discover;
mod pattern;
mod prepare;

pub use discover::{Listed, discover, read_list};
pub use pattern::Pattern;
pub use prepare::{Describe, Labels, Preparer, hash};
