//! A comment as we post it: marked as ours, and pinging no team.

use pulldown_cmark::{Event, Parser, Tag};

use crate::Measure;

const MARK: &str = "<!-- hookwake -->";

/// GitHub takes 65,536. An `@` may gain two backticks.
pub(super) const MEASURE: Measure = Measure { limit: 65_500, weight: |c| if c == '@' { 3 } else { c.len_utf16() } };

/// A quotation of our comment has `>` before the mark, and is somebody else's.
pub(super) fn is_ours(body: &str) -> bool {
    body.lines().any(|line| line.trim() == MARK)
}

pub(super) fn comment(text: &str) -> String {
    let is_code =
        |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::Link { .. }));
    let mut code =
        Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event)).map(|(_, at)| at).peekable();
    let (mut comment, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, _) in text.match_indices('@') {
        while code.next_if(|code| code.end <= at).is_some() {}
        let (before, rest) = text.split_at(at);
        let is_inert = code.peek().is_some_and(|code| code.contains(&at))
            || before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
        if let Some(group) = group_at(rest).filter(|_| !is_inert) {
            comment.extend([before.get(copied..).unwrap_or_default(), "`", group, "`"]);
            copied = at + group.len();
        }
    }
    comment.extend([text.get(copied..).unwrap_or_default(), "\n\n", MARK]);
    comment
}

/// The mention that a text starts with, if that is of more than one person.
fn group_at(text: &str) -> Option<&str> {
    let name = text.strip_prefix('@')?.split(|c: char| !c.is_ascii_alphanumeric() && !"-_/".contains(c)).next()?;
    let is_group = name.contains('/') || ["everyone", "here", "channel", "all"].contains(&&*name.to_lowercase());
    text.get(..=name.len()).filter(|_| is_group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn teams_are_defused_outside_code_and_nothing_else_changes() {
        let kept = "@one `@a/b` https://example.com/@a/b\n\n```sh\nnpm i @a/b\n```\n";

        assert_eq!(comment(&format!("@a/b, {kept}@Everyone.")), format!("`@a/b`, {kept}`@Everyone`.\n\n{MARK}"));
    }

    #[test]
    fn our_comment_is_known_and_a_quotation_of_it_is_not() {
        let ours = comment("Done.");

        assert!(is_ours(&ours.replace('\n', "\r\n")));
        assert!(!is_ours(&format!("> {}", ours.replace('\n', "\n> "))));
    }
}
