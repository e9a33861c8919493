//! Retention and export on SQLite, with a clock that the tests move.

#![cfg(test)]

mod orphans;
mod retention;
mod tables;
