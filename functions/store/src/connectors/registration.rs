//! What a chat platform was last told of a connector's URL and secret.

use hookwake_core::ids::ConnectorId;
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, Secret};
use serde::Deserialize;

use crate::sql::Params;
use crate::{HasStore, params};

#[derive(Default, Deserialize)]
pub struct RegistrationState {
    pub registered_url: Option<String>,
    /// A digest of the secrets that were registered. It is empty until the platform has accepted a first registration.
    pub registered_digest: Option<String>,
    pub registration_error: Option<String>,
}

/// Makes a first registration show as out of date, in case the request ends before the platform answers.
pub async fn note_registration_started(cx: &Context, id: &ConnectorId) -> Result<(), StoreError> {
    update(cx, params!(id = id), "registered_digest = coalesce(registered_digest, '')").await
}

pub async fn note_registered(cx: &Context, id: &ConnectorId, url: &str, digest: &Secret) -> Result<(), StoreError> {
    let params = params!(id = id, url = url, digest = digest);
    update(cx, params, "registered_url = :url, registered_digest = :digest, registration_error = NULL").await
}

pub async fn note_registration_error(cx: &Context, id: &ConnectorId, error: &str) -> Result<(), StoreError> {
    update(cx, params!(id = id, error = error), "registration_error = :error").await
}

async fn update(cx: &Context, params: Params, assignments: &str) -> Result<(), StoreError> {
    let update = params.bind(&format!("UPDATE connector_states SET {assignments} WHERE id = :id"));
    cx.store().execute(update).await.map(drop)
}
