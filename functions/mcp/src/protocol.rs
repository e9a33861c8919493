//! One JSON-RPC message of MCP, in either style: with `initialize`, or with everything in each request.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::SERVER_NAME;
use crate::client::Client;

const CURRENT: &str = "2026-07-28";
/// Newest first.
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

#[derive(Deserialize)]
pub(crate) struct Message {
    jsonrpc: String,
    /// Without one it is a notification.
    pub(crate) id: Option<Value>,
    /// Without one it is a client's answer.
    pub(crate) method: Option<String>,
    params: Option<Map<String, Value>>,
}

pub(crate) struct Fault {
    status: StatusCode,
    error: Value,
}

impl Fault {
    fn new(code: i32, message: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error: json!({ "code": code, "message": message }) }
    }

    pub(crate) fn invalid_params(message: &str) -> Self {
        Self { status: StatusCode::OK, ..Self::new(INVALID_PARAMS, message) }
    }

    /// The current revision has no sessions, so a client that tries it is to fall back on an older one.
    pub(crate) fn needs_session() -> Self {
        Self::new(INVALID_REQUEST, "without a token, start with initialize, and send back its Mcp-Session-Id")
    }

    pub(crate) fn answering(self, id: Option<Value>) -> Response {
        (self.status, Json(json!({ "jsonrpc": "2.0", "id": id, "error": self.error }))).into_response()
    }
}

impl Message {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Fault> {
        let json = serde_json::from_slice(body);
        let json: Value = json.map_err(|error| Fault::new(PARSE_ERROR, &format!("the body is not JSON: {error}")))?;
        let message = Some(json).filter(Value::is_object).and_then(|json| serde_json::from_value::<Self>(json).ok());
        let message =
            message.filter(|message| message.jsonrpc == "2.0" && (message.method.is_some() || message.id.is_some()));
        message.ok_or_else(|| Fault::new(INVALID_REQUEST, "send one JSON-RPC 2.0 message, and no batch"))
    }

    pub(crate) fn param(&self, name: &str) -> Option<&Value> {
        self.params.as_ref()?.get(name).filter(|value| !value.is_null())
    }

    /// Tells the style, and holds the request to its rules.
    pub(crate) fn style(&self, headers: &HeaderMap) -> Result<Style, Fault> {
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
            |name| Fault::new(HEADER_MISMATCH, &format!("the header {name} is missing, or differs from the body"));
        if stated.is_some() && announced != stated {
            return Err(mismatch("MCP-Protocol-Version"));
        }
        if let Some(requested) = version.filter(|version| *version != CURRENT) {
            let data = json!({ "supported": versions(), "requested": requested });
            let error = json!({ "code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data });
            return Err(Fault { status: StatusCode::BAD_REQUEST, error });
        }
        if stated.is_none() || !meta(CAPABILITIES_KEY).is_some_and(Value::is_object) {
            return Err(Fault::new(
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
    pub(crate) fn describe(&self, style: Style, client: &Client) -> Result<Value, Fault> {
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
                Err(Fault { status, ..Fault::new(METHOD_NOT_FOUND, "Method not found") })
            }
        }
    }
}

impl Style {
    pub(crate) fn answer(self, id: Option<Value>, mut result: Value) -> Response {
        if let (Self::Current, Some(result)) = (self, result.as_object_mut()) {
            result.insert("resultType".to_owned(), "complete".into());
            result.insert("_meta".to_owned(), json!({ "io.modelcontextprotocol/serverInfo": server() }));
        }
        Json(json!({ "jsonrpc": "2.0", "id": id, "result": result })).into_response()
    }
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
