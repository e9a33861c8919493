//! Blobs whose row never comes.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use hookwake_harness::{Bench, SECRET, TOKEN};
use hookwake_store::attachments::pieces;
use http::Request;
use serde_json::json;

const ATTACHMENT: &str = "att_00000000000000000000000000";

fn blob_files(bench: &Bench) -> Vec<String> {
    let files = std::fs::read_dir(bench.folder.path().join("blobs")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !name.starts_with('.')).collect()
}

async fn blobs_after_minutes(bench: &Bench, minutes: u64) -> Vec<String> {
    bench.clock.advance(Duration::from_mins(minutes));
    let cx = &bench.cx;
    while hookwake_gateway::tick(cx).await.unwrap().is_some_and(|next| next <= cx.now()) {}
    blob_files(bench)
}

async fn put_blob(bench: &Bench, key: &str) {
    let put = Request::put(format!("/admin/blobs/{key}")).header("authorization", format!("Bearer {TOKEN}"));
    let put = put.body(Body::from("bytes")).unwrap();
    assert_eq!(hookwake_gateway::handle(bench.cx.clone(), put).await.status(), 204);
}

#[tokio::test]
async fn the_body_of_a_call_that_could_not_be_stored_is_deleted_and_a_stored_one_stays() {
    let bench = Bench::with_bot("bearer").await;
    let stored = bench.say("x".repeat(300_000)).await;
    let database = &bench.database;
    database.execute_batch("CREATE TRIGGER refuse BEFORE INSERT ON runs BEGIN SELECT raise(ABORT, 'no'); END").unwrap();

    let call = Request::post("/hooks/hook?thread=t").header("authorization", format!("Bearer {SECRET}"));
    assert_eq!(bench.send(call, "y".repeat(300_000)).await.0, 503);

    assert_eq!(blobs_after_minutes(&bench, 59).await.len(), 2);
    assert_eq!(blobs_after_minutes(&bench, 2).await, [stored]);
    assert_eq!(database.query_row("SELECT count(*) FROM discarded_blobs", [], |row| row.get(0)), Ok(0));
}

#[tokio::test]
async fn the_pieces_of_an_upload_that_was_dropped_midway_are_deleted() {
    let bench = Bench::with_bot("bearer").await;
    let start = stream::iter([Ok::<_, Infallible>(vec![0; pieces::BYTES])]);
    let upload = Request::post("/attachments").header("authorization", format!("Bearer {TOKEN}"));
    let upload = upload.body(Body::from_stream(start.chain(stream::pending()))).unwrap();
    let uploading = tokio::spawn(hookwake_gateway::handle(bench.cx.clone(), upload));
    while blob_files(&bench).is_empty() {
        assert!(!uploading.is_finished());
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    uploading.abort();

    assert!(blobs_after_minutes(&bench, 61).await.is_empty());
}

#[tokio::test]
async fn a_row_that_comes_after_its_blob_was_deleted_is_refused() {
    let bench = Bench::with_bot("bearer").await;
    let piece = format!("{ATTACHMENT}_0");
    let add_row = async || {
        let add = Request::post("/admin/import/amc/attachments").header("authorization", format!("Bearer {TOKEN}"));
        let add = add.body(Body::from(json!({ "id": ATTACHMENT, "size": 5 }).to_string())).unwrap();
        hookwake_gateway::handle(bench.cx.clone(), add).await.status()
    };
    put_blob(&bench, &piece).await;
    assert!(blobs_after_minutes(&bench, 61).await.is_empty());
    assert_eq!(add_row().await, 503);

    put_blob(&bench, &piece).await;
    assert_eq!([add_row().await, add_row().await], [204; 2]);
    assert_eq!(blobs_after_minutes(&bench, 61).await, [piece]);
}

#[tokio::test]
async fn an_imports_blobs_wait_for_its_end_and_then_stay_only_with_a_row() {
    let bench = Bench::with_bot("bearer").await;
    let manifest = json!({ "id": "file", "schema": 5, "largestBlob": 5 });
    assert_eq!(bench.call("POST", "/admin/import", manifest).await.0, 200);
    put_blob(&bench, &format!("{ATTACHMENT}_0")).await;
    put_blob(&bench, "msg_00000000000000000000000000").await;
    assert_eq!(blobs_after_minutes(&bench, 180).await.len(), 2);

    let columns = ["id", "mime", "size_bytes", "created_at", "is_from_amc"];
    let page = json!({ "table": "attachments", "columns": columns, "rows": [[ATTACHMENT, "text/plain", 5, 0, 1]] });
    let rows = json!({ "id": "file", "rowsBefore": 0, "page": page, "transferKey": SECRET });
    assert_eq!(bench.call("POST", "/admin/import/rows", rows).await.0, 200);
    let ending = json!({ "id": "file", "rows": 1, "exportedAt": 0 });
    assert_eq!(bench.call("POST", "/admin/import/finish", ending).await.0, 200);

    assert_eq!(blobs_after_minutes(&bench, 1).await, [format!("{ATTACHMENT}_0")]);
}
