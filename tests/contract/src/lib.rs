//! What every host's port adapters must do, as checks that run inside the host.
//!
//! Natively a cargo test calls [`CHECKS`]. A wasm host built with its `contract` feature serves
//! [`router`], which `ports.test.js` calls. A check fails by returning, since on wasm a panic says little.

mod bell;
mod blobs;
mod clock;
mod outbound;
mod sql;

use std::fmt::Debug;

use anyhow::{Result, ensure};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::BoxFuture;
use hookwake_access::Admin;
use hookwake_core::extract::JsonBody;
use hookwake_core::{ApiError, Context};
use serde::Deserialize;
use serde_json::{Value, json};

/// What a check works with.
pub struct Bench {
    pub cx: Context,
    /// The address of a server on loopback that answers as `outbound.rs` describes.
    pub peer: String,
}

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Bench) -> BoxFuture<'_, Result<()>>,
}

macro_rules! checks {
    ($($port:ident :: $check:ident,)*) => {
        &[$(Check {
            name: concat!(stringify!($port), "::", stringify!($check)),
            run: |bench| Box::pin($port::$check(bench)),
        }),*]
    };
}

/// A check that is left out of this list is dead code, which the lints refuse.
pub const CHECKS: &[Check] = checks![
    sql::a_batch_runs_in_order_and_returns_each_statements_rows,
    sql::a_failing_statement_undoes_its_whole_batch,
    sql::a_broken_query_is_a_failure_that_harms_nothing,
    sql::a_parameter_without_a_value_is_a_failure,
    sql::returning_names_only_the_rows_that_changed,
    sql::values_keep_their_types,
    sql::integers_are_exact_within_53_bits,
    sql::text_is_kept_exactly,
    sql::the_longest_answer_fits_a_row,
    sql::a_list_is_one_parameter,
    sql::batches_sent_at_once_do_not_mix,
    sql::the_size_grows_with_a_row_and_shrinks_without_it,
    blobs::every_byte_comes_back,
    blobs::keys_are_apart_and_a_put_can_be_repeated,
    blobs::what_is_deleted_or_was_never_put_is_none,
    clock::now_is_the_time_of_day,
    clock::a_sleep_lasts_as_long_as_asked,
    clock::sleeps_overlap,
    bell::a_wait_without_its_ring_lasts_to_its_limit,
    bell::every_listener_hears_a_ring_unless_the_bell_is_absent,
    bell::a_waiting_request_soon_sees_a_change,
    bell::a_wait_polls_at_most_20_times_unless_the_bell_is_absent,
    outbound::a_request_arrives_as_it_was_made,
    outbound::a_request_may_have_no_body,
    outbound::any_status_is_an_answer,
    outbound::a_redirect_is_not_followed,
    outbound::an_answer_is_cut_only_past_its_limit,
    outbound::a_cut_answer_is_not_read_to_its_end,
    outbound::patience_covers_the_head_and_the_body,
    outbound::an_answer_that_breaks_off_is_a_failure,
];

#[derive(Deserialize)]
struct Order {
    check: String,
    peer: String,
}

pub fn router() -> Router {
    Router::new()
        .route("/contract", get(names))
        .route("/contract/run", post(run))
        .route("/contract/ask-for-tick", post(ask_for_tick))
}

async fn names(_: Admin) -> Json<Vec<&'static str>> {
    Json(CHECKS.iter().map(|check| check.name).collect())
}

async fn run(_: Admin, cx: Context, JsonBody(order): JsonBody<Order>) -> Result<Json<Value>, ApiError> {
    let check = CHECKS.iter().find(|check| check.name == order.check);
    let check = check.ok_or_else(|| ApiError::invalid_field("check", "there is none of that name"))?;
    let outcome = (check.run)(&Bench { cx, peer: order.peer }).await;
    Ok(Json(json!({ "failure": outcome.err().map(|failure| format!("{failure:#}")) })))
}

/// The tick comes after the response, so only a caller can check that it did.
async fn ask_for_tick(_: Admin, cx: Context) {
    cx.bell().tick_at(cx.now());
}

fn same<T: PartialEq<U> + Debug, U: Debug>(found: T, expected: U) -> Result<()> {
    ensure!(found == expected, "found {found:?}, expected {expected:?}");
    Ok(())
}

/// Every byte value, in a pattern whose length no buffer's size is a multiple of.
fn pattern(length: usize) -> bytes::Bytes {
    (0..=u8::MAX).chain([0]).cycle().take(length).collect()
}
