//! A `.env` file, read as AMC's Python library reads it.
//!
//! Rust's readers follow the shell instead: they refuse a bare value with a space, and drop a `$word` from a secret.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail};

pub(super) fn parse(source: &str) -> Result<BTreeMap<String, String>> {
    let (mut variables, mut rest) = (BTreeMap::new(), source.trim_start());
    while !rest.is_empty() {
        // The line itself may hold a secret.
        let line = || format!("line {}", source.strip_suffix(rest).unwrap_or_default().split('\n').count());
        let (entry, after) = entry(rest).with_context(line)?;
        if let Some((name, value)) = entry {
            let value = expand(&value, &variables);
            variables.insert(name.to_owned(), value);
        }
        rest = after.trim_start();
    }
    Ok(variables)
}

type Entry<'a> = (&'a str, String);

/// Returns what the first line sets, and the text after that line.
fn entry(text: &str) -> Result<(Option<Entry<'_>>, &str)> {
    let (line, after) = first_line(text);
    if line.starts_with('#') {
        return Ok((None, after));
    }
    let name = line.split('=').next().unwrap_or_default();
    let words: Vec<&str> = name.split_whitespace().collect();
    let (["export", bare] | [bare]) = words[..] else { bail!("write it as NAME=value") };
    let Some(value) = text.strip_prefix(name).and_then(|text| text.strip_prefix('=')) else { return Ok((None, after)) };
    let mut chars = value.trim_start_matches([' ', '\t']).chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else {
        let value = first_line(value).0;
        let value = value.split(" #").flat_map(|start| start.split("\t#")).next().unwrap_or_default();
        return Ok((Some((bare, value.trim().to_owned())), after));
    };
    let value = unquote(&mut chars, quote).context("a quote is not closed")?;
    match first_line(chars.as_str()) {
        (tail, after) if tail.trim().is_empty() || tail.trim().starts_with('#') => Ok((Some((bare, value)), after)),
        _ => bail!("there is text after the closing quote"),
    }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn unquote(chars: &mut std::str::Chars<'_>, quote: char) -> Option<String> {
    let mut value = String::new();
    loop {
        match chars.next()? {
            closing if closing == quote => return Some(value),
            '\\' => match (chars.next()?, quote) {
                (plain @ ('\\' | '\''), _) | (plain @ '"', '"') => value.push(plain),
                ('n', '"') => value.push('\n'),
                ('t', '"') => value.push('\t'),
                (other, _) => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expand(value: &str, earlier: &BTreeMap<String, String>) -> String {
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, open)) = rest.split_once("${")
        && let Some((inside, after)) = open.split_once('}')
    {
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        let found = earlier.get(name).cloned().or_else(|| std::env::var(name).ok());
        expanded.extend([before, found.as_deref().unwrap_or(default)]);
        rest = after;
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_python_dotenv_reads_them() {
        for (line, value) in [
            ("A=plain", "plain"),
            ("export A = spaced out  # remark", "spaced out"),
            ("A=pa$word#1==", "pa$word#1=="),
            ("A='it\\'s # kept' # remark", "it's # kept"),
            ("A=\"two\nlines\\n\\d\"", "two\nlines\n\\d"),
            ("B=x\n# A=no\nBARE\nA=${B}/${HOOKWAKE_UNSET:-y}", "x/y"),
            ("A=first\nA=", ""),
        ] {
            assert_eq!(parse(line).unwrap()["A"], value, "{line}");
        }
    }

    #[test]
    fn an_error_names_the_line_and_not_its_text() {
        for source in ["A=1\n\nB=\"hunter2", "A=1\n\nB='hunter2' x", "A=1\n\nB: hunter2"] {
            let error = format!("{:#}", parse(source).unwrap_err());
            assert!(error.starts_with("line 3: ") && !error.contains("hunter2"), "{error}");
        }
    }
}
