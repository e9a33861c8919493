//! What commands read.

use std::io::{IsTerminal, Read, stdin};
use std::path::Path;

use anyhow::{Context as _, Result};
use hookwake_core::{Secret, text};

/// The bytes of a file, or of stdin for `-`.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut piped = Vec::new();
    let read =
        if path == Path::new("-") { stdin().read_to_end(&mut piped).map(|_| piped) } else { std::fs::read(path) };
    read.with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a secret that is typed without echo, or piped in. A secret is never an argument, where `ps` and the shell's
/// history would show it.
pub(super) fn read_secret(question: &str) -> Result<Option<Secret>> {
    let typed = if stdin().is_terminal() { ask_unseen(question)? } else { std::io::read_to_string(stdin())? };
    Ok(Secret::parse(text::from_file(&typed).trim()))
}

/// As [`read_secret`], with a line for each of `wanted`.
pub(super) fn read_secrets(wanted: &[&str]) -> Result<Vec<Secret>> {
    let piped = if wanted.is_empty() || stdin().is_terminal() { None } else { Some(std::io::read_to_string(stdin())?) };
    let piped = piped.as_deref().map(text::from_file);
    let mut lines = piped.iter().flat_map(|piped| piped.lines()).filter(|line| !line.trim().is_empty());
    let read = |what: &&str| {
        let line = if piped.is_some() {
            lines.next().unwrap_or_default().to_owned()
        } else {
            ask_unseen(&format!("Paste {what}"))?
        };
        Secret::parse(line.trim())
            .with_context(|| format!("{what} was not given: type or pipe in {}", wanted.join(", and then ")))
    };
    wanted.iter().map(read).collect()
}

fn ask_unseen(question: &str) -> std::io::Result<String> {
    rpassword::prompt_password(format!("{question}: "))
}
