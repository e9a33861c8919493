//! Templates: each piece becomes what the docs say, a caller's text is marked and never expanded, and a
//! prompt that is cut is the start of the whole one.

use hookwake_core::Timestamp;
use hookwake_core::event::{Event, EventPath};
use hookwake_core::limits::PROMPT_BYTES;
use hookwake_core::prompt::{Part, Prompt};
use hookwake_core::template::{Occasion, Template};
use hookwake_core::text::head;
use serde_json::Value;

use crate::choices::Choices;
use crate::{event, json};

const MEDIA: &str = "text/plain";
const WORDS: &[&str] = &["{{", "}}", "{", "}", "\\", " ", "\n", "é", "😀", "at", "event.", "body", "{{count}}", ".*"];
const OCCASION: Occasion<'_> = Occasion { received_at: Timestamp::from_millis(0), trigger_title: "{{at}}", count: 3 };

pub fn check(input: &[u8]) -> &'static str {
    let choices = &mut Choices::new(input);
    let room = choices.one_in(8).then(|| choices.below(48));
    let body = if choices.one_in(6) { format!("x{}", choices.text(8, WORDS)) } else { json::text(choices, 2, false) };
    let event = event::parse(MEDIA, body.as_bytes()).unwrap();
    let whole = event::whole(MEDIA, json::tree(body.as_bytes()).unwrap_or(body.into()));
    let (source, expected) = if choices.one_in(4) {
        (choices.text(12, WORDS), None)
    } else {
        let (source, parts): (String, Vec<_>) =
            choices.list(8, |choices| piece(choices, &event, &whole)).into_iter().unzip();
        (source, Some(parts))
    };
    let template = match source.parse::<Template>() {
        Ok(template) => template,
        Err(error) => {
            assert!(expected.is_none() && source.replace(r"\{{", " ").contains("{{"), "{source:?}: {error}");
            return "refused";
        }
    };
    let mut prompt = Prompt::default();
    template.render(&mut prompt, &event, &OCCASION);
    if let Some(expected) = expected {
        assert_eq!(by_author(prompt.parts()), by_author(&expected), "{source:?} of {whole}");
    }
    if let Some(room) = room {
        return check_cut(&template, &event, &prompt.plain_text(), room);
    }
    let is_echoed = |part: &Part| matches!(part, Part::Caller(text) if text.contains("{{"));
    if prompt.parts().iter().any(is_echoed) { "a caller's braces" } else { "rendered" }
}

/// How it is written, and what it must become.
fn piece(choices: &mut Choices<'_>, event: &Event, whole: &Value) -> (String, Part) {
    let operators = |text: &str| Part::Operator(text.to_owned());
    let (name, part) = match choices.below(8) {
        0..3 => {
            // A last brace or backslash would join the next piece's braces.
            let text = choices.text(5, WORDS) + ";";
            return (text.replace("{{", r"\{{"), operators(&text));
        }
        3 => {
            let (name, text) = choices.pick(&[
                ("at", "1970-01-01T00:00:00.000Z"),
                ("trigger", OCCASION.trigger_title),
                ("count", "3"),
                ("event", "Webhook call"),
                ("session", ""),
            ]);
            (name.to_owned(), operators(text))
        }
        4 => {
            let path = choices.pick(&["method", "headers.content-type", "query.a.*", "query.a.1", "query"]);
            (format!("event.{path}"), field(path, event, whole))
        }
        _ => {
            let path = event::body_path(choices);
            (format!("event.{path}"), field(&path, event, whole))
        }
    };
    let space = choices.pick(&["", " ", "\n"]);
    (["{{", space, &name, space, "}}"].concat(), part)
}

fn field(path: &str, event: &Event, whole: &Value) -> Part {
    let values = json::at(whole, &Vec::from_iter(path.split('.')));
    // A tree has lost the digits and the order of keys. `event::check` holds these texts to it.
    let mut as_sent = Vec::new();
    event.select(&[&path.parse::<EventPath>().unwrap()], &mut |_, found| as_sent.push(found.render(usize::MAX)));
    let texts = values.iter().enumerate().map(|(index, value)| value.as_str().unwrap_or(&as_sent[index]));
    let text = Vec::from_iter(texts).join(", ");
    let has_no_words = values.iter().all(|value| value.is_number() || value.is_boolean() || value.is_null());
    if has_no_words && !path.contains('*') { Part::Operator(text) } else { Part::Caller(text) }
}

/// Each stretch of text, and whether it is the caller's.
fn by_author(parts: &[Part]) -> Vec<(bool, String)> {
    let is_callers = |part: &Part| matches!(part, Part::Caller(_));
    let parts = Vec::from_iter(parts.iter().filter(|part| !part.text().is_empty()));
    let stretches = parts.chunk_by(|a, b| is_callers(a) == is_callers(b));
    stretches.map(|parts| (is_callers(parts[0]), parts.iter().map(|part| part.text()).collect())).collect()
}

fn check_cut(template: &Template, event: &Event, uncut: &str, room: usize) -> &'static str {
    let mut prompt = Prompt::default();
    prompt.add_call(None, Some(&"x".repeat(PROMPT_BYTES - room)), event, &OCCASION).unwrap();
    template.render(&mut prompt, event, &OCCASION);
    let added: String = prompt.parts()[1..].iter().map(Part::text).collect();
    assert_eq!((&*added, prompt.is_cut()), (head(uncut, room), uncut.len() > room), "{template:?}");
    if prompt.is_cut() { "cut" } else { "rendered" }
}
