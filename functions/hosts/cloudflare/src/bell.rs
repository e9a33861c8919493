//! The `Bell` port: the Worker's calls to the Durable Object in `belfry.rs`.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use hookwake_core::Timestamp;
use hookwake_core::ports::{self, Clock as _, Listener, SilentListener, Topic};
use worker::send::IntoSendFuture;
use worker::{Env, Method, Request, Response, WebSocket, WebsocketEvent};

use crate::background::{Background, Invocation};
use crate::belfry::Order;
use crate::clock::{Clock, timeout};

/// A Durable Object that fails can leave its caller hanging, and one that is cold can take seconds to start. This is
/// for an order that holds up no caller's answer, and fits in the 30 seconds that work may outlast a response.
const TIMEOUT: Duration = Duration::from_secs(20);
/// The timeout for a request that can poll the store if the bell does not answer.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(2);
/// Each ring is a request to the belfry, so the calls of a burst share one every so often.
const RING_GAP: Duration = Duration::from_millis(25);

thread_local! {
    /// When this isolate's last ring for work went out, or is due to go out.
    static LAST_RING: Cell<Timestamp> = const { Cell::new(Timestamp::from_millis(0)) };
}

pub(crate) struct Bell {
    env: Env,
    pub(crate) background: Arc<Background>,
}

impl Bell {
    pub(crate) fn new(env: Env, invocation: Invocation) -> Self {
        Self { env, background: Arc::new(Background::of(invocation)) }
    }

    /// A runner's socket, on which the belfry sends a message whenever there is work.
    pub(crate) async fn connect_runner(&self) -> worker::Result<WebSocket> {
        self.connect(&Topic::Work, TIMEOUT).await
    }

    async fn connect(&self, topic: &Topic, limit: Duration) -> worker::Result<WebSocket> {
        let response = ask(&self.env, Order::Listen(topic.to_string()), limit).await?;
        response.websocket().ok_or_else(|| "the bell gave no socket".into())
    }

    fn send(&self, order: Order) {
        self.background.stay_for(tell(self.env.clone(), order));
    }
}

#[async_trait]
impl ports::Bell for Bell {
    fn ring(&self, topic: &Topic) {
        let order = Order::Ring(topic.to_string());
        if !matches!(topic, Topic::Work) {
            return self.send(order);
        }
        let (now, last) = (Clock.now(), LAST_RING.get());
        let is_one_coming = now < last && last <= now + RING_GAP;
        if is_one_coming {
            return;
        }
        if (now - RING_GAP..=now).contains(&last) {
            LAST_RING.set(now + RING_GAP);
            let env = self.env.clone();
            self.background.stay_for(async {
                Clock.sleep(RING_GAP).await;
                tell(env, order).await;
            });
        } else {
            LAST_RING.set(now);
            self.send(order);
        }
    }

    fn tick_at(&self, at: Timestamp) {
        self.send(Order::TickAt(at.millis()));
    }

    async fn listeners(&self) -> Vec<(String, Timestamp)> {
        async { ask(&self.env, Order::Listeners, OPTIONAL_TIMEOUT).await?.json().await }
            .into_send()
            .await
            .unwrap_or_default()
    }

    async fn listen(&self, topic: &Topic) -> Box<dyn Listener> {
        match self.connect(topic, OPTIONAL_TIMEOUT).into_send().await {
            Ok(socket) => Box::new(SocketListener::new(socket)),
            Err(error) => {
                tracing::warn!(%error, "the bell does not answer");
                Box::new(SilentListener(Arc::new(Clock)))
            }
        }
    }
}

async fn tell(env: Env, order: Order) {
    if let Err(error) = ask(&env, order, TIMEOUT).await {
        tracing::warn!(%error, "the bell does not answer");
    }
}

async fn ask(env: &Env, order: Order, limit: Duration) -> worker::Result<Response> {
    let mut request = Request::new(&order.to_url(), Method::Get)?;
    if matches!(order, Order::Listen(_)) {
        request.headers_mut()?.set("upgrade", "websocket")?;
    }
    let belfry = env.durable_object("BELL")?.get_by_name("bell")?;
    timeout(limit, belfry.fetch_with_request(request)).await.ok_or("no answer in time")?
}

/// A waiting request holds a socket, not a call, so that the belfry can hibernate meanwhile.
struct SocketListener {
    socket: WebSocket,
    rings: futures_channel::mpsc::UnboundedReceiver<()>,
    /// Owns the socket's event stream, which borrows the socket and so cannot be a field.
    relay: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl SocketListener {
    fn new(socket: WebSocket) -> Self {
        let (ring, rings) = futures_channel::mpsc::unbounded();
        let source = socket.clone();
        let relay = async move {
            // Messages are held back until `accept`, so none is missed before the first wait.
            if let Ok((mut events, ())) = source.events().and_then(|events| Ok((events, source.accept()?))) {
                while let Some(Ok(WebsocketEvent::Message(_))) = events.next().await {
                    let _ = ring.unbounded_send(());
                }
            }
            std::future::pending::<()>().await;
        };
        Self { socket, rings, relay: Box::pin(relay.into_send()) }
    }
}

#[async_trait]
impl Listener for SocketListener {
    async fn wait(&mut self, limit: Duration) -> ControlFlow<()> {
        timeout(limit, futures_util::future::select(self.rings.next(), &mut self.relay)).into_send().await;
        ControlFlow::Continue(())
    }
}

impl Drop for SocketListener {
    fn drop(&mut self) {
        // A socket that was never waited on must be accepted before it can be closed.
        let _ = self.socket.accept();
        let _ = self.socket.close(Some(1000), Some("done"));
    }
}
