//! The functions on the native store, with a clock that the tests move.

mod bench;
mod control;
mod deliveries;
mod format;
mod inbox;
mod records;
mod retention;
mod schedules;
mod tables;
mod wallets;
