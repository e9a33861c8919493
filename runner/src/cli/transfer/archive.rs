//! An export's file: gzipped JSON lines. A header comes first, each blob before the rows that name it,
//! and last a record that counts them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use base64::prelude::*;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use hookwake_core::Timestamp;
use hookwake_files as files;
use hookwake_store::transfer::Page;
use hookwake_upkeep::transfer::BlobKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

/// The version of the records, apart from that of the store whose rows they hold.
pub(super) const FORMAT: u64 = 1;
/// This limit keeps a large file of another kind from being read whole in search of a line's end.
const MAX_HEADER: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    pub(super) format: u64,
    pub(super) schema: usize,
    /// A random id, by which a gateway knows which import it has begun.
    pub(super) id: String,
    pub(super) exported_at: Timestamp,
    /// Tells whether a key is the one that sealed this export's secrets.
    pub(super) key_check: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) rows: u64,
    pub(super) messages: u64,
    pub(super) blobs: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Record {
    Hookwake(Header),
    Blob { key: String, base64: String },
    Page(Page),
    End(Counts),
}

pub(super) enum Item {
    Blob { key: String, bytes: Vec<u8> },
    Page(Page),
}

impl Counts {
    fn add(&mut self, item: &Item) {
        match item {
            Item::Blob { .. } => self.blobs += 1,
            Item::Page(Page { table, rows, .. }) => {
                self.rows += rows.len() as u64;
                self.messages += if table == "messages" { rows.len() as u64 } else { 0 };
            }
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} messages, {} rows in all, and {} blobs", self.messages, self.rows, self.blobs)
    }
}

pub(super) struct Writer {
    lines: BufWriter<GzEncoder<NamedTempFile>>,
    pub(super) counts: Counts,
}

impl Writer {
    /// `path` stays as it is until [`Self::finish`].
    pub(super) fn begin(path: &Path, header: Header) -> io::Result<Self> {
        path.parent().into_iter().for_each(files::remove_abandoned_drafts);
        let lines = BufWriter::new(GzEncoder::new(files::draft_of(path)?, Compression::fast()));
        let mut writer = Self { lines, counts: Counts::default() };
        writer.write(&Record::Hookwake(header)).map(|()| writer)
    }

    pub(super) fn add(&mut self, item: Item) -> io::Result<()> {
        self.counts.add(&item);
        self.write(&match item {
            Item::Blob { key, bytes } => Record::Blob { key, base64: BASE64_STANDARD.encode(bytes) },
            Item::Page(page) => Record::Page(page),
        })
    }

    pub(super) fn finish(mut self, path: &Path) -> io::Result<Counts> {
        self.write(&Record::End(self.counts))?;
        files::put_in_place(self.lines.into_inner()?.finish()?, path).map(|()| self.counts)
    }

    fn write(&mut self, record: &Record) -> io::Result<()> {
        serde_json::to_writer(&mut self.lines, record)?;
        self.lines.write_all(b"\n")
    }
}

pub(super) struct Reader<'a> {
    lines: BufReader<MultiGzDecoder<&'a File>>,
    line_number: u64,
    pub(super) counts: Counts,
}

impl<'a> Reader<'a> {
    /// Reads the archive from the file's start.
    pub(super) fn open(mut file: &'a File) -> Result<(Header, Self)> {
        file.rewind()?;
        let (mut lines, mut first) = (BufReader::new(MultiGzDecoder::new(file)), String::new());
        let header = io::Read::take(&mut lines, MAX_HEADER).read_line(&mut first).ok();
        let header =
            header.and_then(|_| serde_json::from_str::<Value>(&first).ok()?.get_mut("hookwake").map(Value::take));
        let header = header.context("it is not a file that `hookwake export` wrote")?;
        // The format is checked before the other fields, which a newer format may spell differently.
        if let Some(format) = header.get("format").and_then(Value::as_u64).filter(|format| *format > FORMAT) {
            bail!("it has format {format}, and this Hookwake knows only up to {FORMAT}: upgrade Hookwake");
        }
        let header = serde_json::from_value(header).context("its header is damaged")?;
        Ok((header, Self { lines, line_number: 1, counts: Counts::default() }))
    }

    /// `None` only at the end of a file that is whole.
    pub(super) fn next_item(&mut self) -> Result<Option<Item>> {
        self.line_number += 1;
        let item =
            self.read_item().with_context(|| format!("it is damaged or cut short at line {}", self.line_number))?;
        Ok(item.inspect(|item| self.counts.add(item)))
    }

    fn read_item(&mut self) -> Result<Option<Item>> {
        let mut line = String::new();
        ensure!(self.lines.read_line(&mut line)? > 0, "its last record is missing");
        match serde_json::from_str(&line)? {
            Record::Hookwake(_) => bail!("there is a second header"),
            Record::Blob { key, base64 } => {
                key.parse::<BlobKey>().map_err(anyhow::Error::msg)?;
                Ok(Some(Item::Blob { key, bytes: BASE64_STANDARD.decode(base64)? }))
            }
            Record::Page(page) => {
                page.check().map_err(anyhow::Error::msg)?;
                Ok(Some(Item::Page(page)))
            }
            Record::End(counts) => {
                ensure!(counts == self.counts, "it should have {counts}, and has {}", self.counts);
                // Reading to the end also has gzip compare its checksum.
                ensure!(self.lines.fill_buf()?.is_empty(), "something follows its last record");
                Ok(None)
            }
        }
    }
}
