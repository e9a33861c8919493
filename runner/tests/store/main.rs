//! The functions on the native store, with a clock that the tests move.

mod absence;
mod bench;
mod clock;
mod control;
mod deliveries;
#[cfg(test)]
mod fixtures;
mod format;
mod inbox;
mod orphans;
#[cfg(test)]
mod outbox;
mod records;
mod retention;
mod schedules;
#[cfg(test)]
mod simulation;
mod tables;
mod wallets;
mod write_ahead_log;
