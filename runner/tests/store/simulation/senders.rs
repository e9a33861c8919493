//! Callers, who send a call until it is accepted, and sometimes again after that.

use std::sync::Arc;

use http::Method;
use serde_json::json;

use super::network::{PATIENCE, request};
use super::promises;
use super::scenario::{CONNECTORS, Connector, RECEIVER};
use super::scheduler::SECOND;
use super::world::{Invariant, World};
use crate::bench::SECRET;

#[derive(Clone)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) connector: &'static Connector,
    thread: &'static str,
}

/// A few calls in one thread, close together.
pub(super) fn burst(world: &World) -> Vec<Call> {
    let (connector, thread) = (world.pick(&CONNECTORS.each_ref()), world.pick(&["x", "x", "y"]));
    let calls = &mut world.promises.lock().unwrap().calls;
    let mut next = || {
        let call = Call { name: format!("call-{}", calls.len()), connector, thread };
        calls.insert(call.name.clone(), call.clone());
        call
    };
    (0..world.between(1..4)).map(|_| next()).collect()
}

pub(super) async fn send(world: Arc<World>, call: Call) {
    let Call { name, connector, thread } = &call;
    let body = json!({ "text": name, "thread": thread, "callback": format!("{RECEIVER}{name}") });
    let mut request = request(Method::POST, &format!("/hooks/{}", connector.id), SECRET, body);
    request.headers_mut().insert("idempotency-key", name.parse().unwrap());
    loop {
        world.tasks.sleep(world.between(0..8 * SECOND)).await;
        let Some((status, answer)) = world.send(request.clone(), PATIENCE).await else { continue };
        world.require(status == 202, Invariant::StoredOnce, format_args!("{name} got {status} {answer}"));
        world.note(if answer["duplicate"] == true { "a call is a duplicate" } else { "a call is accepted" }, name);
        promises::accepted(&world, &call, &answer);
        if world.is_calm() || !world.one_in(5) {
            return;
        }
    }
}
