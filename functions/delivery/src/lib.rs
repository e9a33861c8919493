//! All that goes out: callbacks, pushes and chat posts.

mod attempt;

pub use attempt::attempt;
pub use hookwake_store::outbox::*;
