//! What an export holds, and in which order.

use hookwake_core::ApiError;
use hookwake_core::text::quoted;

pub struct Table {
    pub name: &'static str,
    /// The columns of its primary key.
    pub key: &'static [&'static str],
    /// The columns that count towards a page's size.
    pub(crate) large: &'static [&'static str],
}

/// A gateway that is in use gives no snapshot, so the order matters.
pub const EXPORTED: &[Table] = &[
    // A cursor that is behind its messages repeats some, which are then duplicates. One ahead would lose some.
    table("bridge_cursors", &["connector", "name"], &["position"]),
    // Before all that hangs on them, so that each finds its runs, and each finished run its deliveries.
    table("messages", &["seq"], &["attachments", "headers", "query", "text", "body"]),
    table("backlog", &["connector", "seq"], &[]),
    table("runs", &["key"], &["error", "template", "answer", "tool_calls"]),
    table("approvals", &["id"], &["input"]),
    table("deliveries", &["key"], &["url", "target"]),
    table("delivery_attempts", &["delivery", "number"], &["error", "answer"]),
    table("attachments", &["id"], &[]),
    table("attachment_channels", &["attachment", "channel"], &[]),
    table("unread", &["reader", "scope", "last_seq"], &[]),
    table("age_floor", &["id"], &[]),
    table("send_buckets", &["channel"], &[]),
    table("channel_hours", &["channel"], &[]),
    table("agent_days", &["day", "agent"], &[]),
    table("agent_states", &["agent"], &[]),
    table("daily_counts", &["name"], &[]),
    table("wallets", &["address"], &[]),
    table("subscriptions", &["subscriber"], &["url"]),
    table("allowlist", &["source", "sender", "from_file"], &[]),
    table("settings", &["name"], &["value"]),
    table("tokens", &["hash"], &[]),
    table("automations", &["id"], &["triggers", "template", "source"]),
    table("triggers", &["connector", "automation"], &[]),
    table("connector_states", &["id"], &[]),
    // Last, so that the new gateway takes no call until it has every dedupe key.
    table("connectors", &["id"], &["secrets", "config"]),
];

/// These are about one store. Sessions are signed with its vault key.
pub const LEFT_OUT: &[&str] = &[
    "schema_versions",
    "sweeps",
    "discarded_blobs",
    "write_probe",
    "imports",
    "wallet_sessions",
    "refusals",
    "runners",
    "revision",
    "clock",
    "age_marks",
    "inbox_origin",
];

const fn table(name: &'static str, key: &'static [&'static str], large: &'static [&'static str]) -> Table {
    Table { name, key, large }
}

pub(crate) fn named(name: &str) -> Result<&'static Table, ApiError> {
    let unknown = || ApiError::invalid_field("table", format!("{} is not one that is exported", quoted(name)));
    EXPORTED.iter().find(|table| table.name == name).ok_or_else(unknown)
}

/// SQL for the size of some columns. The length of a text stops at a NUL, and that of its bytes does not.
pub(crate) fn bytes_in(columns: &[&str]) -> String {
    columns.iter().fold("0".to_owned(), |sum, column| format!("{sum} + coalesce(length(CAST({column} AS BLOB)), 0)"))
}
