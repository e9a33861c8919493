//! Stored records that no route would have saved, as another version may leave them.

use hookwake_harness::{Bench, SECRET, TOKEN};
use http::Request;
use serde_json::{Value, json};

fn alter(bench: &Bench, sql: &str) {
    assert_eq!(bench.database.execute(sql, []), Ok(1));
}

async fn call_hook(bench: &Bench) -> (u16, Value) {
    let call = Request::post("/hooks/hook?thread=t").header("authorization", format!("Bearer {SECRET}"));
    bench.send(call, "x".to_owned()).await
}

#[tokio::test]
async fn a_connector_that_no_longer_loads_says_why_and_answers_404() {
    for (change, state, cause) in [
        ("adapter = 'fax'", "unavailable", "fax"),
        ("config = json_set(config, '$.auth', 'psychic')", "invalid", "config.auth"),
    ] {
        let bench = Bench::with_bot("bearer").await;
        alter(&bench, &format!("UPDATE connectors SET {change}"));

        let record = bench.call("GET", "/admin/connectors/hook", Value::Null).await.1;
        assert_eq!((call_hook(&bench).await.0, &record["state"]), (404, &json!(state)));
        assert!(record["problem"].as_str().unwrap().contains(cause), "{record}");
    }
}

#[tokio::test]
async fn the_owner_rule_is_checked_again_at_a_fire() {
    let bench = Bench::with_bot("bearer").await;
    let save = Request::put("/admin/automations/own").header("authorization", format!("Bearer {TOKEN}"));
    bench.send(save, "---\nowner: user:a\n---\nx".to_owned()).await;
    let record = json!({ "owner": "user:a", "config": { "secret": SECRET, "automation": "own" } });
    assert_eq!(bench.call("PUT", "/admin/connectors/hook", record).await.0, 200);
    alter(&bench, "UPDATE automations SET owner = 'user:b'");

    assert_eq!(call_hook(&bench).await, (202, json!({ "skipped": true })));
    assert!(bench.claim().await.is_none());
}
