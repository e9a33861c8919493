//! Connectors as an operator sees them.

use hookwake_core::ids::{ConnectorId, Owner};
use hookwake_core::ports::StoreError;
use hookwake_core::{ApiError, Context, PublicOrigin};
use hookwake_store::automations::Automation;
use hookwake_store::connectors::{self, Record};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::adapter::path_of;
use crate::open::{Connector, State, not_found};
use crate::registration::Registration;
use crate::secrets::SecretScope;

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Connector)]
pub struct View {
    pub id: ConnectorId,
    pub adapter: String,
    pub owner: Owner,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[schema(value_type = Object)]
    pub config: Map<String, Value>,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    state: State,
    /// Its calls are stored, and their runs wait.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    /// Only for a platform that the gateway tells the URL and the secret, as it does Telegram.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registration: Option<Registration>,
}

impl View {
    pub(crate) fn of(cx: &Context, record: Record, automations: Vec<Automation>) -> Self {
        let opened = Connector::open(cx, &record, automations);
        let warning = opened.as_ref().ok().and_then(Connector::warning);
        let registration = match &opened {
            Ok(Connector::Chat(chat)) => chat.registration(cx, &record.registration),
            _ => None,
        };
        let state = opened.as_ref().err().map_or(State::Ready, |problem| problem.state);
        let problem = opened.err().map(|problem| problem.error.to_string());
        let stand_ins = SecretScope::of(cx, &record).stand_ins(&record.secrets);
        let Record { id, adapter, owner, title, mut config, paused_at, .. } = record;
        config.extend(stand_ins);
        let path = path_of(&id, &adapter);
        Self {
            id,
            adapter,
            owner,
            title,
            config,
            path,
            url: None,
            state,
            paused: paused_at.is_some(),
            problem,
            warning,
            registration,
        }
    }

    /// Whether the connector has a secret that the gateway's vault key does not open.
    pub fn needs_another_key(&self) -> bool {
        matches!(self.state, State::Failed)
    }

    /// Adds the whole URL, if the host knows its public origin.
    pub fn at(self, origin: Option<&PublicOrigin>) -> Self {
        Self { url: origin.map(|PublicOrigin(origin)| format!("{origin}{}", self.path)), ..self }
    }
}

pub async fn get(cx: &Context, id: &ConnectorId) -> Result<View, ApiError> {
    let (record, automations) = connectors::find(cx, id).await?.ok_or_else(not_found)?;
    Ok(View::of(cx, record, automations))
}

pub async fn list(cx: &Context) -> Result<Vec<View>, StoreError> {
    let view = |(record, named)| View::of(cx, record, Vec::from_iter(named));
    Ok(connectors::list(cx).await?.into_iter().map(view).collect())
}
