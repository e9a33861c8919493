//! The run queue, and the routes that a runner calls.
//!
//! An agent has at most one run going in a channel, in the order of the store's sequence: the
//! oldest open run is `ready` or `running`, and the rest are `waiting`. A claim leases a run, and
//! its attempt number fences out every earlier holder.

pub mod absence;
pub mod agents;
pub mod approvals;
pub mod cancel;
pub mod claim;
pub mod connector_removal;
pub mod ending;
pub mod finish;
pub mod history;
pub mod holds;
pub mod input;
pub mod lease;
pub mod merge;
pub mod protocol;
pub mod queue;
pub mod report_reader;
pub mod runners;
pub mod spending;
pub mod token;
pub mod view;
pub mod waiting;

pub use cancel::cancel;
pub use connector_removal::Removal;
pub use holds::{Pace, pause_connector};
pub use input::prompt_of;
pub use lease::{note_reply, tick};
pub use queue::{NewRun, OPEN_RUNS, count_open, end_delay, enqueue};
pub use token::{RunGrant, still_holds};
pub use view::{Run, RunState, active_channels, explained, of_message, wait_for_answer};
