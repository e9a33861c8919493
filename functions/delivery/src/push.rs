//! The request that pushes a message to AMC's receiver. Its body is the message's envelope.

use hookwake_core::Context;
use hookwake_core::destination::{Destination, Network};
use hookwake_core::extract::Origin;
use hookwake_core::ids::MessageId;
use hookwake_messages::Envelope;
use hookwake_store::messages::lookup::{self, ToPush};

use crate::signed_post::{OutgoingRequest, RequestError};

pub(crate) async fn request(cx: &Context, message: &MessageId) -> Result<OutgoingRequest, RequestError> {
    let ToPush { message, origin, settings } = lookup::to_push(cx, message).await?;
    let (url, secret) = settings.push_target(cx)?.ok_or_else(|| RequestError::impossible("no push URL is set"))?;
    let message = message.ok_or_else(|| RequestError::impossible("its message is gone"))?;
    let envelope = Envelope::of(cx, &Origin(origin), message).await?;
    Ok(OutgoingRequest {
        to: Destination::new(url.expose(), Network::Anywhere).map_err(RequestError::impossible)?,
        body: serde_json::to_vec(&envelope).map_err(RequestError::impossible)?.into(),
        signing_key: secret.expose().into(),
    })
}
