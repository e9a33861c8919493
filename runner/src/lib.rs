//! The `hookwake` program: the gateway's native host, the runner and the command line.
//!
//! Only the program is a public interface. This library exists for its tests.

mod agent;
mod amc;
mod backoff;
mod bridge;
mod cli;
mod client;
mod desk;
mod file_name;
mod home;
mod mcp;
mod moment;
mod settings;
mod shutdown;
mod wake;
mod wakefulness;
mod worker;

pub use cli::main;
