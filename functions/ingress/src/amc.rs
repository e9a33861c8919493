//! AMC's webhook receiver: a signed envelope starts a run in its `channel_id`, and gets 204 at once.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hookwake_core::event::{EventPath, Found};
use hookwake_core::ids::{AgentName, ConnectorId};
use hookwake_core::{ApiError, Context, extract, limits};
use hookwake_runs::NewRun;
use hookwake_senders::Call;
use serde::Deserialize;

use crate::accept::{self, Arrival, DEDUPE_WINDOW, Plan};
use crate::connector::{Adapter, Bot, Opening, SecretPair};
use crate::intake::{Intake, check_method};

const DELIVERY_ID: &str = "x-amc-delivery-id";
const PROMPT: &str = "A new message has arrived. This is its envelope:\n\n```json\n{{event.body}}\n```\n";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    bot: Option<Bot>,
}

pub(crate) struct Amc {
    id: ConnectorId,
    secrets: SecretPair,
    agent: AgentName,
}

impl Amc {
    pub(crate) fn open(opening: &mut Opening<'_>) -> Result<Self, ApiError> {
        let Config { bot } = extract::decode("config", opening.config)?;
        let agent = bot.map_or_else(AgentName::default_agent, |Bot(agent)| agent);
        Ok(Self { id: opening.id.clone(), secrets: opening.secrets.required_pair()?, agent })
    }

    pub(crate) async fn receive(&self, cx: &Context, request: Request) -> Result<Response, ApiError> {
        let (request, stream) = request.into_parts();
        check_method(&request, false)?;
        let (mut intake, bytes) = Intake::read(cx, &request, stream, limits::DEFAULT_BODY_BYTES).await?;
        let proved = self.secrets.prove(Call::new(&self.id, &request, bytes, cx.now())?, &hookwake_senders::Amc);
        let call = proved.map_err(|_| ApiError::unauthorized("invalid signature", r#"Bearer realm="hookwake""#))?;
        let (head, bytes) = call.into_parts();
        let delivery = head.headers.get(DELIVERY_ID).map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
        let delivery = delivery.ok_or_else(|| ApiError::invalid("X-AMC-Delivery-Id required"))?;

        let arrival = intake.parse((head, bytes)).await.map(|(event, bytes)| Arrival::new(cx, event, bytes));
        match arrival.and_then(|arrival| Ok((self.plan(&arrival)?, arrival))) {
            Ok((plan, arrival)) => drop(arrival.deduplicated(Some(delivery), DEDUPE_WINDOW).accept(cx, plan).await?),
            // The contract looks at the id before it looks at the body.
            Err(_) if accept::has_seen(cx, &self.id, delivery).await? => {}
            Err(error) => return Err(error),
        }
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    fn plan(&self, arrival: &Arrival) -> Result<Plan, ApiError> {
        let paths = [&[][..], &["channel_id"], &["sender", "id"]].map(EventPath::in_body);
        let [body, channel, sender] = arrival.event.first(paths.each_ref());
        if matches!(body, Some(Found::Text(_))) {
            return Err(ApiError::invalid("body is not valid JSON"));
        }
        let thread = channel.and_then(Found::as_scalar).filter(|channel| !channel.trim().is_empty());
        let thread = thread.ok_or_else(|| ApiError::invalid("envelope missing channel_id"))?;
        let run = NewRun { template: Some(PROMPT.to_owned()), ..NewRun::of(&self.agent) };
        let sender = sender.and_then(Found::as_scalar).map(|id| hookwake_core::text::head(&id, 256).to_owned());
        Ok(Plan { sender, ..Plan::new(accept::channel_for(Adapter::Amc, &self.id, &thread)?, vec![run]) })
    }
}
