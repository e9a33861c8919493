//! The check of a store's format when it is opened.

use hookwake_harness::Bench;

#[tokio::test]
async fn a_newer_store_is_refused_untouched() {
    let bench = Bench::with_bot("bearer").await;
    let database = &bench.database;
    database.execute("INSERT INTO schema_versions VALUES (999)", []).unwrap();
    let changes = || database.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = changes();

    let error = bench.reopen().await.err().unwrap();

    assert!(format!("{error:#}").contains("the store has format 999"), "{error:#}");
    assert_eq!(changes(), before);
}
