//! What happened to each call, and how the gateway stands. The admin API and the console both show this.
//!
//! It writes nothing but the start of a [`revision`], and every query looks at a bounded number of rows.

mod calls;
mod conversation;
mod events;
pub mod health;
pub mod revision;
mod status;
mod story;

pub use calls::{Call, Calls, Query, Stage, calls};
pub use conversation::{Turn, conversation};
pub use events::Event;
pub use status::{Day, MOST_COUNTED, Status, status};
pub use story::{Story, story};
