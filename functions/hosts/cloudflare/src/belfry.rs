//! The belfry: the one Durable Object behind the bell. It holds listeners' sockets and the tick's alarm, and
//! no data. It hibernates between rings, so that an idle runner costs nothing.

use std::rc::Rc;
use std::time::Duration;

use hookwake_core::Timestamp;
use hookwake_core::ports::Clock as _;
use hookwake_core::text::head;
use worker::{
    DurableObject, Env, Request, Response, Result, State, WebSocket, WebSocketIncomingMessage, WebSocketPair,
    durable_object,
};

use crate::background::Invocation;
use crate::clock::Clock;

/// What a Worker asks of the belfry. Topics are letters, digits and `_`.
pub(crate) enum Order {
    Listen(String),
    Ring(String),
    TickAt(i64),
    Listeners,
}

impl Order {
    pub(crate) fn to_url(&self) -> String {
        match self {
            Self::Listen(topic) => format!("https://bell/listen/{topic}"),
            Self::Ring(topic) => format!("https://bell/ring/{topic}"),
            Self::TickAt(millis) => format!("https://bell/tick-at/{millis}"),
            Self::Listeners => "https://bell/listeners/".to_owned(),
        }
    }

    fn from_path(path: &str) -> Option<Self> {
        match path.strip_prefix('/')?.split_once('/')? {
            ("listen", topic) => Some(Self::Listen(topic.to_owned())),
            ("ring", topic) => Some(Self::Ring(topic.to_owned())),
            ("tick-at", millis) => millis.parse().ok().map(Self::TickAt),
            ("listeners", _) => Some(Self::Listeners),
            _ => None,
        }
    }
}

#[durable_object]
pub struct Belfry {
    state: Rc<State>,
    env: Env,
}

impl DurableObject for Belfry {
    fn new(state: State, env: Env) -> Self {
        Self { state: Rc::new(state), env }
    }

    async fn fetch(&self, request: Request) -> Result<Response> {
        match Order::from_path(&request.path()).ok_or("unknown order")? {
            Order::Listen(topic) => {
                let pair = WebSocketPair::new()?;
                self.state.accept_websocket_with_tags(&pair.server, &[&topic]);
                return Response::from_websocket(pair.client);
            }
            Order::Ring(topic) => {
                for socket in self.state.get_websockets_with_tag(&topic) {
                    // A listener that has gone needs no ring.
                    let _ = socket.send_with_str("ring");
                }
            }
            Order::Listeners => {
                return Response::from_json(&Vec::from_iter(self.state.get_websockets().iter().filter_map(runner_at)));
            }
            Order::TickAt(at) => {
                // Setting an alarm is a billed write, so an earlier alarm stays. Its tick asks for the later one again.
                let storage = self.state.storage();
                if storage.get_alarm().await?.is_none_or(|set| at < set) {
                    let wait = Clock.now().until(Timestamp::from_millis(at));
                    storage.set_alarm(wait.max(Duration::from_millis(1))).await?;
                }
            }
        }
        Response::empty()
    }

    /// A failed alarm is retried by the platform.
    async fn alarm(&self) -> Result<Response> {
        if crate::tick(&self.env, Invocation::Alarm(self.state.clone())).await {
            Response::empty()
        } else {
            Err("the tick failed".into())
        }
    }

    /// A runner says its name now and then. The socket keeps it through hibernation, at no cost.
    async fn websocket_message(&self, socket: WebSocket, message: WebSocketIncomingMessage) -> Result<()> {
        let WebSocketIncomingMessage::String(name) = message else { return Ok(()) };
        socket.serialize_attachment(format!("{} {}", Clock.now().millis(), head(&name, 128)))
    }

    async fn websocket_close(&self, socket: WebSocket, _: usize, _: String, _: bool) -> Result<()> {
        let runner = runner_at(&socket);
        // Without an answer the other side stays half closed. It may be gone already.
        let _ = socket.close(Some(1000), Some("done"));
        if let Some((name, at)) = runner {
            crate::note_runner(&self.env, Invocation::Alarm(self.state.clone()), &name, at).await;
        }
        Ok(())
    }

    async fn websocket_error(&self, _: WebSocket, _: worker::Error) -> Result<()> {
        Ok(())
    }
}

fn runner_at(socket: &WebSocket) -> Option<(String, Timestamp)> {
    let said = socket.deserialize_attachment::<String>().ok()??;
    let (at, name) = said.split_once(' ')?;
    Some((name.to_owned(), Timestamp::from_millis(at.parse().ok()?)))
}
