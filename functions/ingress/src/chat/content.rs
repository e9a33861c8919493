//! What a delivery posts, part by part, and the record of that in its channel.

use hookwake_attachments::File;
use hookwake_chats::Files;
use hookwake_chats::bridge::Post;
use hookwake_connectors::adapters::chat::ChatConnector;
use hookwake_core::Context;
use hookwake_core::ids::{AgentName, MessageId, RunId};
use hookwake_core::message::{ChannelType, Source};
use hookwake_core::ports::StoreError;
use hookwake_core::sql::Statement;
use hookwake_delivery::{ChatAction, ChatJob, Delivery};
use hookwake_store::HasStore;
use hookwake_store::messages::{NEXT_DATE, NEXT_SEQ};
use hookwake_store::params;
use hookwake_store::sql::json_column;
use serde::Deserialize;

const OF_MESSAGE: &str = "
    SELECT text, attachments AS files, channel_type,
           (SELECT platform_id FROM messages AS parent WHERE parent.id = messages.reply_to) AS parent
    FROM messages WHERE id = :message";

const OF_RUN: &str = "
    SELECT runs.id AS run, agent, '[]' AS files, channel_type, platform_id AS parent,
           CASE WHEN :is_failure THEN 'The agent ' || agent || ' failed on ' || messages.id || ' from ' || connector || ': '
                || coalesce(error, 'it has answered since') ELSE answer END AS text
    FROM messages JOIN runs ON key = seq * 64 + :slot
    WHERE messages.id = :message AND (:is_failure OR answer IS NOT NULL)";

#[derive(Deserialize)]
pub(super) struct Content {
    text: String,
    #[serde(deserialize_with = "json_column")]
    files: Vec<File>,
    channel_type: ChannelType,
    /// The platform's id of the message that this answers.
    parent: Option<String>,
    run: Option<RunId>,
    agent: Option<AgentName>,
}

impl Content {
    pub(super) async fn of(cx: &Context, delivery: &Delivery, action: &ChatAction) -> Result<Option<Self>, StoreError> {
        if let ChatAction::Approval { id } = action {
            return Ok(hookwake_runs::approvals::find(cx, id).await?.map(|approval| Self {
                text: approval.question(cx.now()),
                files: Vec::new(),
                channel_type: ChannelType::Dm,
                parent: None,
                run: None,
                agent: None,
            }));
        }
        // A run's delivery has the run's slot after its message's ULID.
        let slot = delivery.id.as_str().rsplit('_').next().and_then(|tag| tag.split('-').next()?.parse::<u8>().ok());
        let params =
            params!(message = delivery.message, slot = slot, is_failure = matches!(action, ChatAction::Failure));
        cx.store()
            .read(params.bind(if matches!(action, ChatAction::Message) { OF_MESSAGE } else { OF_RUN }))
            .await?
            .first()
    }

    pub(super) fn parts(&self, door: &ChatConnector, action: &ChatAction) -> Vec<Post> {
        let post = |text: &str| Post { text: text.to_owned(), reply_to: None, attachments: Vec::new() };
        let mut parts: Vec<Post> = door.platform.measure().split(&self.text).into_iter().map(post).collect();
        for file in &self.files {
            if parts.is_empty() || door.platform.files() == Files::OneByOne {
                parts.push(post(""));
            }
            parts.last_mut().into_iter().for_each(|last| last.attachments.push(file.id.clone()));
        }
        let is_threaded = match action {
            ChatAction::Message => true,
            // Between two people, quoting each question is noise.
            ChatAction::Reply => self.channel_type == ChannelType::Group,
            _ => false,
        };
        // Elsewhere a reply only points at its parent. On GitHub that decides where each part lands.
        let threaded = if door.source == Source::Github { parts.len() } else { 1 };
        for part in parts.iter_mut().take(threaded).filter(|_| is_threaded) {
            part.reply_to = self.parent.clone().filter(|id| !id.is_empty());
        }
        parts
    }

    /// For the batch that records its first part as posted.
    pub(super) fn record(
        &self,
        cx: &Context,
        door: &ChatConnector,
        delivery: &Delivery,
        job: &ChatJob,
        platform_id: &str,
    ) -> Statement {
        if matches!(job.action, ChatAction::Message) {
            return params!(id = delivery.message, platform_id = platform_id)
                .bind("UPDATE messages SET platform_id = :platform_id WHERE id = :id");
        }
        let (given, address) = (job.to.channel.as_str(), job.to.address());
        let channel = if given == address { door.platform.channel(&door.id, address) } else { given.to_owned() };
        let (fence, params) = delivery.fence();
        let params = params.and(params!(
            id = MessageId::generate(cx.now()),
            connector = door.id,
            source = door.source,
            channel = channel,
            agent = self.agent,
            run = self.run,
            reply_to = matches!(job.action, ChatAction::Reply).then_some(&delivery.message),
            platform_id = platform_id,
            text = self.text,
            now = cx.now(),
        ));
        params.bind(&format!(
            "INSERT INTO messages (seq, id, connector, source, channel, channel_type, direction, disposition, received_at,
                                   sender, sender_name, reply_to, method, body_size, body_storage, headers, query, text,
                                   run, platform_id, dated_at)
             SELECT {NEXT_SEQ}, :id, :connector, :source, :channel, coalesce(
                        (SELECT channel_type FROM messages WHERE channel = :channel AND disposition = 'accepted' LIMIT 1),
                        CASE WHEN :source = 'imessage' THEN 'dm' ELSE 'group' END
                    ), 'outbound', 'accepted', :now, 'agent', :agent, :reply_to, 'POST', 0, 'text', '{{}}', '{{}}', :text,
                    :run, :platform_id, {NEXT_DATE}
             WHERE {fence} ON CONFLICT DO NOTHING"
        ))
    }
}
