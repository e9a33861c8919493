//! The deliveries that the store holds, and the rules that each commit must keep for them.

use super::ports::TRAITS;
use super::world::Invariant::{Counted, Delivered, FairShare, PostedInOrder, SaidOnce};
use super::world::World;

#[derive(PartialEq)]
pub(super) struct Delivery {
    id: String,
    kind: String,
    endpoint: String,
    state: String,
    attempt: u32,
    needs_slot: bool,
    /// Every attempt before its last has a status, an error or an answer.
    are_attempts_counted: bool,
    is_last_attempt_lost: bool,
}

impl Delivery {
    pub(super) fn is_open(&self) -> bool {
        !matches!(&*self.state, "delivered" | "dead")
    }
}

/// In the order in which they were owed.
fn read(world: &World) -> Vec<Delivery> {
    let all = "
        SELECT id, kind, endpoint, state, attempt, state = 'parked' AND needs_slot,
               NOT EXISTS (SELECT 1 FROM delivery_attempts
                           WHERE delivery = key AND number < attempt AND coalesce(status, error, answer) IS NULL),
               EXISTS (SELECT 1 FROM delivery_attempts WHERE delivery = key AND number = attempt AND error LIKE '%cut short%')
        FROM deliveries ORDER BY key";
    world.database.select(all, |row| {
        Ok(Delivery {
            id: row.get(0)?,
            kind: row.get(1)?,
            endpoint: row.get(2)?,
            state: row.get(3)?,
            attempt: row.get(4)?,
            needs_slot: row.get(5)?,
            are_attempts_counted: row.get(6)?,
            is_last_attempt_lost: row.get(7)?,
        })
    })
}

/// After each commit.
pub(super) fn audit(world: &World) {
    let (stored, earlier) = (read(world), &mut *world.deliveries.lock().unwrap());
    for gone in earlier.iter().filter(|before| stored.iter().all(|delivery| delivery.id != before.id)) {
        world.require(!gone.is_open(), Delivered, format_args!("a {} is swept while it is owed", gone.kind));
    }
    for (place, delivery) in stored.iter().enumerate() {
        let Some(before) = earlier.iter().find(|before| before.id == delivery.id) else { continue };
        if before != delivery {
            check_change(world, before, delivery);
        }
        if before.attempt != delivery.attempt {
            check_start(world, delivery, &stored[..place], &stored);
        }
    }
    *earlier = stored;
}

fn check_change(world: &World, before: &Delivery, delivery: &Delivery) {
    let Delivery { kind, endpoint, state, .. } = delivery;
    if delivery.needs_slot {
        world.note("a delivery waits for a slot", endpoint);
    }
    if delivery.is_last_attempt_lost && !before.is_last_attempt_lost {
        world.note("a delivery's attempt is lost", endpoint);
    }
    let stands = before.is_open() || before.state == *state;
    world.require(stands, Delivered, format_args!("a {kind} that was {} is {state}", before.state));
    if state == "dead" && delivery.id.ends_with("_send") {
        world.note("a send fails", endpoint);
        check_unsent(world);
    }
}

fn check_start(world: &World, delivery: &Delivery, older: &[Delivery], all: &[Delivery]) {
    let Delivery { kind, endpoint, attempt, .. } = delivery;
    let uncounted = format_args!("attempt {attempt} at {endpoint} follows one that has no outcome");
    world.require(delivery.are_attempts_counted, Counted, uncounted);

    let is_first = kind != "chat" || !older.iter().any(|other| other.endpoint == *endpoint && other.is_open());
    world.require(is_first, PostedInOrder, format_args!("a post overtakes another in {endpoint}"));

    // There is one chat connector, and the callbacks of two connectors go to one origin.
    let slots = TRAITS.attempts_per_endpoint * if kind == "callback" { 2 } else { 1 };
    let under_way = all.iter().filter(|other| other.kind == *kind && other.state == "sending").count();
    world.require(under_way <= slots as usize, FairShare, format_args!("{under_way} of kind {kind} are under way"));
}

/// A run counts as having acted exactly while it has a message that may be out, or an approval.
fn check_unsent(world: &World) {
    let wrong = "
        SELECT channel FROM runs
        WHERE finished_at IS NULL AND NOT EXISTS (SELECT 1 FROM approvals WHERE run = runs.key AND decision = 'approved')
          AND has_acted != EXISTS (SELECT 1 FROM messages WHERE run = runs.id AND disposition = 'accepted')";
    for channel in world.database.select(wrong, |row| row.get::<_, String>(0)) {
        world.require(false, SaidOnce, format_args!("a run in {channel} is wrong about whether it has acted"));
    }
}
