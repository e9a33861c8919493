//! Telling a platform a connector's URL and secret, and knowing whether what it was told still holds.

use std::time::Duration;

use hookwake_chats::{Api, Credential, FaultKind, Registrar};
use hookwake_core::ports::StoreError;
use hookwake_core::{Context, PublicOrigin, Secret};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde::{Deserialize, Serialize};

use crate::adapter::HOOKS_PREFIX;
use crate::adapters::chat::{ApiLink, ChatConnector};

/// Telegram limits the second of two registrations within a second. A longer limit is reported, and not waited for.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(3);

/// What is stored of a connector's last registration.
#[derive(Default, Deserialize)]
pub(crate) struct RegistrationState {
    registered_url: Option<String>,
    registered_digest: Option<String>,
    registration_error: Option<String>,
}

/// What the platform has been told. Saving the connector tells it again.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Registration {
    /// The URL that it last took.
    pub url: Option<String>,
    /// Why it may not be calling the connector.
    pub problem: Option<String>,
}

/// All that a registration needs.
struct Registrant<'a> {
    registrar: &'static dyn Registrar,
    api: Api<'a>,
    secret: &'a Secret,
    /// Changes with anything that the platform must be told again, but for the URL.
    digest: Secret,
}

impl ChatConnector {
    /// `None` unless its platform takes registrations, and it has a token to make one with.
    pub(crate) fn registration(&self, cx: &Context, state: &RegistrationState) -> Option<Registration> {
        let Registrant { digest, .. } = self.registrant(cx)?;
        let url = state.registered_url.clone();
        let has_other_secrets = state.registered_digest.as_ref().is_some_and(|told| !digest.matches(told.as_bytes()));
        let has_other_url =
            |PublicOrigin(origin): &PublicOrigin| url.is_some() && url != Some(self.url_at(origin, state));
        let is_out_of_date = has_other_secrets || cx.public_origin().is_some_and(has_other_url);
        let out_of_date = || format!("{} has not been told its present URL and secret", self.source.name());
        Some(Registration {
            problem: state.registration_error.clone().or_else(|| is_out_of_date.then(out_of_date)),
            url,
        })
    }

    /// Tells the platform, if it takes registrations, and stores how that went. Returns whether it does.
    pub(crate) async fn register(
        &self,
        cx: &Context,
        origin: &str,
        state: &RegistrationState,
    ) -> Result<bool, StoreError> {
        let Some(Registrant { registrar, api, secret, digest }) = self.registrant(cx) else { return Ok(false) };
        let url = self.url_at(origin, state);
        let params = params!(id = self.id, url = url, digest = digest);
        let store = async |change: &str, error: Option<String>| {
            let change = format!("UPDATE connector_states SET {change} WHERE id = :id");
            cx.store().write(vec![params.clone().and(params!(error = error)).bind(&change)]).await.map(|[]| true)
        };
        // If this request ends before the platform answers, the registration shows as out of date.
        if state.registered_digest.is_none() {
            store("registered_digest = coalesce(registered_digest, '')", None).await?;
        }
        let mut told = registrar.register(&api, &url, secret).await;
        if let Err(fault) = &told
            && fault.kind == FaultKind::Limited
            && fault.wait() <= MAX_RATE_LIMIT_WAIT
        {
            cx.clock().sleep(fault.wait()).await;
            told = registrar.register(&api, &url, secret).await;
        }
        match told {
            Ok(()) => {
                store("registered_url = :url, registered_digest = :digest, registration_error = NULL", None).await
            }
            Err(fault) => {
                let error = format!("{} did not take {url}: {}", self.source.name(), fault.detail);
                store("registration_error = :error", Some(error)).await
            }
        }
    }

    fn registrant<'a>(&'a self, cx: &'a Context) -> Option<Registrant<'a>> {
        let ApiLink { api, secrets, api_url, credential } = self.link.as_ref()?;
        let (registrar, credential, secret) = (api.registrar()?, credential.as_ref()?, secrets.current());
        let Credential::Token(token) = credential else { return None };
        let digest = cx.vault().sign("registration", &[api_url.as_str(), token.expose(), secret.expose()].join("\n"));
        Some(Registrant { registrar, api: Api { cx, url: api_url, credential }, secret, digest })
    }

    /// An operator may come through a private address, such as an SSH tunnel's. That replaces no public URL.
    fn url_at(&self, origin: &str, state: &RegistrationState) -> String {
        match &state.registered_url {
            Some(url) if url.starts_with("https://") && !origin.starts_with("https://") => url.clone(),
            _ => format!("{}{HOOKS_PREFIX}{}", origin.trim_end_matches('/'), self.id),
        }
    }
}
