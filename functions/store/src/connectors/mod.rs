//! Connectors' records. The crate `hookwake-connectors` checks them, and gives their configs a meaning.

mod record;
mod registration;
mod save;

pub use record::{Identity, Record, SealedSecrets, exists, find, identity, list};
pub use registration::{RegistrationState, note_registered, note_registration_error, note_registration_started};
pub use save::{Change, Current, current, remove, save, snapshot};
