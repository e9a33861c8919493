//! A REST answer as a tool's result: the same JSON as text and as structured content.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use hookwake_core::ApiError;
use hookwake_core::text::{head, quoted};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Claude Code puts a much longer result in a file, which an agent without `Read` cannot open.
const MAX_RESULT_BYTES: usize = 40_000;
const MIN_CUT_BYTES: usize = 100;
const CUT_NOTICE: &str = " [cut for length]";

pub fn outcome(status: StatusCode, body: &[u8]) -> Value {
    match read(body) {
        Some(answer) => result(fitted(answer), !status.is_success()),
        None => {
            let message = format!("the inbox answered {status}, {}", quoted(&String::from_utf8_lossy(body)));
            failure(&ApiError::new(StatusCode::BAD_GATEWAY, "INTERNAL_ERROR", message))
        }
    }
}

pub fn failure(error: &ApiError) -> Value {
    result(error.envelope().into(), true)
}

pub(crate) fn result(content: Value, is_error: bool) -> Value {
    json!({
        "content": [{ "type": "text", "text": format!("{content:#}") }],
        "structuredContent": content,
        "isError": is_error,
    })
}

/// Parses a REST answer. A message's `raw` is a stranger's JSON: it becomes `{}` if it cannot be parsed, so that it
/// does not hide a whole page. It is not parsed at all if the answer is too long to keep it.
fn read(body: &[u8]) -> Option<Value> {
    type Object<'a> = BTreeMap<String, &'a RawValue>;
    let is_wanted = |key: &str| key != "raw" || body.len() <= MAX_RESULT_BYTES;
    let loosely = |object: Object<'_>| -> Value {
        let parse =
            |key: &str, value: &RawValue| is_wanted(key).then(|| serde_json::from_str(value.get()).ok()).flatten();
        object.into_iter().map(|(key, value)| (key.clone(), parse(&key, value).unwrap_or(json!({})))).collect()
    };
    let mut answer: Object<'_> = serde_json::from_slice(body).ok()?;
    let messages = answer.remove("messages").map(|list| serde_json::from_str::<Vec<Object<'_>>>(list.get()));
    let mut answer = loosely(answer);
    if let Some(messages) = messages.transpose().ok()? {
        answer.as_object_mut()?.insert("messages".to_owned(), messages.into_iter().map(loosely).collect());
    }
    Some(answer)
}

/// Drops each `raw`, shortens a page, and then cuts the longest texts, until the answer fits.
fn fitted(mut answer: Value) -> Value {
    let size = |answer: &Value| format!("{answer:#}").len();
    if size(&answer) > MAX_RESULT_BYTES {
        each(&mut answer, "raw", |raw| *raw = json!({}));
    }
    // The rest of a page can be had with the next call.
    let mut trimmed = answer.clone();
    each(&mut trimmed, "text", |text| *text = head(text.as_str().unwrap_or_default(), MAX_RESULT_BYTES / 40).into());
    while size(&trimmed) > MAX_RESULT_BYTES && drop_last(&mut trimmed) {
        drop_last(&mut answer);
    }
    let mut longest = MAX_RESULT_BYTES;
    while size(&answer) > MAX_RESULT_BYTES && longest > MIN_CUT_BYTES {
        longest = longest * 3 / 4;
        each(&mut answer, "text", |text| {
            if let Some(whole) = text.as_str().filter(|whole| whole.len() > longest + CUT_NOTICE.len()) {
                *text = format!("{}{CUT_NOTICE}", head(whole, longest)).into();
            }
        });
    }
    answer
}

/// Drops a page's last message, unless it is the only one. Returns whether it did.
fn drop_last(page: &mut Value) -> bool {
    let mut drop = || {
        page.get("next_since")?;
        let messages = page.get_mut("messages")?.as_array_mut().filter(|messages| messages.len() > 1)?;
        messages.pop();
        let newest = messages.last()?.get("timestamp")?.clone();
        page.as_object_mut()?.insert("next_since".to_owned(), newest)
    };
    drop().is_some()
}

fn each(answer: &mut Value, field: &str, change: impl FnMut(&mut Value)) {
    let messages = answer.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
    messages.filter_map(|message| message.get_mut(field)).for_each(change);
}
