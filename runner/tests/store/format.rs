//! The store's format, and a store that fails.

use http::Request;
use rusqlite::Connection;

use crate::bench::{self, Bench, SECRET};

#[tokio::test]
async fn a_newer_store_is_refused_untouched() {
    let bench = Bench::with_bot("bearer").await;
    let database = Connection::open(bench.folder.path().join("hookwake.db")).unwrap();
    database.execute("INSERT INTO schema_versions VALUES (999)", []).unwrap();
    let changes = || database.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = changes();

    let error = bench::open(&bench.folder, bench.clock.clone()).await.err().unwrap();

    assert!(format!("{error:#}").contains("the store has format 999"), "{error:#}");
    assert_eq!(changes(), before);
}

#[tokio::test]
async fn a_call_whose_run_cannot_be_stored_gets_503_and_leaves_nothing() {
    let bench = Bench::with_bot("bearer").await;
    let database = Connection::open(bench.folder.path().join("hookwake.db")).unwrap();
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON runs WHEN NEW.channel LIKE '%:bad'
                  BEGIN SELECT raise(ABORT, 'refused'); END";
    database.execute_batch(refuse).unwrap();
    let call = async |thread: &str| {
        let request = Request::post(format!("/hooks/hook?thread={thread}"));
        bench.send(request.header("authorization", format!("Bearer {SECRET}")), "x".to_owned()).await.0
    };

    // At once, so that good and bad share a commit.
    let statuses = futures_util::future::join_all(["good", "bad"].repeat(20).into_iter().map(call)).await;

    assert_eq!(statuses, [202, 503].repeat(20));
    assert_eq!(database.query_row("SELECT count(*) FROM messages", [], |row| row.get(0)), Ok(20));
}
