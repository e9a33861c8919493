//! The run queue on SQLite, with a clock that the tests move.

#![cfg(test)]

mod absence;
mod control;
mod leases;
