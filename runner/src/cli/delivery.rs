//! `hookwake delivery`.

use anyhow::Result;
use hookwake_client::{CALL_TIMEOUT, Client};
use hookwake_core::ids::DeliveryId;
use serde_json::Value;

use super::output::{Listing, say};

const ALL: &str = "/admin/deliveries";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the newest 500 deliveries
    List {
        #[arg(long, value_parser = ["held", "pending", "parked", "offered", "sending", "delivered", "dead"])]
        state: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print a delivery with all its attempts
    Get { id: DeliveryId },
    /// Send dead or waiting deliveries now, under the same ids
    Retry {
        #[arg(required = true)]
        ids: Vec<DeliveryId>,
    },
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List { state, listing } => listing.show(
                &client
                    .get(&format!(
                        "{ALL}?limit=500{}",
                        state.map(|state| format!("&state={state}")).unwrap_or_default()
                    ))
                    .await?,
                "deliveries",
                &[
                    ("ID", &["/id"]),
                    ("TO", &["/endpoint"]),
                    ("STATE", &["/state"]),
                    ("ATTEMPTS", &["/attempt"]),
                    ("NEXT", &["/dueAt"]),
                    ("LAST OUTCOME", &["/lastOutcome"]),
                ],
                "There are none.",
            )?,
            Self::Get { id } => say(format_args!("{:#}", client.get::<Value>(&format!("{ALL}/{id}")).await?)),
            Self::Retry { ids } => {
                for id in ids {
                    client.post::<Value>(&format!("{ALL}/{id}/retry"), &(), CALL_TIMEOUT).await?;
                    say(format_args!("Sending {id} again."));
                }
            }
        }
        Ok(())
    }
}
