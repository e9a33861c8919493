//! JSON set out for reading. Only white space changes, so numbers keep their digits and keys their order.

use serde::de::IgnoredAny;

/// Deeper levels are not indented further, so that deep nesting cannot blow up the output's size.
const MAX_INDENT_LEVELS: usize = 12;

/// Indents `text` if it is JSON, and otherwise returns it unchanged.
pub(crate) fn indented(text: &str) -> String {
    if serde_json::from_str::<IgnoredAny>(text).is_err() {
        return text.to_owned();
    }
    let (mut out, mut depth, mut in_string, mut is_escaped) = (String::new(), 0_usize, false, false);
    let new_line = |out: &mut String, depth: usize| out.extend(["\n", &"  ".repeat(depth.min(MAX_INDENT_LEVELS))]);
    for c in text.chars() {
        if in_string {
            out.push(c);
            (in_string, is_escaped) = (is_escaped || c != '"', !is_escaped && c == '\\');
            continue;
        }
        match c {
            '{' | '[' | ',' => {
                depth += usize::from(c != ',');
                out.push(c);
                new_line(&mut out, depth);
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                out.truncate(out.trim_end().len());
                if !out.ends_with(['{', '[']) {
                    new_line(&mut out, depth);
                }
                out.push(c);
            }
            ':' => out.push_str(": "),
            _ if c.is_whitespace() => {}
            _ => {
                in_string = c == '"';
                out.push(c);
            }
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_outside_strings_changes() {
        let expected = "{\n  \"b\": 9007199254740993,\n  \"a\": [\n    \"x\\\\\",\n    \"{ \\\", }\",\n    {}\n  ]\n}";

        assert_eq!(indented(r#" {"b":9007199254740993, "a":["x\\","{ \", }",{ }]}"#), expected);
        assert_eq!(indented("{not json"), "{not json");
    }
}
