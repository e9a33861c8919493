//! `POST /mcp`: each request gets one well-formed answer with its id, and none is served against its headers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, to_bytes};
use base64::prelude::*;
use bytes::Bytes;
use futures_util::FutureExt;
use hookwake_core::Context;
use hookwake_mcp::TOOL_NAMES;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tower_service::Service;

use crate::choices::Choices;
use crate::{host, json};

const CURRENT: &str = "2026-07-28";
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const METHODS: &[&str] = &["tools/call", "tools/call", "initialize", "ping", "tools/list", "server/discover", "other"];
const OTHER_TOOLS: &[&str] = &["register_webhook", "get_webhook", "register_wallet", "agent_get_messages", "é"];
const ARGUMENTS: &[&str] = &["channel_id", "text", "message_ids", "around_message_id", "since", "limit", "url"];
const IDS: &[&str] = &["1", "0", "-1", r#""a""#, r#""""#, "1.50", "18446744073709551616", "null"];
const IN_HEADERS: &[&str] = &[CURRENT, "2025-06-18", "=?base64?", "?=", "=", "tools/list", "mark_read", " ", "é"];

type Members = BTreeMap<String, Box<RawValue>>;

pub fn check(input: &[u8]) -> &'static str {
    let choices = &mut Choices::new(input);
    let (is_current, method, id) = (choices.one_in(2), choices.pick(METHODS), choices.pick(IDS));
    let tool = if choices.one_in(3) { choices.pick(OTHER_TOOLS) } else { choices.pick(&TOOL_NAMES) };
    let mut headers = HeaderMap::new();
    match choices.below(4) {
        0 | 1 => headers.insert("authorization", format!("Bearer {}", host::TOKEN).parse().unwrap()),
        2 => headers.insert("mcp-session-id", SESSION.clone()),
        _ => None,
    };
    let arguments =
        choices.list(3, |choices| format!(r#""{}":{}"#, choices.pick(ARGUMENTS), json::text(choices, 1, false)));
    let mut params = format!(r#""name":"{tool}","arguments":{{{}}}"#, arguments.join(","));
    let mut announced = Vec::new();
    if is_current {
        let meta = json!({ VERSION_KEY: CURRENT, "io.modelcontextprotocol/clientCapabilities": {} });
        params += &format!(r#","_meta":{meta}"#);
        let name = if tool.is_ascii() && choices.one_in(2) { tool.to_owned() } else { encoded(tool) };
        announced = vec![
            ("mcp-protocol-version", CURRENT.into()),
            ("mcp-method", method.into()),
            ("mcp-name", name.into_bytes()),
        ];
    }
    let mut members = vec![
        ("jsonrpc", r#""2.0""#.to_owned()),
        ("id", id.to_owned()),
        ("method", format!(r#""{method}""#)),
        ("params", format!("{{{params}}}")),
    ];

    let harm = choices.below(8);
    match harm {
        4 => drop(members.remove(choices.below(4))),
        5 => {
            let is_odd = choices.one_in(4);
            members[choices.below(4)].1 = json::text(choices, 1, is_odd);
        }
        6 if is_current => {
            let index = choices.below(3);
            choices.damage(&mut announced[index].1, IN_HEADERS);
        }
        _ => {}
    }
    let members = Vec::from_iter(members.iter().map(|(name, value)| format!(r#""{name}":{value}"#)));
    let mut body = format!("{{{}}}", members.join(",")).into_bytes();
    if harm == 7 {
        choices.damage(&mut body, json::SYNTAX);
    }
    for (name, value) in announced {
        HeaderValue::from_bytes(&value).ok().map(|value| headers.insert(name, value));
    }

    let kind = judge(&headers, &body, &post(&headers, &body));
    if harm < 4 && id != "null" && headers.contains_key("authorization") {
        let is_served = match method {
            "tools/call" => TOOL_NAMES.contains(&tool) || kind == "result",
            "ping" => !is_current,
            "server/discover" => is_current,
            _ => method != "other",
        };
        assert_eq!(kind == "result", is_served, "{}", body.escape_ascii());
    }
    kind
}

/// Holds an answer to JSON-RPC's rules, knowing only what was sent.
fn judge(headers: &HeaderMap, body: &[u8], response: &Response<Bytes>) -> &'static str {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let case = format!("{headers:?} {} got {response:?}", body.escape_ascii());
    let sent: Members = serde_json::from_slice(body).unwrap_or_default();
    let id = sent.get("id").map_or("null", |id| id.get());
    // Member by member: one that no tree holds is no reason to refuse the others.
    let tree = |value: &RawValue| serde_json::from_str(value.get()).unwrap_or(Value::Bool(false));
    let message: Value = sent.iter().map(|(name, value)| (name.clone(), tree(value))).collect();
    let is_sound = message["jsonrpc"] == "2.0" && (message["params"].is_object() || message["params"].is_null());
    let is_notification = message["method"].is_string() && id == "null";
    let is_clients_answer = message["method"].is_null() && id != "null";
    if is_sound && (is_notification || is_clients_answer) {
        assert!(response.status() == StatusCode::ACCEPTED && response.body().is_empty(), "{case}");
        return "accepted";
    }

    let answer: Members = serde_json::from_slice(response.body()).unwrap_or_else(|_| panic!("{case}"));
    assert_eq!(response.headers()["content-type"], "application/json", "{case}");
    assert_eq!((answer.len(), answer["jsonrpc"].get()), (3, r#""2.0""#), "{case}");
    // Only a request's id is ours to repeat: a client would match any other to a request of its own.
    assert_eq!(answer["id"].get(), if sent.contains_key("method") { id } else { "null" }, "{case}");
    let member = |name: &str| answer.get(name).map(|value| serde_json::from_str::<Value>(value.get()).unwrap());
    if let Some(error) = member("error") {
        assert!(error["message"].is_string() && [200, 400, 404].contains(&response.status().as_u16()), "{case}");
        let (kind, fits) = match error["code"].as_i64().unwrap() {
            -32700 => ("not JSON", json::tree(body).is_none()),
            -32600 => ("invalid", json::is_valid(body)),
            -32020 => ("other headers", is_sound),
            _ => ("error", is_sound),
        };
        assert!(fits, "{case}");
        return kind;
    }

    let result = member("result").unwrap();
    assert!(is_sound && result.is_object() && response.status() == StatusCode::OK, "{case}");
    if message["params"]["_meta"][VERSION_KEY] == CURRENT && message["method"] != "initialize" {
        let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap().trim());
        assert!(header("mcp-protocol-version") == CURRENT && message["method"] == header("mcp-method"), "{case}");
        let tool = message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call");
        assert!(tool.is_none_or(|tool| [tool, &encoded(tool)].contains(&header("mcp-name"))), "{case}");
        assert_eq!(result["resultType"], "complete", "{case}");
    }
    if !headers.contains_key("authorization") {
        assert!(headers.contains_key("mcp-session-id") || message["method"] == "initialize", "{case}");
        let is_the_inboxs = |tool: &Value| TOOL_NAMES.iter().any(|name| tool["name"] == *name);
        assert!(message["method"] != "tools/call" || !is_the_inboxs(&message["params"]), "{case}");
        assert!(!json::at(&result, &["tools", "*"]).into_iter().any(is_the_inboxs), "{case}");
    }
    "result"
}

fn encoded(name: &str) -> String {
    format!("=?base64?{}?=", BASE64_STANDARD.encode(name))
}

static SESSION: LazyLock<HeaderValue> = LazyLock::new(|| {
    post(&HeaderMap::new(), br#"{"jsonrpc":"2.0","id":1,"method":"initialize"}"#).headers()["mcp-session-id"].clone()
});

/// Sends one message to the real route.
pub fn post(headers: &HeaderMap, body: &[u8]) -> Response<Bytes> {
    static GATEWAY: LazyLock<(Router, Context)> = LazyLock::new(|| (hookwake_mcp::router(), host::context()));
    let (mut router, cx) = GATEWAY.clone();
    let mut request = Request::post("/mcp").extension(cx).body(Body::from(body.to_vec())).unwrap();
    *request.headers_mut() = headers.clone();
    let Ok(response) = router.call(request).now_or_never().unwrap();
    response.map(|body| to_bytes(body, usize::MAX).now_or_never().unwrap().unwrap())
}
