//! The kinds of platform and channel that a message can be in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The platform that a message is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Discord,
    Github,
    Imessage,
    Slack,
    Telegram,
    Webhook,
}

impl Source {
    pub const ALL: [Self; 6] =
        [Self::Discord, Self::Github, Self::Imessage, Self::Slack, Self::Telegram, Self::Webhook];

    /// The platform's name, which is also the name of its adapter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Discord => "discord",
            Self::Github => "github",
            Self::Imessage => "imessage",
            Self::Slack => "slack",
            Self::Telegram => "telegram",
            Self::Webhook => "webhook",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|source| source.name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChannelType {
    #[default]
    Dm,
    Group,
}
