//! `hookwake import --amc`. Every step skips what is there, so it can be run again at any time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use hookwake_client::{CALL_TIMEOUT, Client};
use hookwake_core::ids::MessageId;
use hookwake_core::limits;
use hookwake_core::text::quoted;
use hookwake_mcp::AGENT_ID;
use hookwake_store::attachments::pieces;
use hookwake_upkeep::amc::{Attachment, Install, MAX_MESSAGES_PER_REQUEST, Message, Platform, Receipt};
use http::{HeaderValue, Method};
use serde_json::{Value, json};

use super::calls;
use super::progress::Progress;
use crate::amc::Variables;
use crate::amc::store::Store;
use crate::cli::output::say;

/// A free Worker has the CPU time for a request of this size. A larger message goes alone.
const BYTES_PER_REQUEST: usize = 128 * limits::KIB;
const MARKS_A_REQUEST: usize = 500;
/// The longest value that `X-Agent-ID` may have.
const MAX_READER: usize = 256;

#[derive(Default)]
struct Tally {
    messages: usize,
    attachments: usize,
    /// The attachments that a message lists, and that AMC no longer has.
    lost: BTreeSet<String>,
}

pub(super) async fn run(client: &Client, path: Option<PathBuf>) -> Result<()> {
    let store = Store::read(&Variables::load()?, path)?;
    let has_cursor = store.imessage_rowid.map(|_| Platform::Imessage);
    let platforms: BTreeSet<_> = store.messages.iter().map(|message| message.platform).chain(has_cursor).collect();
    let install = Install { platforms: platforms.into_iter().collect(), imessage_rowid: store.imessage_rowid };
    client.post::<()>("/admin/import/amc", &install, CALL_TIMEOUT).await?;

    let bring_all = async {
        let tally = bring_messages(client, &store).await?;
        bring_marks(client, &store.marks).await.map(|()| tally)
    };
    let Tally { messages, attachments, lost } =
        bring_all.await.context("the import is not finished: run it again to bring the rest")?;
    say(format_args!(
        "Imported {messages} messages and {attachments} attachments from {}; {} messages were here already.",
        store.database.display(),
        store.messages.len().saturating_sub(messages)
    ));
    if !lost.is_empty() {
        tracing::warn!(
            "AMC has no file for {} attachments. If they are elsewhere, set AMC_ATTACHMENT_DIR and run this again",
            lost.len()
        );
    }
    Ok(())
}

async fn bring_messages(client: &Client, store: &Store) -> Result<Tally> {
    let (mut tally, mut progress, mut rest) = (Tally::default(), Progress::start(), store.messages.as_slice());
    while !rest.is_empty() {
        let batch;
        (batch, rest) = rest.split_at(fitting(rest));
        let Receipt { added, mut missing } = calls::post(client, "/admin/import/amc/messages", &batch).await?;
        tally.messages += added;
        for listed in batch.iter().flat_map(|message| &message.attachments) {
            if missing.extract_if(.., |id| *id == listed.id).count() == 0 {
                continue;
            }
            match store.file_of(&listed.id) {
                Some(file) => {
                    bring_file(client, listed, &file)
                        .await
                        .with_context(|| format!("cannot import {}", file.display()))?;
                    tally.attachments += 1;
                }
                None => _ = tally.lost.insert(listed.id.to_string()),
            }
            progress.tell(format_args!("imported {} attachments", tally.attachments));
        }
        progress.tell(format_args!("{} of {} messages are left", rest.len(), store.messages.len()));
    }
    Ok(tally)
}

/// How many of the first messages fit into one request.
fn fitting(messages: &[Message]) -> usize {
    let totals = messages.iter().take(MAX_MESSAGES_PER_REQUEST).scan(0, |total, message| {
        *total += message.text.len() + message.raw.get().len();
        Some(*total)
    });
    totals.take_while(|total| *total <= BYTES_PER_REQUEST).count().max(1)
}

async fn bring_file(client: &Client, listed: &Attachment, path: &Path) -> Result<()> {
    let (mut file, mut size) = (std::fs::File::open(path)?, 0);
    for index in 0.. {
        let mut piece = Vec::new();
        if file.by_ref().take(pieces::BYTES as u64).read_to_end(&mut piece)? == 0 {
            break;
        }
        size += piece.len();
        calls::put_blob(client, &pieces::key(&listed.id, index), piece.into()).await?;
    }
    Ok(calls::post(client, "/admin/import/amc/attachments", &Attachment { size, ..listed.clone() }).await?)
}

/// The marks are imported after all messages, so that a new reader's unread messages form few ranges.
async fn bring_marks(client: &Client, marks: &BTreeMap<String, Vec<MessageId>>) -> Result<()> {
    let mut progress = Progress::start();
    for (reader, read) in marks {
        let fits = !reader.trim().is_empty() && reader.len() <= MAX_READER;
        let Some(name) = HeaderValue::from_bytes(reader.as_bytes()).ok().filter(|_| fits) else {
            tracing::warn!("the marks of {} are left out: it cannot be an X-Agent-ID", quoted(reader));
            continue;
        };
        for ids in read.chunks(MARKS_A_REQUEST) {
            let marks = json!({ "message_ids": ids });
            let mark = async || {
                let named = |request: reqwest::RequestBuilder| request.header(AGENT_ID, &name).json(&marks);
                client.call::<Value>(Method::POST, "/messages/mark_read", CALL_TIMEOUT, named).await
            };
            calls::call_with_retries(mark).await?;
            progress.tell(format_args!("importing the marks of {reader}"));
        }
    }
    Ok(())
}
