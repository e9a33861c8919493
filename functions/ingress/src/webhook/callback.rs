//! `reply: callback`: where a caller may ask to be called, and what it is told there.

use hookwake_connectors::Connector;
use hookwake_connectors::adapters::webhook::Target;
use hookwake_core::Context;
use hookwake_core::ids::ConnectorId;
use hookwake_delivery::{Delivery, OutgoingRequest, RequestError};
use hookwake_store::HasStore;
use hookwake_store::params;

use crate::answer::Answer;

/// It is held to the prefix, and signed with the secret, that the connector has now.
pub async fn callback_letter(cx: &Context, delivery: &Delivery) -> Result<OutgoingRequest, RequestError> {
    let message = &delivery.message;
    let find = params!(id = message).bind("SELECT connector FROM messages WHERE id = :id");
    let id: Option<ConnectorId> = cx.store().read(find).await?.value()?;
    let run = hookwake_runs::of_message(cx, message).await?.into_iter().next();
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
