//! Small pieces that several pages have.

use hookwake_core::Timestamp;
use hookwake_core::prompt::{Part, Prompt};
use hookwake_core::text::{from_file, head, visible};
use hookwake_runs::approvals::Approval;
use hookwake_store::reports::counts::MAX_COUNTED;
use maud::{Markup, html};

use crate::json;
use crate::session::Session;

/// More would slow a phone, and the API has all of it.
const SHOWN_BYTES: usize = 64 * 1024;

/// Empty values are left out.
pub(crate) fn link(path: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// A page to go to, that a form or a link named. It is never one of another site.
pub(crate) fn own_page(path: &str) -> &str {
    let is_ours =
        path.starts_with("/console") && path.chars().all(|c| c.is_ascii_graphic() && c != '\\') && !path.contains("..");
    if is_ours { path } else { "/console" }
}

/// The script turns it into the reader's own time.
pub(crate) fn time(at: Timestamp) -> Markup {
    let at = at.to_string();
    html! { time datetime=(at) { (head(&at, 19).replace('T', " ")) " UTC" } }
}

/// A stage, a state or an event, in its colour.
pub(crate) fn badge(word: &str) -> Markup {
    html! { span .badge.(tone(word)) { (word) } }
}

pub(crate) fn tone(word: &str) -> &'static str {
    match word {
        "answered" | "delivered" | "approved" | "sent" | "online" | "ready" | "enabled" | "passes" => "good",
        "refused" | "failed" | "undelivered" | "unsent" | "dead" | "denied" | "broken" | "stuck" | "error" => "bad",
        "waiting" | "asking" | "quarantined" | "paused" | "held" | "away" | "pending" | "offered" | "delivering"
        | "warning" => "warn",
        "running" | "sending" | "merged" => "busy",
        _ => "plain",
    }
}

pub(crate) fn count(counted: u32) -> String {
    if counted >= MAX_COUNTED { "1,000+".to_owned() } else { counted.to_string() }
}

pub(crate) fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

pub(crate) fn sentence(text: &str) -> String {
    let mut chars = text.chars();
    chars
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(chars)
        .chain((!text.ends_with('.')).then_some('.'))
        .collect()
}

pub(crate) fn problem(problem: Option<&str>) -> Markup {
    html! { @if let Some(problem) = problem { p .notice.bad role="alert" { (problem) } } }
}

pub(crate) fn empty(title: &str, advice: &Markup) -> Markup {
    html! { .empty { strong { (title) } (advice) } }
}

/// A caller's or an agent's text, with nothing in it hidden.
pub(crate) fn plain(text: &str) -> String {
    let ellipsis = if text.len() > SHOWN_BYTES { "…" } else { "" };
    visible(&from_file(head(text, SHOWN_BYTES))) + ellipsis
}

pub(crate) fn block(text: &str) -> Markup {
    html! { pre tabindex="0" { (plain(text)) } }
}

/// A caller's part is marked, as it is for Claude.
pub(crate) fn prompt(prompt: &Prompt) -> Markup {
    let shown = prompt
        .parts()
        .iter()
        .scan(0, |bytes, part| (std::mem::replace(bytes, *bytes + part.text().len()) < SHOWN_BYTES).then_some(part));
    html! {
        pre tabindex="0" {
            @for part in shown {
                @match part {
                    Part::Operator(text) => (plain(text)),
                    Part::Caller(text) => mark title="From the caller" { (plain(text)) },
                }
            }
        }
    }
}

fn seen_field(seen: &str) -> Markup {
    html! { input type="hidden" name="seen" value=(seen); }
}

impl Session {
    /// A button that does something to `id`, and comes back here.
    pub(crate) fn action(&self, action: &str, id: &str, label: &str, class: &str) -> Markup {
        self.action_form(action, id, None, &html! { button class=(class) { (label) } })
    }

    /// As [`Self::action`], for one that counts only while its subject is as this page has `seen` it.
    pub(crate) fn guarded_action(&self, action: &str, id: &str, seen: &str, label: &str, class: &str) -> Markup {
        self.action_form(action, id, None, &html! { (seen_field(seen)) button class=(class) { (label) } })
    }

    /// A guarded action that the script first asks a `question` about.
    pub(crate) fn removal(&self, action: &str, id: &str, seen: &str, question: &str) -> Markup {
        self.action_form(action, id, Some(question), &html! { (seen_field(seen)) button .danger { "Remove" } })
    }

    fn action_form(&self, action: &str, id: &str, question: Option<&str>, rest: &Markup) -> Markup {
        html! {
            form method="post" action={ "/console/do/" (action) } data-confirm=[question] {
                (self.csrf_field())
                input type="hidden" name="id" value=(id);
                input type="hidden" name="back" value=(self.here);
                (rest)
            }
        }
    }

    pub(crate) fn request(&self, approval: &Approval) -> Markup {
        let Approval { id, agent, tool, .. } = approval;
        html! {
            section .card.ask aria-label="Request for approval" {
                header {
                    h2 { (agent) " asks to use " (tool) }
                    span .hint { "Denied " (time(approval.deadline)) " unless you answer · " a href={ "/console/calls/" (approval.run.parts().0) } { "its call" } }
                }
                pre .whole { (visible(&json::indented(approval.input.get()))) }
                .buttons { (self.action("approve", id.as_str(), "Approve", "primary")) (self.action("deny", id.as_str(), "Deny", "danger")) }
            }
        }
    }
}
