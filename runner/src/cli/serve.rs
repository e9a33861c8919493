//! `hookwake serve`: the gateway on SQLite, and a runner that calls it as any other would.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use hookwake_core::{Keys, Secret};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{gateway, output, starter};
use crate::client::{Address, Client};
use crate::home::{ADMIN_TOKEN, Home, VAULT_KEY};
use crate::host::{Host, SystemClock};
use crate::settings::Settings;
use crate::shutdown::Shutdown;
use crate::worker::{self, Results};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Only store calls, for runners elsewhere
    #[arg(long)]
    no_work: bool,
}

impl Serve {
    pub(super) async fn run(self, home: &Home) -> Result<()> {
        let shutdown = Shutdown::on_signals()?;
        let settings = Settings::load(home)?;
        let mut lock = home.lock_for_serving()?;
        let token = given_or_kept(home, "HOOKWAKE_TOKEN", ADMIN_TOKEN)?;
        let vault_key = given_or_kept(home, "HOOKWAKE_VAULT_KEY", VAULT_KEY)?;
        let keys = Keys::new(Some(token.expose()), Some(vault_key.expose()))?;
        let host = Host::open(&home.join("store"), keys, Arc::new(SystemClock)).await?;
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {} (choose another address with --listen)", self.listen))?;
        let address = reachable_at(listener.local_addr()?)?;
        lock.announce(&address.to_string())?;

        let stop = CancellationToken::new();
        let server = tokio::spawn(host.serve(listener, stop.clone()));
        let client = Client::new(address, token);
        let invitation = starter::invitation(home, &client).await?;
        output::say(format_args!("Hookwake listens on {}. Its home is {}", client.address(), home.path().display()));
        if let Some(invitation) = invitation {
            output::say(invitation);
        }
        // The runner stops first: it needs the gateway for its last results.
        if self.no_work {
            shutdown.draining.cancelled().await;
        } else {
            worker::work(client, settings, Results::local(home)?, shutdown).await?;
        }
        stop.cancel();
        Ok(server.await??)
    }
}

fn given_or_kept(home: &Home, variable: &str, file: &str) -> Result<Secret> {
    gateway::variable(variable).map_or_else(|| home.secret_or_new(file), Ok)
}

fn reachable_at(mut bound: SocketAddr) -> Result<Address> {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{bound}").parse()
}
