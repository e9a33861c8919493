//! Requests to the gateway, which can be lost, late or doubled. One goes on when its caller gives up.

use std::sync::Arc;

use axum::body::Body;
use hookwake_harness::TOKEN;
use http::header::RETRY_AFTER;
use http::{Method, Request};
use serde_json::Value;
use tokio::sync::oneshot;

use super::ports;
use super::scheduler::{Machine, SECOND};
use super::world::{Invariant, World};

pub(super) const TIMEOUT: i64 = 30 * SECOND;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Lost,
    AnswerLost,
    Late,
    Doubled,
}

pub(super) fn request(method: Method, path: &str, token: &str, body: impl ToString) -> Request<String> {
    let request = Request::builder().method(method).uri(path).header("authorization", format!("Bearer {token}"));
    request.header("content-type", "application/json").body(body.to_string()).unwrap()
}

pub(super) fn post(path: &str, body: impl ToString) -> Request<String> {
    request(Method::POST, path, TOKEN, body)
}

impl World {
    /// `None` if no answer came, or a 503.
    pub(super) async fn send(self: &Arc<Self>, request: Request<String>, timeout: i64) -> Option<(u16, Value)> {
        let fault = self.fault(&[Fault::Lost, Fault::AnswerLost, Fault::Late, Fault::Doubled]);
        if fault == Some(Fault::Doubled) {
            self.carry(request.clone(), true);
        }
        if fault == Some(Fault::Lost) {
            self.hop().await;
            return None;
        }
        let answer = self.tasks.within(timeout, self.carry(request, fault == Some(Fault::Late))).await?.ok()?;
        Some(answer).filter(|(status, _)| *status != 503 && fault != Some(Fault::AnswerLost))
    }

    fn carry(self: &Arc<Self>, request: Request<String>, is_late: bool) -> oneshot::Receiver<(u16, Value)> {
        let (world, (reply, answer)) = (self.clone(), oneshot::channel());
        self.tasks.spawn(Machine::Gateway, async move {
            if is_late {
                world.stall().await;
                world.note("a request comes late", request.uri().path().rsplit('/').next().unwrap());
            }
            let response = hookwake_gateway::handle(ports::context(&world), request.map(Body::from)).await;
            let status = response.status().as_u16();
            let is_proper =
                status < 500 || status == 502 || status == 503 && response.headers().contains_key(RETRY_AFTER);
            let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
            let body: Value = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() };
            world.require(is_proper, Invariant::StoredOnce, format_args!("a failure is answered with {status} {body}"));
            let _ = reply.send((status, body));
        });
        answer
    }
}
