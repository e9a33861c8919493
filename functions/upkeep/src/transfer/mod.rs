//! Moving everything from one gateway to another, a page at a time. The command line holds the file.
//!
//! Rows travel as they are stored, except that secrets are sealed under the file's own key.

pub(crate) mod blobs;
pub(crate) mod export;
pub(crate) mod import;
pub mod protocol;
mod secrets;

pub use blobs::BlobKey;
