//! The `Bell` port, as far as the host's `BellKind` promises, and the waits that are built on it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join;
use hookwake_core::BellKind;
use hookwake_core::ids::MessageId;
use hookwake_core::ports::Topic;

use crate::Bench;
use crate::clock::lasts;

pub(crate) async fn a_wait_without_its_ring_lasts_to_its_limit(bench: &Bench) -> Result<()> {
    let bell = bench.cx.bell();
    let mut listener = bell.listen(&new_topic(bench)).await;
    bell.ring(&new_topic(bench));
    bell.ring(&Topic::Work);
    let flow = lasts(bench, 400..3_000, listener.wait(Duration::from_millis(400))).await?;
    ensure!(flow.is_continue(), "the wait says that the host is stopping");
    Ok(())
}

pub(crate) async fn every_listener_hears_a_ring_unless_the_bell_is_absent(bench: &Bench) -> Result<()> {
    let (bell, topic) = (bench.cx.bell(), new_topic(bench));
    let (mut first, mut second) = (bell.listen(&topic).await, bell.listen(&topic).await);
    bell.ring(&topic);
    let (limit, millis) = match bench.cx.host().bell {
        BellKind::Internal | BellKind::Socket => (Duration::from_secs(10), 0..5_000),
        BellKind::Absent => (Duration::from_millis(300), 300..3_000),
    };
    lasts(bench, millis, join(first.wait(limit), second.wait(limit))).await.map(drop)
}

pub(crate) async fn a_waiting_request_soon_sees_a_change(bench: &Bench) -> Result<()> {
    let (cx, topic, changed) = (&bench.cx, new_topic(bench), AtomicBool::new(false));
    let change = async {
        cx.clock().sleep(Duration::from_millis(300)).await;
        changed.store(true, Ordering::Relaxed);
        cx.bell().ring(&topic);
    };
    let poll = || async { Ok(changed.load(Ordering::Relaxed)) };
    let wait = cx.poll_until(&topic, Duration::from_secs(60), poll, |changed| *changed);
    // A wait that counts on a ring and gets none looks again only after a sixteenth of its limit.
    let (seen, ()) = lasts(bench, 300..1_500, join(wait, change)).await?;
    ensure!(seen?, "the wait ended without the change");
    Ok(())
}

pub(crate) async fn a_wait_polls_at_most_20_times_unless_the_bell_is_absent(bench: &Bench) -> Result<()> {
    let (cx, topic, polls) = (&bench.cx, new_topic(bench), AtomicU32::new(0));
    let poll = || async {
        cx.bell().ring(&topic);
        Ok(polls.fetch_add(1, Ordering::Relaxed) + 1)
    };
    let polls = cx.poll_until(&topic, Duration::from_secs(20), poll, |polls| *polls > 20).await?;
    ensure!((polls > 20) == (cx.host().bell == BellKind::Absent), "it polled {polls} times");
    Ok(())
}

fn new_topic(bench: &Bench) -> Topic {
    Topic::Answer(MessageId::generate(bench.cx.now()))
}
