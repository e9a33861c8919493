//! How a host learns that a request has proved who sent it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::FromRequestParts;
use http::request::Parts;

/// A request's extension, set once a token, a ticket or a connector's proof has been checked.
/// A host that runs short of connections closes those of other requests first.
#[derive(Clone, Debug, Default)]
pub struct ProofFlag(Arc<AtomicBool>);

impl ProofFlag {
    /// The request's flag. If the host gave it none, this is a new flag that nobody reads.
    pub fn of(request: &Parts) -> Self {
        request.extensions.get().cloned().unwrap_or_default()
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Returns whether it was set.
    pub fn clear(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl<S: Sync> FromRequestParts<S> for ProofFlag {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(parts))
    }
}
