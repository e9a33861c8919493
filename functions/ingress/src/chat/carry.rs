//! One attempt at a chat platform, made here or by a bridge, and what follows from its verdict.

use std::time::Duration;

use hookwake_attachments::LARGEST;
use hookwake_chats::bridge::Post;
use hookwake_chats::{Api, Done, Fault, FaultKind, PostResult};
use hookwake_connectors::Connector;
use hookwake_connectors::adapters::chat::{ApiLink, ChatConnector};
use hookwake_core::Context;
use hookwake_core::ids::AttachmentId;
use hookwake_core::ports::{StoreError, Topic};
use hookwake_core::sql::Statement;
use hookwake_delivery::{ChatAction, ChatJob, Delivery, Next, Outcome, State as DeliveryState, offer};
use hookwake_store::params;
use serde_json::json;

use super::content::Content;
use super::state::{self, State};

/// How an attempt went, and the statements to store with that.
pub(super) struct Conclusion(Outcome, Vec<Statement>);

impl From<Outcome> for Conclusion {
    fn from(outcome: Outcome) -> Self {
        Self(outcome, Vec::new())
    }
}

/// Makes the attempt of a delivery that a tick has claimed, or offers it to its bridge.
pub async fn carry(cx: &Context, delivery: &Delivery) {
    let conclusion =
        attempt_or_offer(cx, delivery).await.unwrap_or_else(|error| delivery.own_fault(error, cx.now()).into());
    if let Err(error) = conclude(cx, delivery, conclusion).await {
        tracing::error!(delivery = %delivery.id, %error, "an attempt is lost");
    }
}

async fn attempt_or_offer(cx: &Context, delivery: &Delivery) -> Result<Conclusion, StoreError> {
    if let Some(lost) = delivery.lost_outcome() {
        return Ok(lost.into());
    }
    let Some(job) = &delivery.job else { return Ok(unreadable()) };
    let Some(Connector::Chat(door)) = hookwake_connectors::try_open(cx, &job.to.connector, None).await? else {
        let reason = format!("the chat connector {} is not open", job.to.connector);
        return Ok(Outcome::failed(Next::GiveUp, reason).into());
    };
    let state = State::of(cx, &door.id).await?;
    let carrier = Carrier { cx, door: &door, state: &state, delivery, job };
    match (carrier.obstacle(), &door.link) {
        (Some(outcome), _) => Ok(outcome.into()),
        (None, Some(link)) => carrier.attempt(link).await,
        (None, None) => Ok(offer::make(cx, delivery).await?.into()),
    }
}

pub(super) struct Carrier<'a> {
    pub(super) cx: &'a Context,
    pub(super) door: &'a ChatConnector,
    pub(super) state: &'a State,
    pub(super) delivery: &'a Delivery,
    pub(super) job: &'a ChatJob,
}

/// The part of a delivery that is next.
pub(super) struct Part {
    content: Content,
    pub(super) post: Post,
    is_last: bool,
}

impl Carrier<'_> {
    /// Why nothing may be sent now.
    pub(super) fn obstacle(&self) -> Option<Outcome> {
        let now = self.cx.now();
        if self.delivery.deadline().is_some_and(|deadline| deadline <= now) {
            let is_uncollected = self.door.link.is_none();
            let reason =
                if is_uncollected { "no runner's bridge posted it in time" } else { "it was not posted in time" };
            return Some(Outcome::failed(Next::GiveUp, reason));
        }
        if matches!(self.job.action, ChatAction::File { .. }) {
            return None;
        }
        if !self.door.platform.is_address(self.job.to.address()) {
            return Some(Outcome::failed(Next::GiveUp, "its channel is no place that can be posted to"));
        }
        let until = self.state.quiet_until.filter(|until| *until > now)?;
        Some(Outcome::failed(Next::Wait { until }, "the platform's rate limit holds this connector's posts"))
    }

    /// `None` for typing, and for a message that is gone.
    pub(super) async fn part(&self) -> Result<Option<Part>, StoreError> {
        if matches!(self.job.action, ChatAction::Typing) {
            return Ok(None);
        }
        let Some(content) = Content::of(self.cx, self.delivery, &self.job.action).await? else { return Ok(None) };
        let mut parts = content.parts(self.door, &self.job.action).into_iter().skip(self.delivery.progress);
        Ok(parts.next().map(|post| Part { content, post, is_last: parts.next().is_none() }))
    }

    async fn attempt(&self, link: &ApiLink) -> Result<Conclusion, StoreError> {
        let Some(credential) = &link.credential else {
            return Ok(self.failure(&Fault::new(FaultKind::Auth, "the connector has no token")));
        };
        let (api, address) = (Api { cx: self.cx, url: &link.api_url, credential }, self.job.to.address());
        if let ChatAction::File { id, source, name } = &self.job.action {
            return self.copy_file(link, &api, id, source, name.as_deref()).await;
        }
        let part = self.part().await?;
        let verdict = match (&part, &self.job.action) {
            (Some(Part { post, .. }), _) => link.api.post(&api, address, &post.text, post.reply_to.as_deref()).await,
            (None, ChatAction::Typing) => link.api.show_typing(&api, address).await,
            (None, _) => Err(gone()),
        };
        Ok(self.judge(part, verdict))
    }

    async fn copy_file(
        &self,
        link: &ApiLink,
        api: &Api<'_>,
        id: &AttachmentId,
        source: &str,
        name: Option<&str>,
    ) -> Result<Conclusion, StoreError> {
        let Self { cx, delivery, .. } = *self;
        let fetch = async {
            let room = cx.make_room(LARGEST).await.map_err(Fault::passing)?;
            Ok((link.api.fetch(api, source, LARGEST).await?, room))
        };
        Ok(match fetch.await {
            Ok((bytes, _room)) => {
                let download = hookwake_store::attachments::Download::stage(cx, id, name, bytes).await?;
                let kept = hookwake_store::attachments::keep_statements(cx, &delivery.message, &download);
                let copied = Outcome::of(Next::Done { pause: Duration::ZERO });
                Conclusion(Outcome { answer: Some("copied".to_owned()), ..copied }, kept)
            }
            Err(Fault { kind: FaultKind::Passing | FaultKind::Limited, detail, .. }) => {
                Outcome::failed(Next::Retry { not_before: None }, detail).into()
            }
            Err(fault) => Outcome::failed(Next::GiveUp, fault.detail).into(),
        })
    }

    pub(super) fn judge(&self, part: Option<Part>, verdict: PostResult) -> Conclusion {
        match verdict {
            Ok(done) => self.success(part, done),
            Err(fault) => self.failure(&fault),
        }
    }

    fn success(&self, part: Option<Part>, done: Done) -> Conclusion {
        let pause = self.door.platform.pace().max(Duration::from_millis(done.pause_ms.into()));
        let next =
            if part.as_ref().is_none_or(|part| part.is_last) { Next::Done { pause } } else { Next::NextPart { pause } };
        let platform_id = done.platform_id.unwrap_or_default();
        let first = part.filter(|_| self.delivery.progress == 0);
        let record = first.map(|part| part.content.record(self.cx, self.door, self.delivery, self.job, &platform_id));
        let recovery = self.state.refusal.as_ref().map(|_| state::note_refusal(&self.door.id, None));
        let answer = Some(format!("part {} posted", self.delivery.progress + 1));
        Conclusion(Outcome { answer, ..Outcome::of(next) }, record.into_iter().chain(recovery).collect())
    }

    fn failure(&self, fault: &Fault) -> Conclusion {
        let (id, until) = (&self.door.id, self.cx.now() + fault.wait());
        let (next, note) = match fault.kind {
            FaultKind::Limited => (Next::Wait { until }, Some(state::note_limit(id, until))),
            FaultKind::Passing => (Next::Retry { not_before: None }, None),
            FaultKind::Auth => (Next::GiveUp, Some(state::note_refusal(id, Some(&fault.detail)))),
            FaultKind::TooLarge | FaultKind::Refused => (Next::GiveUp, None),
        };
        Conclusion(
            Outcome { fault: Some(json!(fault.kind)), ..Outcome::failed(next, &fault.detail) },
            Vec::from_iter(note),
        )
    }
}

pub(super) fn gone() -> Fault {
    Fault::refused("what it was to post is gone")
}

pub(super) fn unreadable() -> Conclusion {
    Outcome::failed(Next::GiveUp, "the store's record of where it goes cannot be read").into()
}

/// Records an outcome, and tells whoever waits for the delivery.
pub(super) async fn conclude(
    cx: &Context,
    delivery: &Delivery,
    Conclusion(outcome, mut also): Conclusion,
) -> Result<(), StoreError> {
    let (message, action) = (&delivery.message, delivery.job.as_ref().map(|job| &job.action));
    let at_its_end = |state: DeliveryState| {
        match action {
            Some(ChatAction::Message) if state == DeliveryState::Dead => {
                also.extend(hookwake_delivery::mark_unsent(message))
            }
            Some(ChatAction::File { id, .. }) if state.is_final() => also.extend([
                hookwake_attachments::drop_from(message, id),
                hookwake_runs::end_delay(&params!(message = message), hookwake_delivery::HAS_NO_FILE_TO_FETCH),
            ]),
            _ => {}
        }
        also
    };
    match (hookwake_delivery::conclude(cx, delivery, outcome, at_its_end).await?, action) {
        (DeliveryState::Offered, _) => cx.bell().ring(&Topic::Work),
        (state, Some(ChatAction::File { .. })) if state.is_final() => cx.bell().ring(&Topic::Work),
        (state, Some(ChatAction::Message)) if state.is_final() => cx.bell().ring(&Topic::Answer(message.clone())),
        _ => {}
    }
    Ok(())
}
