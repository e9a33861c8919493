//! Calls to connectors on SQLite, with a clock that the tests move.

#![cfg(test)]

mod dedupe;
mod records;
