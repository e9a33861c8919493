//! What commands print.

use std::fmt::Display;
use std::io::{self, Write};

use hookwake_core::text::head;
use serde_json::Value;
use tabwriter::TabWriter;

const LONGEST_CELL: usize = 256;

/// As `println!`, except that a closed pipe is no reason to fail.
pub(super) fn say(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

#[derive(clap::Args)]
pub(super) struct Listing {
    /// Print the gateway's JSON in place of a table
    #[arg(long)]
    json: bool,
}

impl Listing {
    /// Shows the array `answer[name]`. A column is a heading and JSON pointers, of which the first
    /// that an item has fills the cell.
    pub(super) fn show(
        &self,
        answer: &Value,
        name: &str,
        columns: &[(&str, &[&str])],
        if_empty: &str,
    ) -> io::Result<()> {
        let items = answer.get(name).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        if self.json {
            say(format_args!("{answer:#}"));
        } else if items.is_empty() {
            say(if_empty);
        } else {
            let mut table = TabWriter::new(Vec::new());
            writeln!(table, "{}", columns.iter().map(|(heading, _)| *heading).collect::<Vec<_>>().join("\t"))?;
            for item in items {
                let cells: Vec<String> = columns.iter().map(|(_, pointers)| cell(item, pointers)).collect();
                writeln!(table, "{}", cells.join("\t"))?;
            }
            say(String::from_utf8_lossy(&table.into_inner().map_err(io::Error::other)?).trim_end());
        }
        Ok(())
    }
}

fn cell(item: &Value, pointers: &[&str]) -> String {
    match pointers.iter().filter_map(|pointer| item.pointer(pointer)).find(|value| !value.is_null()) {
        Some(Value::String(text)) => {
            let shown = head(text, LONGEST_CELL).replace(char::is_control, " ");
            if text.len() > LONGEST_CELL { shown + "…" } else { shown }
        }
        Some(value) => value.to_string(),
        None => "-".to_owned(),
    }
}
