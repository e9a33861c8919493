//! Automations: prompt templates that a connector starts.

mod file;
mod save;
mod start;
mod trigger;

pub use save::{put, remove, source, version};
pub(crate) use start::{check_owner, named};
pub use start::{fire, run_for};
