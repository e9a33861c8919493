//! Which of a runner's agents can take a run now. What keeps one from it is reported once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hookwake_core::Secret;
use hookwake_core::ids::{AgentName, RunId};
use hookwake_runs::protocol::{Caps, Claim, MOST_RUNS_A_CLAIM};

use crate::agent::Unavailable;
use crate::backoff::Backoff;
use crate::settings::Settings;

pub(super) struct Roster {
    concurrency: u32,
    seats: BTreeMap<AgentName, Seat>,
    /// Agents that have work and that this runner lacks.
    strangers: BTreeSet<AgentName>,
    /// What the gateway last said that it holds agents for.
    held: BTreeMap<AgentName, String>,
}

struct Seat {
    caps: Caps,
    concurrency: u32,
    running: u32,
    is_being_checked: bool,
    /// The last problem, until a run shows that it is gone.
    problem: Option<Unavailable>,
    /// What the gateway is told. Unlike `problem`, it is gone once the check that found it passes.
    reported: Option<Unavailable>,
    last_check_failed: bool,
    rechecks: Backoff,
}

impl Seat {
    fn room(&self) -> u32 {
        match self.problem {
            _ if self.is_being_checked => 0,
            // One run finds out, while the others stay untouched.
            Some(_) => 1_u32.saturating_sub(self.running),
            None => self.concurrency.saturating_sub(self.running),
        }
    }

    /// Returns when to check again, unless a check is on its way.
    fn set_aside(&mut self, name: &AgentName, problem: Unavailable) -> Option<Duration> {
        if self.problem.as_ref() != Some(&problem) {
            report(name, &problem);
        }
        self.reported = Some(problem.clone());
        self.problem = Some(problem);
        (!std::mem::replace(&mut self.is_being_checked, true)).then(|| self.rechecks.next())
    }
}

impl Roster {
    /// Every agent starts out waiting for its first check.
    pub(super) fn new(settings: &Settings) -> Self {
        let seats = settings.agents.iter().map(|(name, agent)| {
            let rechecks = recheck_pauses();
            let seat = Seat {
                caps: agent.caps,
                concurrency: agent.concurrency,
                running: 0,
                is_being_checked: true,
                problem: None,
                reported: None,
                last_check_failed: false,
                rechecks,
            };
            (name.clone(), seat)
        });
        Self {
            concurrency: settings.concurrency,
            seats: seats.collect(),
            strangers: BTreeSet::new(),
            held: BTreeMap::new(),
        }
    }

    /// How many more runs the runner as a whole may have.
    fn room(&self) -> u32 {
        self.concurrency.saturating_sub(self.seats.values().map(|seat| seat.running).sum())
    }

    pub(super) fn is_full(&self) -> bool {
        self.room() == 0 || self.seats.values().all(|seat| seat.room() == 0)
    }

    pub(super) fn claim(&self, settings: &Settings, running: Vec<RunId>, attempts: BTreeMap<RunId, u32>) -> Claim {
        let unavailable = self.seats.iter().filter_map(|(name, seat)| Some((name.clone(), seat.reported.clone()?.0)));
        Claim {
            claim_id: Secret::generate("").expose().to_owned(),
            runner: settings.name.clone(),
            agents: self.seats.iter().map(|(name, seat)| (name.clone(), seat.room())).collect(),
            limit: self.room().min(MOST_RUNS_A_CLAIM),
            caps: self.caps(),
            running,
            attempts: Some(attempts),
            lease_seconds: settings.lease,
            unavailable: unavailable.collect(),
            settings_digest: Some(settings.digest.clone()),
        }
    }

    pub(super) fn caps(&self) -> BTreeMap<AgentName, Caps> {
        let capped = self.seats.iter().filter(|(_, seat)| seat.caps != Caps::default());
        capped.map(|(name, seat)| (name.clone(), seat.caps)).collect()
    }

    pub(super) fn note_held(&mut self, held: BTreeMap<AgentName, String>) {
        for (_, reason) in held.iter().filter(|(name, reason)| self.held.get(*name) != Some(reason)) {
            tracing::warn!("work stays queued: {reason}");
        }
        self.held = held;
    }

    /// Agents whose work is no reason to claim.
    pub(super) fn unwanted(&self) -> Vec<AgentName> {
        let full = self.seats.iter().filter(|(_, seat)| seat.room().min(self.room()) == 0).map(|(name, _)| name);
        full.chain(&self.strangers).cloned().collect()
    }

    pub(super) fn note_strangers(&mut self, names: Vec<AgentName>) {
        for name in names.into_iter().filter(|name| self.strangers.insert(name.clone())) {
            report(&name, &Unavailable::unknown(&name));
        }
    }

    pub(super) fn problem(&self, name: &AgentName) -> Option<&Unavailable> {
        self.seats.get(name)?.problem.as_ref()
    }

    pub(super) fn started(&mut self, name: &AgentName) {
        if let Some(seat) = self.seats.get_mut(name) {
            seat.running += 1;
        }
    }

    /// Returns when to check the agent, if it needs that.
    pub(super) fn ended(&mut self, name: &AgentName, problem: Option<Unavailable>) -> Option<Duration> {
        let seat = self.seats.get_mut(name)?;
        seat.running -= 1;
        if let Some(problem) = problem {
            return seat.set_aside(name, problem);
        }
        if !seat.is_being_checked && seat.problem.take().is_some() {
            tracing::info!(agent = %name, "agent works again");
            seat.reported = None;
            seat.rechecks.reset();
        }
        None
    }

    /// Returns when to check the agent again, if it needs that.
    pub(super) fn checked(&mut self, name: &AgentName, verdict: Result<(), Unavailable>) -> Option<Duration> {
        let seat = self.seats.get_mut(name)?;
        seat.is_being_checked = false;
        if std::mem::replace(&mut seat.last_check_failed, verdict.is_err()) {
            seat.reported = None;
        }
        seat.set_aside(name, verdict.err()?)
    }
}

pub(super) fn recheck_pauses() -> Backoff {
    Backoff::new(Duration::from_secs(1), Duration::from_secs(60))
}

fn report(name: &AgentName, problem: &Unavailable) {
    tracing::warn!("agent {name} cannot run, so its work stays queued: {problem}");
}
