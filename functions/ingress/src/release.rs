//! Releasing a message from quarantine.

use hookwake_connectors::Connector;
use hookwake_core::ids::{ChannelId, ConnectorId, MessageId};
use hookwake_core::{ApiError, Context};
use hookwake_store::{HasStore, params};

/// Lets a quarantined message in, with the run that its connector would have started.
pub async fn release(cx: &Context, message: &MessageId) -> Result<(), ApiError> {
    #[derive(serde::Deserialize)]
    struct Stored {
        connector: ConnectorId,
        channel: ChannelId,
        disposition: String,
    }
    let find = params!(id = message).bind("SELECT connector, channel, disposition FROM messages WHERE id = :id");
    let missing = || ApiError::not_found("MESSAGE_NOT_FOUND", format!("there is no message {message}"));
    let Stored { connector: id, channel, disposition } = &cx.store().read(find).await?.first()?.ok_or_else(missing)?;
    if disposition != "quarantined" {
        return Err(ApiError::conflict(
            "NOT_QUARANTINED",
            format!("{message} is not in quarantine: it was {disposition}"),
        ));
    }
    let (run, came_by_push) = match hookwake_connectors::try_open(cx, id, None).await? {
        Some(Connector::Amc(amc)) => (Some(amc.run()), true),
        Some(Connector::Chat(chat)) => (chat.run_in(channel).ok().flatten(), false),
        _ => {
            tracing::warn!(connector = %id, %message, "a released message starts no run: its connector is not open");
            (None, true)
        }
    };
    hookwake_messages::release(cx, message, run.as_slice(), came_by_push).await
}
