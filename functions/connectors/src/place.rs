//! Checking that answers can be posted to a place, which is a chat connector and one of its channels.

use hookwake_core::ids::Owner;
use hookwake_core::message::Source;
use hookwake_core::text::quoted;
use hookwake_core::{ApiError, Context, Place};
use hookwake_store::{HasStore, params};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Poster {
    pub(crate) adapter: String,
    pub(crate) owner: Owner,
}

/// Whether something of `owner` can have its answers posted to `place`.
pub async fn check_place(cx: &Context, place: &Place, owner: &Owner, field: &str) -> Result<(), ApiError> {
    let find = params!(id = place.connector).bind("SELECT adapter, owner FROM connectors WHERE id = :id");
    let poster = cx.store().read(find).await?.first::<Poster>()?;
    let missing =
        || ApiError::invalid_field(field, format!("there is no connector {}: save it first", place.connector));
    poster.ok_or_else(missing)?.check(place, owner, field)
}

impl Poster {
    pub(crate) fn check(&self, place: &Place, owner: &Owner, field: &str) -> Result<(), ApiError> {
        self.obstacle(place, owner).map_or(Ok(()), |problem| Err(ApiError::invalid_field(field, problem)))
    }

    pub(crate) fn obstacle(&self, place: &Place, owner: &Owner) -> Option<String> {
        let Place { connector, channel } = place;
        let problem = match Source::named(&self.adapter).and_then(hookwake_chats::platform) {
            None => format!("the connector {connector} is not a chat"),
            Some(_) if !owner.may_start(&self.owner) => format!("the connector {connector} belongs to {}", self.owner),
            Some(platform) if platform.is_address(place.address()) => return None,
            Some(_) if channel.as_str().bytes().all(|byte| byte.is_ascii_digit()) => format!(
                "{} is not a channel of {}: a phone number starts with +, which YAML keeps only in quotes",
                quoted(channel.as_str()),
                self.adapter
            ),
            Some(_) => format!(
                "{} is not a channel of {}: docs/chats.md has their forms",
                quoted(channel.as_str()),
                self.adapter
            ),
        };
        Some(problem)
    }
}
