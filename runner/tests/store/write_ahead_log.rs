//! The write-ahead log under reads that never pause.

use hookwake_core::limits::MIB;
use hookwake_store::HasStore;

use crate::bench::Bench;

const SLOW_READ: &str = "
    WITH RECURSIVE counted (n) AS (SELECT count(*) FROM ballast UNION ALL SELECT n + 1 FROM counted WHERE n < 100000)
    SELECT max(n) FROM counted";

#[tokio::test(flavor = "multi_thread")]
async fn it_stays_bounded_while_reads_overlap() {
    let bench = Bench::with_bot("bearer").await;
    let cx = bench.host.context();
    let [] = cx.store().write(vec!["CREATE TABLE ballast (id INTEGER PRIMARY KEY, bytes)".into()]).await.unwrap();
    let keep_reading = |cx: hookwake_core::Context| async move { while cx.store().read(SLOW_READ).await.is_ok() {} };
    let readers = [(); 4].map(|()| tokio::spawn(keep_reading(cx.clone())));

    let mut largest = 0;
    for _ in 0..50 {
        let two_mib = "INSERT OR REPLACE INTO ballast VALUES (1, randomblob(2 << 20))";
        let [] = cx.store().write(vec![two_mib.into()]).await.unwrap();
        largest = largest.max(bench.folder.path().join("hookwake.db-wal").metadata().unwrap().len() as usize);
    }

    assert!(largest < 70 * MIB, "it grew to {largest} bytes");
    assert!(readers.iter().all(|reader| !reader.is_finished()), "a read failed");
}
