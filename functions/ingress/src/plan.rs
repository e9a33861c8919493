//! What an adapter makes of a proved call: its channel, its runs, and all else that is stored with it.

use hookwake_attachments::File;
use hookwake_chats::SenderTrust;
use hookwake_connectors::{Adapter, Policy};
use hookwake_core::ApiError;
use hookwake_core::destination::Destination;
use hookwake_core::extract::InboxOrigin;
use hookwake_core::ids::{ChannelId, ConnectorId};
use hookwake_core::message::{ChannelType, Source};
use hookwake_core::sql::Statement;
use hookwake_core::text::head;
use hookwake_runs::NewRun;
use hookwake_store::sql::Params;
use sha2::{Digest, Sha256};

pub(crate) const LONGEST_THREAD: usize = 512;

pub(crate) struct Plan {
    pub(crate) channel: ChannelId,
    pub(crate) runs: Vec<NewRun>,
    /// What was said, when that is not simply the body.
    pub(crate) text: Option<String>,
    pub(crate) sender: Option<String>,
    pub(crate) chat: Option<Chat>,
    /// Where to say how its run ended.
    pub(crate) callback: Option<Destination>,
    pub(crate) gate: Option<Gate>,
    /// Why it starts nothing. It then claims no delivery id, so the sender can deliver it again once the reason is gone.
    pub(crate) skipped: Option<String>,
}

/// What a message from a chat platform has besides.
pub(crate) struct Chat {
    pub(crate) source: Source,
    pub(crate) channel_type: ChannelType,
    pub(crate) sender_name: Option<String>,
    pub(crate) person: Option<String>,
    pub(crate) standing: SenderTrust,
    /// With none, it came as AMC's push.
    pub(crate) on_platform: Option<OnPlatform>,
}

/// What a message has that we can answer at its platform.
pub(crate) struct OnPlatform {
    pub(crate) id: String,
    /// The platform's id of the message that it replies to.
    pub(crate) parent: Option<String>,
    /// Another name under which the allowlist may have its sender.
    pub(crate) alias: Option<String>,
    pub(crate) files: Vec<File>,
    /// For its batch, if it has files. Among them, those that queue a download of each that is not here yet.
    pub(crate) file_statements: Vec<Statement>,
}

/// A limit that holds within the batch that stores the call.
pub(crate) struct Gate {
    /// SQL that is true while the call may pass.
    pub(crate) condition: String,
    /// For that SQL, besides `:connector` and `:now`. `:rate_key` is stored with the message.
    pub(crate) params: Params,
    /// For the same batch. They must do nothing if the message was not stored.
    pub(crate) then: Vec<Statement>,
}

impl Plan {
    pub(crate) fn new(channel: ChannelId, runs: Vec<NewRun>) -> Self {
        Self { channel, runs, text: None, sender: None, chat: None, callback: None, gate: None, skipped: None }
    }

    /// Has the gateway's origin stored with a message's files, for the links in its push.
    pub(crate) fn note_origin(&mut self, origin: &InboxOrigin) {
        if let Some(message) = self.chat.as_mut().and_then(|chat| chat.on_platform.as_mut()) {
            message.file_statements.push(hookwake_messages::note_origin(origin));
        }
    }

    /// Adds a gate. The call must also pass the one that the plan has, whose `:rate_key` stands.
    pub(crate) fn behind(self, gate: Gate) -> Self {
        let both = match self.gate {
            None => gate,
            Some(own) => Gate {
                condition: format!("({}) AND ({})", own.condition, gate.condition),
                params: own.params.and(gate.params),
                then: own.then.into_iter().chain(gate.then).collect(),
            },
        };
        Self { gate: Some(both), ..self }
    }

    pub(crate) fn under(self, policy: &Policy) -> Self {
        Self { runs: self.runs.into_iter().map(|run| policy.apply(run)).collect(), ..self }
    }
}

/// The channel of a thread whose name was not chosen for us. A name that will not do is replaced
/// by its start and a digest, so that no call is lost over it.
pub(crate) fn channel_for(adapter: Adapter, connector: &ConnectorId, thread: &str) -> Result<ChannelId, ApiError> {
    let channel = |thread: &str| ChannelId::of_thread(adapter.name(), connector, thread).map_err(ApiError::internal);
    if thread.len() <= LONGEST_THREAD && !thread.contains(char::is_control) {
        return channel(thread);
    }
    channel(&format!("{}#{}", head(thread, 64).replace(char::is_control, " "), hex::encode(Sha256::digest(thread))))
}
