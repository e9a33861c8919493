//! The functions on the native store, with a clock that the tests move.

mod bench;
mod format;
mod inbox;
mod schedules;
