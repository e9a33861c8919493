//! JSON text as senders write it, and what a path names in serde_json's tree of it.

use serde_json::Value;

use crate::choices::Choices;

/// Few, so that paths meet them and objects repeat them.
pub(crate) const KEYS: &[&str] = &["a", "0", "*", "a", "b", "1", "00", "+1", "é"];
pub(crate) const SYNTAX: &[&str] = &["{", "}", "[", "]", "\"", "\\", ",", ":", " ", "\u{c}", "\u{feff}", "null", "1"];
const IN_STRINGS: &[&str] = &[
    "a",
    " ",
    "é",
    "😀",
    "[",
    "}",
    ",",
    r#"\""#,
    r"\\",
    r"\n",
    r"\u0061",
    r"\ud83d\ude00",
    "{{event.method}}",
    "{{at}}",
    r"\\{{",
];
const SCALARS: &[&str] = &["null", "true", "false", "0", "-0", "1.50", "1E+2", "12345678901234567890123"];
/// Valid JSON that no [`Value`] can hold.
const ODDITIES: &[&str] = &[r#""\ud83d""#, r#""\ude00\n""#, r#""\ud83d\ud83d\ude00""#, "1e999", r#"{"\ud83d":0}"#];

/// Always valid. With `is_odd` it may be more than a [`Value`] can hold.
pub(crate) fn text(choices: &mut Choices<'_>, depth: usize, is_odd: bool) -> String {
    let inner = |choices: &mut Choices<'_>| text(choices, depth - 1, is_odd);
    let space = choices.pick(&["", "", " ", "\r\n\t"]);
    let value = match choices.below(if depth == 0 { 2 } else { 8 }) {
        0 if is_odd => choices.pick(ODDITIES).to_owned(),
        0 => choices.pick(SCALARS).to_owned(),
        1 => string(choices),
        2..5 => format!("[{space}{}]", choices.list(3, inner).join(",")),
        _ => {
            let members = choices.list(4, |choices| {
                let key = if choices.one_in(6) { string(choices) } else { format!("\"{}\"", choices.pick(KEYS)) };
                format!("{key}{space}:{}", inner(choices))
            });
            format!("{{{space}{}}}", members.join(","))
        }
    };
    format!("{space}{value}{space}")
}

pub(crate) fn string(choices: &mut Choices<'_>) -> String {
    format!("\"{}\"", choices.list(4, |choices| choices.pick(IN_STRINGS)).concat())
}

pub(crate) fn is_valid(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// `None` also for text with serde_json's own marker, which makes it read a string as JSON.
pub(crate) fn tree(text: &[u8]) -> Option<Value> {
    serde_json::from_slice(text).ok().filter(|_| !String::from_utf8_lossy(text).contains("$serde_json"))
}

pub(crate) fn at<'v>(value: &'v Value, path: &[&str]) -> Vec<&'v Value> {
    let [key, rest @ ..] = path else { return vec![value] };
    let next: Vec<&Value> = match value {
        Value::Array(items) if *key == "*" => items.iter().collect(),
        Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)).into_iter().collect(),
        _ => value.get(key).into_iter().collect(),
    };
    next.into_iter().flat_map(|value| at(value, rest)).collect()
}
