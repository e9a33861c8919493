//! The `Sql` port, through the store that functions use.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hookwake_core::limits;
use hookwake_core::ports::StoreError;
use hookwake_core::sql::{Rows, Statement};
use hookwake_store::HasStore;
use hookwake_store::params;
use serde_json::{Value, json};

use crate::{Bench, same};

const ALL_IDS: &str = "SELECT id FROM contract ORDER BY id";

pub(crate) async fn a_batch_runs_in_order_and_returns_each_statements_rows(bench: &Bench) -> Result<()> {
    empty_table(bench).await?;
    let results = write(bench, [ALL_IDS.into(), insert(2), insert(1), ALL_IDS.into()]).await?;
    same(results, [json!([]), json!([]), json!([]), json!([{ "id": 1 }, { "id": 2 }])])?;

    let results = read(bench, ["SELECT max(id) AS most FROM contract", ALL_IDS]).await?;
    same(results, [json!([{ "most": 2 }]), json!([{ "id": 1 }, { "id": 2 }])])
}

pub(crate) async fn a_failing_statement_undoes_its_whole_batch(bench: &Bench) -> Result<()> {
    empty_table(bench).await?;
    for faulty in [insert(1), "INSERT INTO nowhere VALUES (1)".into()] {
        let outcome = write(bench, [insert(1), faulty, insert(2)]).await;
        ensure!(matches!(outcome, Err(StoreError::Failed(_))), "the batch gave {outcome:?}");
    }
    bench.cx.store().execute(insert(3)).await?;
    same(bench.cx.store().read(ALL_IDS).await?.column::<i64>()?, [3])
}

pub(crate) async fn a_broken_query_is_a_failure_that_harms_nothing(bench: &Bench) -> Result<()> {
    let outcome = read(bench, ["SELECT 1", "SELECT nothing_at_all"]).await;
    ensure!(matches!(outcome, Err(StoreError::Failed(_))), "the query gave {outcome:?}");
    let results = read(bench, ["SELECT 1 AS n", "SELECT 2 AS n"]).await?;
    same(results, [json!([{ "n": 1 }]), json!([{ "n": 2 }])])
}

pub(crate) async fn a_parameter_without_a_value_is_a_failure(bench: &Bench) -> Result<()> {
    let outcome = bench.cx.store().read(params!(id = 1).bind("SELECT :forgotten AS a, :id AS b")).await;
    let names_it = matches!(&outcome, Err(StoreError::Failed(cause)) if cause.contains(":forgotten has no value"));
    ensure!(names_it, "the query gave {outcome:?}");
    Ok(())
}

pub(crate) async fn returning_names_only_the_rows_that_changed(bench: &Bench) -> Result<()> {
    empty_table(bench).await?;
    let claim = "INSERT INTO contract (id) VALUES (1) ON CONFLICT DO NOTHING RETURNING id";
    let batch = [
        claim,
        claim,
        "UPDATE contract SET whole = 7 WHERE id = 2 RETURNING id",
        "UPDATE contract SET whole = 7 WHERE id = 1 RETURNING whole",
        "DELETE FROM contract RETURNING id, whole",
    ];
    let results = write(bench, batch.map(Statement::from)).await?;
    same(json!(results), json!([[{ "id": 1 }], [], [], [{ "whole": 7 }], [{ "id": 1, "whole": 7 }]]))
}

pub(crate) async fn values_keep_their_types(bench: &Bench) -> Result<()> {
    for row in [
        json!({ "whole": -5, "fraction": 0.1, "words": "007" }),
        json!({ "whole": 0, "fraction": -1.5e-300, "words": "" }),
        json!({ "whole": null, "fraction": null, "words": null }),
    ] {
        same(stored(bench, &row).await?, row)?;
    }
    Ok(())
}

pub(crate) async fn integers_are_exact_within_53_bits(bench: &Bench) -> Result<()> {
    for whole in [1_i64 << 31, (1 << 32) + 1, (1 << 53) - 1, 1 - (1 << 53)] {
        let row = json!({ "whole": whole, "fraction": null, "words": null });
        same(stored(bench, &row).await?, row)?;
        let find = params!(whole = whole).bind("SELECT typeof(whole) FROM contract WHERE whole = :whole");
        same(bench.cx.store().read(find).await?.column::<String>()?, ["integer"])?;
    }
    Ok(())
}

pub(crate) async fn text_is_kept_exactly(bench: &Bench) -> Result<()> {
    let texts =
        ["é and e\u{301}, 日本語, עברית, 👩‍👩‍👧 \u{10ffff}", "\u{feff} a\r\nb\t\u{2028} ", r#"'; -- ?1 :id "\u0041""#];
    for words in texts {
        let row = json!({ "whole": null, "fraction": null, "words": words });
        same(stored(bench, &row).await?, row)?;
        let lengths = "SELECT length(words) AS characters, length(CAST(words AS BLOB)) AS bytes FROM contract";
        let lengths = as_json(bench.cx.store().read(lengths).await?);
        same(lengths, json!([{ "characters": words.chars().count(), "bytes": words.len() }]))?;
    }
    Ok(())
}

pub(crate) async fn the_longest_answer_fits_a_row(bench: &Bench) -> Result<()> {
    let row = json!({ "whole": null, "fraction": null, "words": "€".repeat(limits::ANSWER_BYTES / 3) });
    ensure!(stored(bench, &row).await? == row, "the text changed");
    Ok(())
}

pub(crate) async fn a_list_is_one_parameter(bench: &Bench) -> Result<()> {
    let ids: Vec<i64> = (1..=500).collect();
    let list = params!(ids = ids).bind("SELECT value FROM json_each(:ids) ORDER BY key");
    same(bench.cx.store().read(list).await?.column::<i64>()?, ids)
}

pub(crate) async fn batches_sent_at_once_do_not_mix(bench: &Bench) -> Result<()> {
    empty_table(bench).await?;
    let append = async |_| {
        let mut batch = bench.cx.store().batch();
        batch.push("INSERT INTO contract (words) VALUES ('')");
        let count = batch.query("SELECT count(*) FROM contract", Rows::column::<i64>);
        batch.commit().await?.take(count)
    };
    let mut counts = try_join_all((0..10).map(append)).await?.concat();
    counts.sort_unstable();
    same(counts, Vec::from_iter(1..=10))
}

pub(crate) async fn the_size_grows_with_a_row_and_shrinks_without_it(bench: &Bench) -> Result<()> {
    empty_table(bench).await?;
    let before = bench.cx.store().size().await?;
    stored(bench, &json!({ "words": "x".repeat(1_000_000) })).await?;
    let full = bench.cx.store().size().await?;
    empty_table(bench).await?;
    let after = bench.cx.store().size().await?;
    let is_one_row = |smaller: u64| (900_000..1_100_000).contains(&full.saturating_sub(smaller));
    ensure!(before > 0 && is_one_row(before) && is_one_row(after), "the sizes were {before}, {full} and {after}");
    Ok(())
}

async fn empty_table(bench: &Bench) -> Result<()> {
    let batch = [
        "CREATE TABLE IF NOT EXISTS contract (id INTEGER PRIMARY KEY, whole INTEGER, fraction REAL, words TEXT)",
        "DELETE FROM contract",
    ];
    write(bench, batch.map(Statement::from)).await?;
    Ok(())
}

/// `row` as it comes back, once it is the table's only one.
async fn stored(bench: &Bench, row: &Value) -> Result<Value> {
    empty_table(bench).await?;
    let insert = params!(whole = row.get("whole"), fraction = row.get("fraction"), words = row.get("words"))
        .bind("INSERT INTO contract (whole, fraction, words) VALUES (:whole, :fraction, :words)");
    bench.cx.store().execute(insert).await?;
    Ok(bench.cx.store().read("SELECT whole, fraction, words FROM contract").await?.first()?.unwrap_or_default())
}

/// Commits one batch, and returns each statement's rows.
async fn write<const N: usize>(bench: &Bench, statements: [Statement; N]) -> Result<Vec<Value>, StoreError> {
    let mut batch = bench.cx.store().batch();
    let handles = statements.map(|statement| batch.query(statement, |rows| Ok(as_json(rows))));
    let mut results = batch.commit().await?;
    handles.into_iter().map(|handle| results.take(handle)).collect()
}

/// As [`write`], for queries that change nothing.
async fn read<const N: usize>(bench: &Bench, queries: [&str; N]) -> Result<Vec<Value>, StoreError> {
    let mut batch = bench.cx.store().batch();
    let handles = queries.map(|query| batch.query(query, |rows| Ok(as_json(rows))));
    let mut results = batch.read().await?;
    handles.into_iter().map(|handle| results.take(handle)).collect()
}

fn insert(id: i64) -> Statement {
    params!(id = id).bind("INSERT INTO contract (id) VALUES (:id)")
}

fn as_json(rows: Rows) -> Value {
    rows.0.into()
}
