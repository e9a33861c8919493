//! `hookwake serve`: every function on SQLite, and a runner for them.

use anyhow::Result;
use hookwake_core::PublicOrigin;
use hookwake_gateway::is_for_senders;

use super::local::{Opened, listen, reachable_at};
use super::output::say;
use super::starter;
use crate::client::Address;
use crate::home::Home;
use crate::host::{Port, Rules};
use crate::settings::Settings;
use crate::shutdown::Shutdown;

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Serve the connectors, and nothing else, on this address instead
    #[arg(long, value_name = "ADDR")]
    public_listen: Option<String>,
    /// A public address that leads here, such as https://hooks.example.com. Other host names are refused
    #[arg(long = "origin", value_name = "URL", env = "HOOKWAKE_ORIGINS", value_delimiter = ',')]
    origins: Vec<Address>,
    /// Only store calls, for runners elsewhere
    #[arg(long)]
    no_work: bool,
}

impl Serve {
    pub(super) async fn run(self, home: &Home) -> Result<()> {
        let shutdown = Shutdown::on_signals()?;
        let settings = Settings::load(home)?;
        let store = Opened::store_in(home).await?;
        let private = listen(&self.listen, "--listen").await?;
        let public = match &self.public_listen {
            Some(address) => Some(listen(address, "--public-listen").await?),
            None => None,
        };
        let is_split = public.is_some();
        let connectors_at = reachable_at(public.as_ref().unwrap_or(&private))?;
        let public_origin = self.origins.first().or(is_split.then_some(&connectors_at));
        let port = |listener, serves| Port {
            listener,
            rules: Rules {
                serves,
                names: Some(self.origins.iter().map(Address::host_name).collect()),
                public_origin: public_origin.map(|origin| PublicOrigin(origin.to_string().into())),
            },
        };
        let on_private: fn(&str) -> bool = if is_split { |path| !is_for_senders(path) } else { |_| true };
        let mut serving = store.serve(port(private, on_private))?;
        if let Some(public) = public {
            serving.open(port(public, is_for_senders));
        }

        let invitation = starter::invitation(home, &serving.client, &connectors_at).await?;
        say(format_args!("Hookwake listens on {}. Its home is {}", serving.client.address(), home.path().display()));
        if is_split {
            say(format_args!("The connectors are on {connectors_at}"));
        }
        if let Some(invitation) = invitation {
            say(invitation);
        }
        super::connector::warn_of_risks(&serving.client).await?;
        serving.until(shutdown, home, (!self.no_work).then_some(settings)).await
    }
}
