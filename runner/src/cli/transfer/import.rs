//! `hookwake import FILE`. The file is read twice: to check all of it, and then to send it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use hookwake_client::{CALL_TIMEOUT, Client};
use hookwake_store::SCHEMA_VERSION;
use hookwake_upkeep::transfer::protocol::{Ending, ImportedPage, Manifest, Standing};

use super::archive::{Counts, Item, Reader};
use super::calls;
use super::key::TransferKey;
use super::progress::Progress;
use crate::cli::output::say;

struct Checked {
    file: File,
    key: TransferKey,
    manifest: Manifest,
    counts: Counts,
}

pub(super) async fn run(client: &Client, path: &Path) -> Result<()> {
    let checked = check(path).with_context(|| format!("cannot import {}", path.display()))?;
    let Standing { rows_done, is_finished } = client.post("/admin/import", &checked.manifest, CALL_TIMEOUT).await?;
    if is_finished {
        say(format_args!("{} has been imported already. Nothing changed.", path.display()));
        return Ok(());
    }
    if rows_done > 0 {
        tracing::info!("going on after row {rows_done} of {}", checked.counts.rows);
    }
    send(client, &checked, rows_done).await.context("the import is not finished: run it again to go on from here")?;
    say(format_args!("Imported {}.", checked.counts));
    Ok(())
}

fn check(path: &Path) -> Result<Checked> {
    let (file, mut progress) = (File::open(path)?, Progress::start());
    let (header, mut reader) = Reader::open(&file)?;
    ensure!(
        header.schema <= SCHEMA_VERSION,
        "its store has format {}, and this Hookwake knows only up to {SCHEMA_VERSION}: upgrade Hookwake",
        header.schema
    );
    let key = TransferKey::for_import(path, &header)?;
    let mut manifest = Manifest { id: header.id, schema: header.schema, largest_blob: 0, last_delivery: None };
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Blob { bytes, .. } => manifest.largest_blob = manifest.largest_blob.max(bytes.len()),
            Item::Page(page) => manifest.last_delivery = manifest.last_delivery.max(page.last_delivery()),
        }
        progress.tell(format_args!("checked {} rows", reader.counts.rows));
    }
    let counts = reader.counts;
    Ok(Checked { file, key, manifest, counts })
}

async fn send(client: &Client, checked: &Checked, rows_done: u64) -> Result<()> {
    let (header, mut reader) = Reader::open(&checked.file)?;
    let (mut progress, mut rows_read) = (Progress::start(), 0);
    while let Some(item) = reader.next_item()? {
        match item {
            // The gateway already has a row that comes after this blob, so it has the blob too.
            Item::Blob { .. } if rows_read < rows_done => {}
            Item::Blob { key, bytes } => calls::put_blob(client, &key, bytes.into()).await?,
            Item::Page(page) => {
                for mut page in page.pieces() {
                    let known = rows_done.saturating_sub(rows_read).min(page.rows.len() as u64);
                    let rows_before = rows_read + known;
                    rows_read += page.rows.len() as u64;
                    page.rows.drain(..known as usize);
                    if !page.rows.is_empty() {
                        let transfer_key = checked.key.secret.clone();
                        let page = ImportedPage { id: header.id.clone(), rows_before, page, transfer_key };
                        calls::post::<Standing>(client, "/admin/import/rows", &page).await?;
                    }
                }
            }
        }
        progress.tell(format_args!("imported {rows_read} of {} rows", checked.counts.rows));
    }
    let ending = Ending { id: header.id, rows: rows_read, exported_at: header.exported_at };
    calls::post::<Standing>(client, "/admin/import/finish", &ending).await?;
    Ok(())
}
