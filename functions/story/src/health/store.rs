//! The checks of the store as a whole.

use hookwake_core::Context;
use hookwake_core::ports::StoreError;

use super::{Findings, Problem, Subject};

pub(super) async fn check(cx: &Context, findings: &mut Findings) -> Result<(), StoreError> {
    let unfinished = cx.store().read("SELECT rows_done FROM imports WHERE finished_at IS NULL").await?;
    if let Some(rows) = unfinished.value::<u64>()? {
        findings.add(Problem::error(
            Subject::Store,
            format!("an import is unfinished after {rows} rows, so its runs and deliveries wait, and nothing is swept"),
            "unless it is still going, run `hookwake import` again with the same file",
        ));
    }
    Ok(())
}
