//! Text as people save it, and cutting text without splitting a character.

/// Drops a byte order mark and turns other systems' line ends into plain ones.
pub fn from_file(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The longest start of `text` that fits in `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// The start of `text`, quoted and escaped, to show in a message or a log line.
pub fn quoted(text: &str) -> String {
    let shown = head(text, 80);
    let ellipsis = if shown.len() < text.len() { "…" } else { "" };
    format!("{shown:?}{ellipsis}")
}
