//! The settings of an AMC installation: its variables, and its `.env` file behind them.

mod dotenv;
pub(crate) mod store;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context as _, Result};
use hookwake_client::Address;
use hookwake_core::{Secret, text};
use hookwake_files as files;
use serde_json::{Map, Value, json};

pub(crate) const TOKEN: &str = "AMC_BEARER_TOKEN";
const FOLDER: &str = "~/.config/messaging-agent";

pub(crate) struct Variables {
    from_file: BTreeMap<String, String>,
}

impl Variables {
    pub(crate) fn load() -> Result<Self> {
        let path = in_folder(".env");
        let read =
            || dotenv::parse(&text::from_file(&files::if_present(std::fs::read_to_string(&path))?.unwrap_or_default()));
        Ok(Self { from_file: read().with_context(|| format!("cannot read {}", path.display()))? })
    }

    /// The process's variable wins over the file's. A blank value counts as not set.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok().or_else(|| self.from_file.get(name).cloned())?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(crate) fn required(&self, name: &str) -> Result<Secret> {
        let value = self.get(name).and_then(|value| Secret::parse(&value));
        value.with_context(|| format!("{name} is not set: put it in {FOLDER}/.env, or in the environment"))
    }

    /// `wanted` describes a valid value, for the error message.
    pub(crate) fn parsed<T: FromStr>(&self, name: &str, wanted: &str) -> Result<Option<T>> {
        self.get(name).map(|value| value.parse().ok().with_context(|| format!("{name} must be {wanted}"))).transpose()
    }

    pub(crate) fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.get(name).map(|path| std::path::absolute(files::expand_home(path.as_ref()))).transpose()?)
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
    }

    /// For its token alone, AMC's adapter prefers the file.
    pub(crate) fn for_adapter(&self, name: &str) -> Option<String> {
        let preferred = self.from_file.get(name).filter(|value| name == TOKEN && !value.trim().is_empty());
        preferred.cloned().or_else(|| self.get(name))
    }

    pub(crate) fn adapter_address(&self) -> Result<Address> {
        self.get("AMC_BASE_URL").as_deref().unwrap_or("http://127.0.0.1:8080").parse().context("AMC_BASE_URL")
    }

    /// The gateway's settings that the adapter's variables set.
    pub(crate) fn settings(&self) -> Result<Map<String, Value>> {
        let whole = |name| self.parsed::<NonZeroU32>(name, "a whole number above 0");
        let settings = [
            ("sendsPerSecond", json!(self.parsed::<f64>("AMC_RATE_LIMIT_PER_CHANNEL_RPS", "a number")?)),
            ("sendBurst", json!(whole("AMC_RATE_LIMIT_PER_CHANNEL_BURST")?)),
            ("attachmentRetentionDays", json!(whole("AMC_ATTACHMENT_RETENTION_DAYS")?)),
        ];
        Ok(settings
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.to_owned(), value))
            .collect())
    }

    /// Builds an address from the variables `PREFIX_HOST` and `PREFIX_PORT`.
    pub(crate) fn bind_address(&self, prefix: &str, default_port: u16) -> Result<String> {
        let host = self.get(&format!("{prefix}_HOST")).unwrap_or_else(|| "127.0.0.1".to_owned());
        let port = self.parsed(&format!("{prefix}_PORT"), "a port's number")?.unwrap_or(default_port);
        Ok(if host.contains(':') && !host.starts_with('[') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        })
    }
}

pub(crate) fn in_folder(name: &str) -> PathBuf {
    files::expand_home(FOLDER.as_ref()).join(name)
}
