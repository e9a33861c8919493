//! One JSON-RPC message of MCP, in either style: with `initialize`, or with everything in each request.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::SERVER_NAME;
use crate::client::Client;

const CURRENT: &str = "2026-07-28";
/// The revisions that begin with `initialize`, newest first.
const WITH_INITIALIZE: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const HEADER_MISMATCH: i32 = -32020;
const UNSUPPORTED_VERSION: i32 = -32022;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Current,
    WithInitialize,
}

/// A request's id as it was written, since a number that lost digits would match none of the client's requests.
type Id = Box<RawValue>;

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) struct Message {
    /// A message with no id is a notification.
    pub(crate) id: Option<Id>,
    /// A message with no method is a client's answer.
    pub(crate) method: Option<String>,
    params: Option<Map<String, Value>>,
}

#[derive(Serialize)]
struct Answer {
    jsonrpc: &'static str,
    id: Option<Id>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Result(Value),
    Error(Value),
}

pub(crate) struct RpcError {
    status: StatusCode,
    error: Value,
}

impl RpcError {
    fn new(code: i32, message: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error: json!({ "code": code, "message": message }) }
    }

    fn not_json(error: &serde_json::Error) -> Self {
        Self::new(PARSE_ERROR, &format!("the body is not JSON: {error}"))
    }

    fn not_a_message() -> Self {
        Self::new(INVALID_REQUEST, "send one JSON-RPC 2.0 message, and no batch")
    }

    pub(crate) fn invalid_params(message: &str) -> Self {
        Self { status: StatusCode::OK, ..Self::new(INVALID_PARAMS, message) }
    }

    /// The current revision has no sessions, so a client that tries it is to fall back on an older one.
    pub(crate) fn needs_session() -> Self {
        Self::new(INVALID_REQUEST, "without a token, start with initialize, and send back its Mcp-Session-Id")
    }

    pub(crate) fn respond(self, id: Option<Id>) -> Response {
        (self.status, Json(Answer { jsonrpc: "2.0", id, outcome: Outcome::Error(self.error) })).into_response()
    }
}

impl Message {
    /// An error comes with the request's id if that can be read, so that the client stops waiting for it.
    pub(crate) fn parse(body: &[u8]) -> Result<Self, (RpcError, Option<Id>)> {
        let members: Members<'_> = serde_json::from_slice(body).map_err(|_| {
            let json = serde_json::from_slice::<&RawValue>(body);
            (json.map_or_else(|error| RpcError::not_json(&error), |_| RpcError::not_a_message()), None)
        })?;
        Self::of(&members).map_err(|error| {
            // The id of a client's answer is not one that the client waits for.
            let id = members.get("id").filter(|_| members.contains_key("method"));
            (error, id.map(|id| (*id).to_owned()))
        })
    }

    fn of(members: &Members<'_>) -> Result<Self, RpcError> {
        let (id, method) = (member(members, "id")?, member(members, "method")?);
        if member::<String>(members, "jsonrpc")?.as_deref() != Some("2.0") || id.is_none() && method.is_none() {
            return Err(RpcError::not_a_message());
        }
        Ok(Self { id, method, params: member(members, "params")? })
    }

    pub(crate) fn param(&self, name: &str) -> Option<&Value> {
        self.params.as_ref()?.get(name).filter(|value| !value.is_null())
    }

    /// Works out the request's style, and checks the request against that style's rules.
    pub(crate) fn style(&self, headers: &HeaderMap) -> Result<Style, RpcError> {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let meta = |key: &str| self.param("_meta")?.get(key);
        let (announced, stated) = (header("mcp-protocol-version"), meta(VERSION_KEY).and_then(Value::as_str));
        let version = stated.or(announced);
        let method = self.method.as_deref();
        if method == Some("initialize")
            || method != Some("server/discover") && version.is_none_or(|version| WITH_INITIALIZE.contains(&version))
        {
            return Ok(Style::WithInitialize);
        }
        let mismatch =
            |name| RpcError::new(HEADER_MISMATCH, &format!("the header {name} is missing, or differs from the body"));
        if stated.is_some() && announced != stated {
            return Err(mismatch("MCP-Protocol-Version"));
        }
        if let Some(requested) = version.filter(|version| *version != CURRENT) {
            let data = json!({ "supported": versions(), "requested": requested });
            let error = json!({ "code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data });
            return Err(RpcError { status: StatusCode::BAD_REQUEST, error });
        }
        if stated.is_none() || !meta(CAPABILITIES_KEY).is_some_and(Value::is_object) {
            return Err(RpcError::new(
                INVALID_PARAMS,
                &format!("params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}"),
            ));
        }
        if header("mcp-method") != method {
            return Err(mismatch("Mcp-Method"));
        }
        let tool = self.param("name").and_then(Value::as_str).map(str::to_owned);
        if method == Some("tools/call") && header("mcp-name").and_then(decoded) != tool {
            return Err(mismatch("Mcp-Name"));
        }
        Ok(Style::Current)
    }

    /// The result of any request but `tools/call`.
    pub(crate) fn describe(&self, style: Style, client: &Client) -> Result<Value, RpcError> {
        let capabilities = json!({ "tools": {} });
        match (self.method.as_deref().unwrap_or_default(), style) {
            ("initialize", Style::WithInitialize) => {
                let wanted = self.param("protocolVersion").and_then(Value::as_str);
                let [newest, ..] = WITH_INITIALIZE;
                let version = wanted.filter(|wanted| WITH_INITIALIZE.contains(wanted)).unwrap_or(newest);
                Ok(json!({ "protocolVersion": version, "capabilities": capabilities, "serverInfo": server() }))
            }
            ("ping", Style::WithInitialize) => Ok(json!({})),
            ("tools/list", Style::WithInitialize) => Ok(json!({ "tools": client.tools() })),
            ("tools/list", Style::Current) => {
                Ok(json!({ "tools": client.tools(), "ttlMs": 0, "cacheScope": "private" }))
            }
            ("server/discover", Style::Current) => Ok(json!({
                "supportedVersions": versions(), "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private",
            })),
            _ => {
                // To an older client, 404 would mean that its session has ended.
                let status = if style == Style::Current { StatusCode::NOT_FOUND } else { StatusCode::OK };
                Err(RpcError { status, ..RpcError::new(METHOD_NOT_FOUND, "Method not found") })
            }
        }
    }
}

impl Style {
    pub(crate) fn answer(self, id: Option<Id>, mut result: Value) -> Response {
        if let (Self::Current, Some(result)) = (self, result.as_object_mut()) {
            result.insert("resultType".to_owned(), "complete".into());
            result.insert("_meta".to_owned(), json!({ "io.modelcontextprotocol/serverInfo": server() }));
        }
        Json(Answer { jsonrpc: "2.0", id, outcome: Outcome::Result(result) }).into_response()
    }
}

fn member<T: DeserializeOwned>(members: &Members<'_>, name: &str) -> Result<Option<T>, RpcError> {
    serde_json::from_str(members.get(name).map_or("null", |value| value.get()))
        .map_err(|error| if error.is_data() { RpcError::not_a_message() } else { RpcError::not_json(&error) })
}

fn server() -> Value {
    json!({ "name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION") })
}

fn versions() -> Vec<&'static str> {
    [CURRENT].into_iter().chain(WITH_INITIALIZE).collect()
}

fn decoded(header: &str) -> Option<String> {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_repeated_as_it_was_written() {
        for id in ["18446744073709551617", "1.50", r#""\ud83d""#] {
            let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
            let message = Message::parse(body.as_bytes()).ok().unwrap();
            let answer = Answer { jsonrpc: "2.0", id: message.id, outcome: Outcome::Result(json!({})) };

            assert_eq!(
                serde_json::to_string(&answer).unwrap(),
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#)
            );
        }
    }

    #[test]
    fn a_refusal_has_the_id_of_a_request_and_no_other() {
        for (body, code, id) in [
            (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":[]}"#, INVALID_REQUEST, Some("7")),
            (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":"\ud83d"}}"#, PARSE_ERROR, Some("7")),
            (r#"{"id":7,"method":"ping"}"#, INVALID_REQUEST, Some("7")),
            (r#"{"id":7,"result":{}}"#, INVALID_REQUEST, None),
            (r#"[{"jsonrpc":"2.0","id":7,"method":"ping"}]"#, INVALID_REQUEST, None),
            ("[", PARSE_ERROR, None),
        ] {
            let (error, repeated) = Message::parse(body.as_bytes()).err().unwrap();

            assert_eq!((&error.error["code"], repeated.as_deref().map(RawValue::get)), (&json!(code), id), "{body}");
        }
    }
}
