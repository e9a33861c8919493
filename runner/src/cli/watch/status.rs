//! `hookwake status`.

use anyhow::Result;
use hookwake_client::Client;
use serde_json::{Value, json};

use super::Exit;
use crate::cli::output::{Listing, clock, items_at, say, say_marked, text_at};

pub(super) async fn run(client: &Client, is_json: bool) -> Result<Exit> {
    let status: Value = client.get("/admin/status").await?;
    let count = |name| status.get(name).and_then(Value::as_u64).unwrap_or(0);
    let is_present = |runner: &Value| runner.get("isPresent") == Some(&Value::Bool(true));
    let is_stuck = match text_at(&status, "/health/status") {
        // An older gateway makes no judgement.
        "" => count("waiting") > 0 && !items_at(&status, "/runners").iter().any(is_present),
        condition => condition != "ok",
    };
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
    show_problems(&status);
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

fn show_problems(status: &Value) {
    if status.get("health").is_none() {
        for each in items_at(status, "/problems") {
            say(format_args!("{}: {}", text_at(each, "/connector"), text_at(each, "/problem")));
        }
        return say("\nThis gateway is too old to tell all that needs a look: upgrade it.");
    }
    let problems = items_at(status, "/health/problems");
    if !problems.is_empty() {
        say("\nNeeds a look:");
    }
    for each in problems {
        // Some of the text comes from a runner or a receiver, and must not pass for lines of ours.
        let [problem, remedy] = ["/problem", "/remedy"].map(|field| text_at(each, field).replace('\n', " "));
        say_marked("", text_at(each, "/severity"), &problem);
        say_marked("", "", &format!("-> {remedy}"));
    }
}
