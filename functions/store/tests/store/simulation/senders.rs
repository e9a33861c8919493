//! Callers, who send a call until it is accepted, and sometimes again after that.

use std::sync::Arc;

use hookwake_core::limits;
use hookwake_harness::SECRET;
use http::{Method, Request};
use serde_json::json;

use super::network::{TIMEOUT, request};
use super::scenario::{CONNECTORS, Connector, RECEIVER, Replies};
use super::scheduler::SECOND;
use super::world::{Invariant, World};
use super::{chat, promises};

#[derive(Clone)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) connector: &'static Connector,
    number: usize,
    thread: i64,
    /// A webhook's body then needs a blob, and the answer to a chat message two posts.
    pub(super) is_large: bool,
    has_file: bool,
}

impl Call {
    pub(super) fn is_chat(&self) -> bool {
        self.connector.replies == Replies::InChat
    }

    pub(super) fn text(&self) -> String {
        if self.is_chat() && self.is_large { chat::long_text(&self.name) } else { self.name.clone() }
    }

    /// Its name is in the query, which is in its row wherever its body is.
    fn request(&self) -> Request<String> {
        let Self { name, connector, number, thread, .. } = self;
        let (body, (header, value)) = if self.is_chat() {
            let update = chat::update(*number, *thread, &self.text(), self.has_file);
            (update.to_string(), ("x-telegram-bot-api-secret-token", SECRET))
        } else {
            let body = json!({ "text": name, "thread": thread.to_string(), "callback": format!("{RECEIVER}{name}") });
            let padding = " ".repeat(if self.is_large { limits::INLINE_BODY_BYTES } else { 0 });
            (format!("{body}{padding}"), ("idempotency-key", &**name))
        };
        let mut request = request(Method::POST, &format!("/hooks/{}?call={name}", connector.id), SECRET, body);
        request.headers_mut().insert(header, value.parse().unwrap());
        request
    }
}

/// A few calls close together: in one thread, or in any of a few chats.
pub(super) fn burst(world: &World) -> Vec<Call> {
    let (connector, thread) = (world.pick(&CONNECTORS.each_ref()), world.pick(&[1, 1, 2]));
    let is_chat = connector.replies == Replies::InChat;
    let calls = &mut world.promises.lock().unwrap().calls;
    let mut next = || {
        let (number, thread) = (calls.len(), if is_chat { world.between(1..5) } else { thread });
        let (is_large, has_file) = (world.one_in(if is_chat { 4 } else { 12 }), is_chat && world.one_in(4));
        let call = Call { name: format!("call-{number}"), connector, number, thread, is_large, has_file };
        calls.insert(call.name.clone(), call.clone());
        call
    };
    (0..world.between(1..if is_chat { 7 } else { 4 })).map(|_| next()).collect()
}

pub(super) async fn send(world: Arc<World>, call: Call) {
    let (name, request) = (&call.name, call.request());
    loop {
        world.tasks.sleep(world.between(0..8 * SECOND)).await;
        let Some((status, answer)) = world.send(request.clone(), TIMEOUT).await else { continue };
        let expected = if call.is_chat() { 200 } else { 202 };
        world.require(status == expected, Invariant::StoredOnce, format_args!("{name} got {status} {answer}"));
        world.note(if answer["duplicate"] == true { "a call is a duplicate" } else { "a call is accepted" }, name);
        promises::accepted(&world, &call, &answer);
        if world.is_calm() || !world.one_in(5) {
            return;
        }
    }
}
