//! `hookwake status`.

use anyhow::Result;
use serde_json::{Value, json};

use super::Exit;
use crate::cli::output::{Listing, clock, items_at, say, say_marked, text_at};
use crate::client::Client;

pub(super) async fn run(client: &Client, is_json: bool) -> Result<Exit> {
    let status: Value = client.get("/admin/status").await?;
    let count = |name| status.get(name).and_then(Value::as_u64).unwrap_or(0);
    let is_present = |runner: &Value| runner.get("isPresent") == Some(&Value::Bool(true));
    let is_stuck = count("waiting") > 0 && !items_at(&status, "/runners").iter().any(is_present);
    let exit = if is_stuck { Exit::Idle } else { Exit::Fine };
    if is_json {
        say(format_args!("{status:#}"));
        return Ok(exit);
    }
    say(format_args!(
        "{}: {} waiting, {} running. Times are UTC.\n",
        client.address(),
        count("waiting"),
        count("running")
    ));
    for runner in items_at(&status, "/runners") {
        let agents: Vec<&str> = items_at(runner, "/agents").iter().filter_map(Value::as_str).collect();
        let facts = format!(
            "{}, seen {}, has {}",
            text_at(runner, "/name"),
            clock(text_at(runner, "/seenAt")),
            agents.join(", ")
        );
        say_marked("", if is_present(runner) { "online" } else { "away" }, &facts);
    }
    say(if items_at(&status, "/runners").is_empty() {
        "No runner has connected: start `hookwake work`.\n"
    } else {
        ""
    });
    let agents = json!({ "agents": Vec::from_iter(items_at(&status, "/agents").iter().map(usage)) });
    let columns: [(_, &[_]); 4] =
        [("AGENT", &["/name"]), ("OPEN", &["/open"]), ("RUNS TODAY", &["/runs"]), ("SPENT TODAY", &["/usd"])];
    Listing::default().show(&agents, "agents", &columns, "No agent has run today.")?;
    let concerns = concerns(&status);
    if !concerns.is_empty() {
        say(format_args!("\nNeeds a look:\n- {}", concerns.join("\n- ")));
    }
    Ok(exit)
}

fn usage(agent: &Value) -> Value {
    let against = |used, cap, unit: fn(f64) -> String| {
        let amounts = [used, cap].into_iter().filter_map(|field| agent.get(field)?.as_f64());
        Vec::from_iter(amounts.map(unit)).join(" of ")
    };
    json!({
        "name": agent.get("name"),
        "open": agent.get("openRuns"),
        "runs": against("runsToday", "dailyRuns", |runs| runs.to_string()),
        "usd": against("usdToday", "dailyUsd", |usd| format!("${usd:.2}")),
    })
}

fn concerns(status: &Value) -> Vec<String> {
    let counted = [
        (
            items_at(status, "/days").last().and_then(|today| today.get("failures")),
            "runs that failed today",
            "tail --stage failed",
        ),
        (status.get("deadDeliveries"), "deliveries that were given up", "delivery list --state dead"),
        (status.get("quarantined"), "messages in quarantine", "allowlist quarantine"),
    ];
    let counted = counted.into_iter().filter_map(|(count, what, command)| {
        count?.as_u64().filter(|count| *count > 0).map(|count| format!("{what}: {count}; see `hookwake {command}`"))
    });
    let asking = items_at(status, "/approvals").iter().map(|request| {
        format!("{} asks to use {}; see `hookwake approvals`", text_at(request, "/agent"), text_at(request, "/tool"))
    });
    let held = items_at(status, "/agents").iter().filter_map(|agent| Some(agent.get("held")?.as_str()?.to_owned()));
    let problems = items_at(status, "/problems")
        .iter()
        .map(|each| format!("{}: {}", text_at(each, "/connector"), text_at(each, "/problem")));
    asking.chain(held).chain(problems).chain(counted).collect()
}
