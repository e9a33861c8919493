//! Someone who cancels, pauses and answers requests, and does not try again.

use std::sync::Arc;

use hookwake_harness::TOKEN;
use http::Method;

use super::network::{TIMEOUT, post, request};
use super::world::World;

const PAUSABLE: [&str; 3] = ["agents/a", "connectors/plain", "connectors/burst"];

pub(super) async fn cancel(world: Arc<World>) {
    let open: Vec<_> = world.ledger.lock().unwrap().runs.values().filter(|run| run.is_open()).cloned().collect();
    if !open.is_empty() {
        let run = world.pick(&open);
        world.note("the operator cancels", &run);
        world.promises.lock().unwrap().cancels.insert(run.id.clone());
        world.send(post(&format!("/admin/runs/{}/cancel", run.id), ""), TIMEOUT).await;
    }
}

pub(super) async fn pause(world: Arc<World>) {
    let what = world.pick(&PAUSABLE);
    for verb in ["pause", "resume"] {
        world.note("the operator steers", format_args!("{verb} {what}"));
        world.send(post(&format!("/admin/{what}/{verb}"), ""), TIMEOUT).await;
        world.stall().await;
    }
}

pub(super) async fn resume_all(world: &Arc<World>) {
    for what in PAUSABLE {
        world.send(post(&format!("/admin/{what}/resume"), ""), TIMEOUT).await;
    }
}

pub(super) async fn answer_requests(world: Arc<World>) {
    let Some((_, list)) = world.send(request(Method::GET, "/admin/approvals", TOKEN, ""), TIMEOUT).await else {
        return;
    };
    for approval in list["approvals"].as_array().unwrap() {
        let (id, verb) = (approval["id"].as_str().unwrap(), world.pick(&["approve", "approve", "deny"]));
        world.note("the operator answers", verb);
        world.send(post(&format!("/admin/approvals/{id}/{verb}"), ""), TIMEOUT).await;
    }
}
