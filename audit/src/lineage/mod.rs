//! The answers to an auditor's questions.

mod history;
mod impact;
mod trace;
mod version;
