//! A stand-in for Telegram's API, and the promises about what is posted there.

use std::collections::BTreeSet;

use http::StatusCode;
use serde_json::{Value, json};

use super::ledger::Run;
use super::world::Invariant::{Delivered, PostedInOrder, SaidOnce};
use super::world::World;

pub(super) const API: &str = "https://chat.invalid";
pub(super) const PERSON: i64 = 7;
pub(super) const FILE: &[u8] = b"a file's bytes";
/// What the text of an agent's send starts with. Its call's name follows.
pub(super) const SENT: &str = "working on ";

#[derive(Default)]
pub(super) struct Chat {
    /// By the scheduler's time.
    pub(super) down_until: i64,
    /// The calls whose agents were told that a send of theirs was posted.
    confirmed_sends: BTreeSet<String>,
    /// Each post that has arrived, by its call's name.
    posts: BTreeSet<(String, Post)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Post {
    Send,
    Answer,
    /// The second part of a long answer.
    Rest,
}

/// A text whose answer takes two posts. The second starts with `name` too.
pub(super) fn long_text(name: &str) -> String {
    format!("{name} {} {name}:{}", "-".repeat(4040), "-".repeat(100))
}

/// What Telegram sends for a message.
pub(super) fn update(id: usize, chat: i64, text: &str, has_file: bool) -> Value {
    let (chat, document) = (json!({ "id": chat, "type": "private" }), has_file.then(|| json!({ "file_id": "f" })));
    let message =
        json!({ "message_id": id, "chat": chat, "from": { "id": PERSON }, "text": text, "document": document });
    json!({ "update_id": id, "message": message })
}

/// Carries out a call that has reached the API.
pub(super) fn serve(world: &World, path: &str, body: &[u8]) -> (StatusCode, Vec<u8>) {
    let result = match path.rsplit('/').next().unwrap() {
        "setWebhook" => true.into(),
        "getFile" => json!({ "file_path": "bytes" }),
        "bytes" => return (StatusCode::OK, FILE.into()),
        "sendMessage" => {
            posted(world, &serde_json::from_slice(body).unwrap());
            json!({ "message_id": 1 })
        }
        other => panic!("the gateway called {other}"),
    };
    (StatusCode::OK, json!({ "ok": true, "result": result }).to_string().into())
}

fn posted(world: &World, message: &Value) {
    let text = message["text"].as_str().unwrap();
    let (post, name) = match text.strip_prefix(SENT) {
        Some(name) => (Post::Send, name),
        None if text.starts_with("attempt") => (Post::Answer, text.split(' ').nth(2).unwrap()),
        None => (Post::Rest, text.trim().split(':').next().unwrap()),
    };
    let (ledger, chat) = (world.ledger.lock().unwrap(), &mut *world.chat.lock().unwrap());
    let is_new = chat.posts.insert((name.to_owned(), post));
    world.note(if is_new { "a post comes" } else { "a post comes again" }, format_args!("{post:?} of {name}"));

    // A call that is repeated while the clock is far ahead has a second run.
    let runs = Vec::from_iter(ledger.runs.values().filter(|run| run.call == name));
    let run = runs[0];
    let is_in_its_chat = run.channel.ends_with(&format!(":{}", message["chat_id"]));
    world.require(is_in_its_chat, Delivered, format_args!("a post of {run} goes to {}", message["chat_id"]));
    if post == Post::Send {
        return;
    }
    let is_true = runs.iter().filter_map(|run| run.answer.as_ref()).any(|answer| answer.contains(text));
    world.require(is_true, Delivered, format_args!("{run} did not answer what is posted"));
    let is_only_say = runs.len() > 1 || !chat.confirmed_sends.contains(name);
    world.require(is_only_say, SaidOnce, format_args!("{run} has sent a message already"));
    if post == Post::Rest {
        world.note("an answer takes two posts", name);
        let has_begun = chat.posts.contains(&(name.to_owned(), Post::Answer));
        world.require(has_begun, PostedInOrder, format_args!("the answer of {run} lacks its start"));
    }
}

/// An agent's send to a chat was answered with 200.
pub(super) fn send_confirmed(world: &World, name: &str) {
    world.note("a send is posted", name);
    let chat = &mut *world.chat.lock().unwrap();
    chat.confirmed_sends.insert(name.to_owned());
    let has_arrived = chat.posts.contains(&(name.to_owned(), Post::Send));
    world.require(has_arrived, Delivered, format_args!("the send of {name} was confirmed, and never came"));
}

/// Once everything has had its time, for a run that a chat message started.
pub(super) fn settle(world: &World, run: &Run, is_long: bool) {
    if run.state == "complete" && !run.has_acted {
        let last = (run.call.clone(), if is_long { Post::Rest } else { Post::Answer });
        let has_arrived = world.chat.lock().unwrap().posts.contains(&last);
        world.require(has_arrived, Delivered, format_args!("the answer of {run} is not posted"));
    }
}
