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

/// Typed unseen or piped in. A secret is never an argument, where `ps` and the shell's history would show it.
pub(super) fn read_secret(question: &str) -> Result<Option<Secret>> {
    let typed = if stdin().is_terminal() {
        rpassword::prompt_password(format!("{question}: "))?
    } else {
        std::io::read_to_string(stdin())?
    };
    Ok(Secret::parse(text::from_file(&typed).trim()))
}
