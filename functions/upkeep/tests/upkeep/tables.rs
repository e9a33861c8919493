//! An export knows every table.

use std::collections::BTreeSet;

use hookwake_harness::Bench;
use hookwake_store::transfer::tables::{EXPORTED, LEFT_OUT};

#[tokio::test]
async fn every_table_is_exported_by_its_primary_key_or_left_out_on_purpose() {
    let bench = Bench::with_bot("bearer").await;
    let database = &bench.database;
    let names = |query: &str| -> Vec<String> {
        database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };

    let known = EXPORTED.iter().map(|table| table.name).chain(LEFT_OUT.iter().copied()).map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(names("SELECT name FROM sqlite_master WHERE type = 'table'")), known.collect());
    for table in EXPORTED {
        assert_eq!(
            names(&format!("SELECT name FROM pragma_table_info('{}') WHERE pk ORDER BY pk", table.name)),
            table.key
        );
    }
}
