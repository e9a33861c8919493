//! What every function shares: the model, the ports to a host, the store and access rules.
//!
//! Nothing here knows which host it runs on, and nothing here may panic.

pub mod access;
mod age;
pub mod body;
mod context;
pub mod destination;
mod error;
pub mod event;
pub mod extract;
pub mod ids;
mod in_flight;
pub mod limits;
pub mod message;
mod migrations;
mod place;
pub mod ports;
pub mod prompt;
mod recent;
mod rewind;
mod secret;
mod settings;
pub mod sql;
pub mod staging;
mod store;
pub mod template;
pub mod text;
mod time;
mod vault;
mod wait;

pub use age::Cutoff;
pub use context::{AmcVariables, BellKind, ClientAddress, Context, HostTraits, Keys, KeysError, Memory, PublicOrigin};
pub use error::{ApiError, with_top_level_message};
pub use in_flight::Room;
pub use migrations::LATEST as SCHEMA_VERSION;
pub use place::Place;
pub use secret::{Secret, random_bytes};
pub use settings::Settings;
pub use store::Store;
pub use time::Timestamp;
pub use vault::{SHORTEST_VAULT_KEY, Sealed, Vault, VaultError};
