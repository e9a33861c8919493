//! Moving everything from one gateway to another, a page at a time. The command line holds the file.
//!
//! Rows travel as they are stored, except that secrets are sealed under the file's own key.

pub(crate) mod blobs;
pub(crate) mod export;
pub(crate) mod import;
mod page;
pub mod protocol;
pub(crate) mod repair;
mod secrets;
pub mod tables;

pub use blobs::BlobKey;
pub use page::Page;
