//! What AMC's push sends: the bare envelope.

use hookwake_core::Context;
use hookwake_core::destination::{Destination, Network};
use hookwake_core::extract::{InboxOrigin, Origin};
use hookwake_core::ids::MessageId;
use hookwake_core::sql::Statement;
use hookwake_delivery::{OutgoingRequest, RequestError};
use hookwake_store::HasStore;
use hookwake_store::{Settings, params};

use crate::envelope::Extent;

/// For the batch that stores a message with attachments. It writes only if the origin has changed.
pub fn note_origin(InboxOrigin(origin): &InboxOrigin) -> Statement {
    params!(origin = origin).bind(
        "INSERT INTO inbox_origin VALUES (1, :origin) ON CONFLICT DO UPDATE SET origin = :origin WHERE origin != :origin",
    )
}

pub async fn push_letter(cx: &Context, message: &MessageId) -> Result<OutgoingRequest, RequestError> {
    let find = params!(id = message).bind(&Extent::ALONE.select("SELECT seq FROM messages WHERE id = :id"));
    let [rows, origin, settings] =
        cx.store().read_together([find, "SELECT origin FROM inbox_origin".into(), Settings::query()]).await?;
    let origin = Origin(origin.value()?.unwrap_or_default());
    let (url, secret) =
        Settings::of(settings)?.push_target(cx)?.ok_or_else(|| RequestError::impossible("no push URL is set"))?;
    let envelope = Extent::ALONE.envelopes(cx, &origin, rows).await?.pop();
    let envelope = envelope.ok_or_else(|| RequestError::impossible("its message is gone"))?;
    Ok(OutgoingRequest {
        to: Destination::new(url.expose(), Network::Anywhere).map_err(RequestError::impossible)?,
        body: serde_json::to_vec(&envelope).map_err(RequestError::impossible)?.into(),
        signing_key: secret.expose().into(),
    })
}
