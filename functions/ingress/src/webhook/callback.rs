//! `reply: callback`: where a caller may ask to be called, and what it is told there.

use hookwake_core::destination::{Destination, LONGEST_URL, Network};
use hookwake_core::ids::ConnectorId;
use hookwake_core::{ApiError, Context};
use hookwake_delivery::{Delivery, OutgoingRequest, RequestError};
use hookwake_store::HasStore;
use hookwake_store::params;

use super::Target;
use crate::answer::Answer;
use crate::connector::{self, Door};

/// As the URL parser writes it, so that no other spelling of a URL can pass for being under it.
pub(super) struct Prefix(String);

impl Prefix {
    pub(super) fn parse(text: &str) -> Result<Self, ApiError> {
        let invalid = |problem: String| ApiError::invalid_field("config.callbackPrefix", problem);
        let prefix = Destination::new(text, Network::Anywhere).map_err(|error| invalid(error.to_string()))?;
        let url = prefix.url();
        if !url.path().ends_with('/') || url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("its path must end in /, with nothing after it".to_owned()));
        }
        Ok(Self(url.to_string()))
    }

    /// The operator chose the prefix, so it may be private.
    pub(super) fn admit(&self, callback: Option<&str>) -> Result<Destination, ApiError> {
        let invalid = |problem: &str| ApiError::invalid_field("callback", problem);
        let callback =
            callback.ok_or_else(|| invalid("the call has none: send it in the body, or add ?callback=… to the URL"))?;
        if callback.len() > LONGEST_URL {
            return Err(invalid(&format!("it may have {LONGEST_URL} bytes")));
        }
        let to = Destination::new(callback, Network::Anywhere).ok().filter(|to| to.url().as_str().starts_with(&self.0));
        to.ok_or_else(|| invalid("it does not start with this connector's callbackPrefix"))
    }
}

/// It is held to the prefix, and signed with the secret, that the connector has now.
pub async fn callback_letter(cx: &Context, delivery: &Delivery) -> Result<OutgoingRequest, RequestError> {
    let message = &delivery.message;
    let find = params!(id = message).bind("SELECT connector FROM messages WHERE id = :id");
    let id: Option<ConnectorId> = cx.store().read(find).await?.value()?;
    let run = hookwake_runs::of_message(cx, message).await?.into_iter().next();
    let (id, run) = id.zip(run).ok_or_else(|| RequestError::impossible("its message is gone"))?;
    let Some(Door::Webhook(webhook)) = connector::try_open(cx, &id, None).await? else {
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
