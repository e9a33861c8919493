//! The chat senders whose messages reach agents. A message is judged once, when it arrives.

use std::collections::BTreeSet;

use hookwake_core::message::Source;
use hookwake_core::ports::StoreError;
use hookwake_core::text::{self, quoted};
use hookwake_core::{ApiError, Context, limits};
use hookwake_store::HasStore;
use hookwake_store::params;
use hookwake_store::sql::flag_column;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// SQL for the entries of a sender at `:source`, by `:sender` or `:alias`, after `SELECT` and its columns.
///
/// Failing an exact one, an iMessage alias finds those that spell it as people do. Contacts adds unseen
/// marks of direction to a number that is copied.
pub const ENTRY: &str = "FROM allowlist WHERE allowlist.source = :source AND allowlist.sender IN (
    SELECT :sender UNION ALL SELECT :alias UNION ALL SELECT sender FROM (
        SELECT sender, replace(replace(replace(replace(replace(replace(replace(
            trim(sender, char(8234, 8236, 8237)), ' ', ''), '(', ''), ')', ''), '-', ''), '.', ''), char(160), ''), char(8209), ''
        ) AS bare
        FROM allowlist WHERE source = :source AND :source = 'imessage' AND :alias IS NOT NULL
          AND NOT EXISTS (SELECT 1 FROM allowlist WHERE source = :source AND sender = :sender)
    ) WHERE :alias = CASE WHEN instr(sender, '@') THEN lower(sender) WHEN bare LIKE '+%' THEN bare
                          WHEN length(bare) = 10 THEN '+1' || bare ELSE '+' || bare END
)";
/// The longest id or name.
pub const LONGEST_FIELD: usize = 256;
pub const MAX_FILE_BYTES: usize = 4 * limits::MIB;
const MAX_FILE_ENTRIES: usize = 25_000;
/// So that the longest entries fit one of D1's parameters, and the longest file its 50 statements.
const ENTRIES_PER_INSERT: usize = 1000;

const SELECT: &str =
    "SELECT source, sender AS id, display_name, person AS person_id, from_file FROM allowlist ORDER BY source, sender";

/// As AMC's file has it.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Entry {
    pub source: Source,
    pub id: String,
    pub display_name: Option<String>,
    pub person_id: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all(serialize = "camelCase"))]
#[schema(rename_all = "camelCase")]
pub struct Listed {
    #[serde(flatten)]
    entry: Entry,
    /// The next file replaces it.
    #[serde(deserialize_with = "flag_column")]
    from_file: bool,
}

/// A mistyped table would otherwise pass for an empty list, and shut everyone out.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    entry: Vec<Entry>,
}

impl Entry {
    fn check(&self) -> Result<(), ApiError> {
        if self.source == Source::Webhook {
            return Err(ApiError::invalid_field("source", "a webhook's caller is proved, and needs no entry"));
        }
        if self.id.trim().is_empty() || self.id.trim() != self.id {
            return Err(ApiError::invalid_field(
                "id",
                format!("{} is blank, or has a space at one end", quoted(&self.id)),
            ));
        }
        let fields = [Some(&self.id), self.display_name.as_ref(), self.person_id.as_ref()];
        if fields.into_iter().flatten().any(|text| text.len() > LONGEST_FIELD || text.contains(char::is_control)) {
            let rule = format!("each field may have {LONGEST_FIELD} bytes, and no control characters");
            return Err(ApiError::invalid(format!("the entry {}: {rule}", quoted(&self.id))));
        }
        Ok(())
    }
}

/// GitHub's logins have no letter case, and people write them with an `@`.
fn as_stored(source: Source, id: &str) -> String {
    if source == Source::Github { id.trim_start_matches('@').to_lowercase() } else { id.to_owned() }
}

pub async fn has(cx: &Context, source: Source, sender: &str, alias: Option<&str>) -> Result<bool, StoreError> {
    let find = params!(source = source, sender = sender, alias = alias).bind(&format!("SELECT 1 AS found {ENTRY}"));
    Ok(!cx.store().read(find).await?.is_empty())
}

pub async fn list(cx: &Context) -> Result<Vec<Listed>, StoreError> {
    cx.store().read(SELECT).await?.all()
}

pub async fn add(cx: &Context, mut entry: Entry) -> Result<Listed, ApiError> {
    entry.id = as_stored(entry.source, &entry.id);
    entry.check()?;
    let add = params!(source = entry.source, sender = entry.id, name = entry.display_name, person = entry.person_id)
        .bind("INSERT OR REPLACE INTO allowlist VALUES (:source, :sender, :name, :person, 0)");
    let [] = cx.store().write(vec![add]).await?;
    Ok(Listed { entry, from_file: false })
}

pub async fn remove(cx: &Context, source: Source, sender: &str) -> Result<(), ApiError> {
    let sender = &as_stored(source, sender);
    if !has(cx, source, sender, None).await? {
        return Err(ApiError::not_found("ENTRY_NOT_FOUND", format!("{} is not on the allowlist", quoted(sender))));
    }
    let [] = cx
        .store()
        .write(vec![params!(source = source, sender = sender, alias = ()).bind(&format!("DELETE {ENTRY}"))])
        .await?;
    Ok(())
}

/// Replaces the entries that came from a file. A file with any fault changes nothing.
pub async fn load(cx: &Context, file: &str) -> Result<Vec<Listed>, ApiError> {
    let File { entry: mut entries } = text::from_toml(file).map_err(ApiError::invalid)?;
    if entries.len() > MAX_FILE_ENTRIES {
        return Err(ApiError::too_large(format!("the file has more than the limit of {MAX_FILE_ENTRIES} entries")));
    }
    entries.iter_mut().for_each(|entry| entry.id = as_stored(entry.source, &entry.id));
    let mut seen = BTreeSet::new();
    for entry in &entries {
        entry.check()?;
        if !seen.insert((entry.source, &entry.id)) {
            return Err(ApiError::invalid(format!("the entry {} is there twice", quoted(&entry.id))));
        }
    }
    let insert = "INSERT OR REPLACE INTO allowlist
                  SELECT value ->> 'source', value ->> 'id', value ->> 'displayName', value ->> 'personId', 1
                  FROM json_each(:entries)";
    let mut batch = vec!["DELETE FROM allowlist WHERE from_file".into()];
    batch.extend(entries.chunks(ENTRIES_PER_INSERT).map(|some| params!(entries = some).bind(insert)));
    batch.push(SELECT.into());
    let [all] = cx.store().write(batch).await?;
    Ok(all.all()?)
}
