//! Keeping a comment from loading images. GitHub would fetch each, and so hand its URL's query to whoever talked
//! the agent into writing it.
//!
//! A joiner after the first character turns `![text](url)` into a link, and a tag into plain text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::markdown::WORD_JOINER;

/// An HTML parser reads `image` as `img`.
const LOADING_TAGS: [&str; 5] = ["img", "image", "source", "video", "audio"];
/// A text that still changes after this many passes was crafted to, so it is defused inside its code too.
const MAX_PASSES: usize = 3;

/// Defusing a tag changes how the text around it is read, which can bring an image out of what was code.
pub(super) fn defuse(mut text: String) -> String {
    for _ in 0..MAX_PASSES {
        let mut live: Vec<usize> = images(&text).collect();
        // A table's cell ends at a bar even inside backticks, so only what is code in both readings counts.
        let readings = [Options::empty(), Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES];
        if !live.is_empty() {
            let readings = readings.map(|options| code(&text, options));
            live.retain(|at| !readings.iter().all(|code| contains(code, *at)));
        }
        if live.is_empty() {
            return text;
        }
        text = with_joiners(&text, live);
    }
    with_joiners(&text, images(&text))
}

/// Where each possible image starts, in code or not.
fn images(text: &str) -> impl Iterator<Item = usize> {
    let is_image = |(at, mark): &(usize, &str)| {
        let rest = text.get(at + 1..).unwrap_or_default();
        let tag = || rest.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        match *mark {
            "!" => rest.starts_with('['),
            _ => LOADING_TAGS.iter().any(|name| name.eq_ignore_ascii_case(tag())),
        }
    };
    text.match_indices(['!', '<']).filter(is_image).map(|(at, _)| at)
}

/// The ranges that GitHub is sure to show as code, in order.
///
/// GitHub may take a backtick into a bare URL or a tag where our parser does not. From there on the two pair
/// backticks differently, so no later span counts.
fn code(text: &str, options: Options) -> Vec<Range<usize>> {
    let (mut code, mut are_spans_sure, mut is_in_url) = (Vec::new(), true, false);
    for (event, at) in Parser::new_ext(text, options).into_offset_iter() {
        let source = text.get(at.clone()).unwrap_or_default();
        match event {
            Event::Start(Tag::CodeBlock(_)) => code.push(at),
            Event::Code(_) if is_in_url => are_spans_sure = false,
            Event::Code(_) if are_spans_sure => code.push(at),
            Event::InlineHtml(_) if source.contains('`') => are_spans_sure = false,
            Event::Text(_) => {
                let last_word = source.rsplit(|c: char| c.is_ascii_whitespace()).next().unwrap_or_default();
                let goes_on = is_in_url && last_word.len() == source.len();
                is_in_url = goes_on || last_word.contains("://") || last_word.contains("www.");
            }
            Event::SoftBreak | Event::HardBreak | Event::Start(Tag::Paragraph | Tag::Item | Tag::Heading { .. }) => {
                is_in_url = false;
            }
            _ => {}
        }
    }
    code
}

fn contains(ranges: &[Range<usize>], at: usize) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.contains(&at))
}

fn with_joiners(text: &str, images: impl IntoIterator<Item = usize>) -> String {
    let (mut defused, mut copied) = (String::with_capacity(text.len()), 0);
    for at in images {
        defused.extend([text.get(copied..=at).unwrap_or_default(), WORD_JOINER]);
        copied = at + 1;
    }
    defused + text.get(copied..).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `^` stands for a joiner that the text must gain.
    fn check(expected: &str) {
        assert_eq!(defuse(expected.replace('^', "")).replace(WORD_JOINER, "^"), expected);
    }

    #[test]
    fn images_and_tags_are_defused_in_every_form() {
        check("!^[a](u) [!^[](u)](v) !^[b][r] !^[r]\n\n[r]: u");
        check("<^IMG src=u> <^image/src=u>\n\n<picture>\n<^source\nsrcset=u>`<^video src=u>`</picture>");
    }

    #[test]
    fn code_and_other_text_stay_as_they_are() {
        check("Yes! [a](u) <b> <imgs> https://example.com `vec![1]` `<img>`\n\n```\n![](u)\n```\n\n    <img src=u>");
    }

    #[test]
    fn code_that_github_may_not_read_as_code_is_defused() {
        check("| a | b |\n|---|---|\n| `a | !^[](u) ` |");
        check("https://example.com/a_b` !^[](u) `");
        check("a <^img alt=\"`\"> ` !^[](u) `");
    }
}
