//! `changes.diff`. It is asked for by commit, since a pull request may have moved on from the checkout.

use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::Result;
use http::StatusCode;

use super::api::Api;
use super::names::Sha;

const FILE: &str = "changes.diff";
const MOST_BYTES: u64 = 8 << 20;
/// Too large, too slow to make, or without a common ancestor.
const NO_DIFF: [StatusCode; 3] = [StatusCode::NOT_ACCEPTABLE, StatusCode::UNPROCESSABLE_ENTITY, StatusCode::NOT_FOUND];

pub(super) fn save(api: &Api, base: Option<&Sha>, commit: &Sha) -> Result<()> {
    let path = base.map_or_else(|| format!("commits/{commit}"), |base| format!("compare/{base}...{commit}"));
    let answer = api.get(&path, "application/vnd.github.diff")?;
    let mut file = File::create_new(FILE)?;
    match answer {
        Ok(mut diff) => {
            io::copy(&mut diff.by_ref().take(MOST_BYTES), &mut file)?;
            if diff.read(&mut [0])? > 0 {
                writeln!(file, "\n[The diff was cut here: it is longer than {} MiB.]", MOST_BYTES >> 20)?;
            }
        }
        Err(refusal) if NO_DIFF.contains(&refusal.status) => writeln!(file, "[There is no diff. {refusal}]")?,
        Err(refusal) => return Err(refusal.into()),
    }
    Ok(())
}
