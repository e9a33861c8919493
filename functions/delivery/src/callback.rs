//! The request that tells a webhook's caller how its run ended, for a connector with `reply: callback`.

use hookwake_connectors::Connector;
use hookwake_connectors::adapters::webhook::Target;
use hookwake_core::Context;
use hookwake_store::outbox::Delivery;
use hookwake_store::runs;

use crate::answer::Answer;
use crate::signed_post::{OutgoingRequest, RequestError};

/// The URL must match the prefix that the connector has now, and the connector's current secret signs the request.
pub(crate) async fn request(cx: &Context, delivery: &Delivery) -> Result<OutgoingRequest, RequestError> {
    let message = &delivery.message;
    let id = delivery.connector_of_message(cx).await?;
    let run = runs::of_message(cx, message).await?.into_iter().next();
    let (id, run) = id.zip(run).ok_or_else(|| RequestError::impossible("its message is gone"))?;
    let Some(Connector::Webhook(webhook)) = hookwake_connectors::try_open(cx, &id, None).await? else {
        return Err(RequestError::impossible(format!("the connector {id} is not open, so nothing can sign it")));
    };
    let to = match &webhook.target {
        Target::Bot { callback_prefix: Some(prefix), .. } => prefix.admit(delivery.url.as_deref()),
        _ => return Err(RequestError::impossible(format!("the connector {id} no longer calls back"))),
    };
    let channel = run.channel.clone();
    Ok(OutgoingRequest {
        to: to.map_err(RequestError::impossible)?,
        body: serde_json::to_vec(&Answer::new(channel.thread(), message.clone(), Some(run)))
            .map_err(RequestError::impossible)?
            .into(),
        signing_key: webhook.sender.callback_key(webhook.secrets.current()),
    })
}
