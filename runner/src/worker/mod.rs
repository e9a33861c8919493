//! The runner: it claims runs from a gateway, runs their agents, and hands in the results.
//!
//! It only ever calls out. It claims nothing while it holds a result that the gateway lacks.

mod attempt;
mod results;
mod roster;
mod ticker;

use std::collections::BTreeMap;
use std::mem::Discriminant;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use hookwake_core::ids::{AgentName, RunId};
use hookwake_runs::protocol::{Claim, Claimed, MOST_RUNS_A_CLAIM, Wait};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use attempt::Attempted;
use results::Held;
pub(crate) use results::Results;
use roster::Roster;
use ticker::Ticker;

use crate::agent::{Agent, Stop, Unavailable};
use crate::backoff::Backoff;
use crate::bridge::Bridges;
use crate::client::{CallError, Client, PATIENCE};
use crate::moment::Moment;
use crate::settings::Settings;
use crate::shutdown::Shutdown;
use crate::wake::Wake;

/// What a stopping runner allows a call that is under way.
const LAST_CALL: Duration = Duration::from_secs(2);
/// A wait that a run's end cuts short costs a request and a connection, so a full runner begins it this late.
const QUICK_RUN: Duration = Duration::from_millis(100);

/// What all of a runner's tasks share.
struct Runner {
    client: Client,
    settings: Settings,
    results: Results,
    shutdown: Shutdown,
}

impl Runner {
    fn agent(&self, name: &AgentName) -> Result<&Agent, Unavailable> {
        self.settings.agents.get(name).ok_or_else(|| Unavailable::unknown(name))
    }
}

/// What a task came back with.
enum News {
    Checked(AgentName, Result<(), Unavailable>),
    Attempted(AgentName, RunId, Attempted),
}

struct Worker {
    runner: Arc<Runner>,
    roster: Roster,
    wake: Wake,
    ticker: Ticker,
    tasks: JoinSet<News>,
    /// What kills each agent that is running.
    running: BTreeMap<RunId, CancellationToken>,
    unsent: Vec<Held>,
    /// Sent again as it is until it is answered, since it may have leased runs.
    unanswered: Option<Claim>,
    link: Link,
}

/// Works until `shutdown`.
pub(crate) async fn work(client: Client, mut settings: Settings, results: Results, shutdown: Shutdown) -> Result<()> {
    let bridges = Bridges::start(&client, &mut settings)?;
    let mut worker = Worker {
        roster: Roster::new(&settings),
        wake: Wake::new(client.clone(), settings.poll, "/runner/v1/wait".to_owned()),
        ticker: Ticker::new(client.clone()),
        tasks: JoinSet::new(),
        running: BTreeMap::new(),
        unsent: results.left_over()?,
        unanswered: None,
        link: Link::default(),
        runner: Arc::new(Runner { client, settings, results, shutdown }),
    };
    let mut forgetting = JoinSet::new();
    forgetting.spawn(keep_forgetting(worker.runner.clone()));
    let draining = worker.runner.shutdown.draining.clone();
    for name in worker.runner.settings.agents.keys().cloned().collect::<Vec<_>>() {
        worker.check_after(Duration::ZERO, name);
    }
    while !draining.is_cancelled() {
        if let Some(Err(error)) = last_call(&worker.runner.shutdown.clone(), worker.round()).await {
            let pause = worker.link.failed(&error);
            draining.run_until_cancelled(Moment::now().after(pause)).await;
        }
    }
    worker.drain().await;
    // Only now: the last runs may still have sent through them.
    bridges.stop().await;
    Ok(())
}

/// Drops the conversations that have been idle too long.
async fn keep_forgetting(runner: Arc<Runner>) {
    while let Some(pause) = runner.settings.agents.values().filter_map(Agent::forget_idle).min() {
        Moment::now().after(pause).await;
    }
}

/// Lets `call` go on a little into a shutdown, and no longer.
async fn last_call<T>(shutdown: &Shutdown, call: impl Future<Output = T>) -> Option<T> {
    let overdue = async {
        shutdown.draining.cancelled().await;
        tokio::time::sleep(LAST_CALL).await;
    };
    tokio::select! {
        output = call => Some(output),
        () = overdue => None,
    }
}

impl Worker {
    /// Hands in, claims, and waits for a reason to do so again.
    async fn round(&mut self) -> Result<(), CallError> {
        while let Some(Ok(news)) = self.tasks.try_join_next() {
            self.take(news);
        }
        self.hand_in().await?;
        let may_be_more = self.claim().await?;
        if !may_be_more {
            let (ignored_agents, caps) = (self.roster.unwanted(), self.roster.caps());
            let wait = Wait {
                runner: Some(self.runner.settings.name.clone()),
                ignored_agents,
                caps,
                running: self.running.keys().cloned().collect(),
                seconds: 0,
            };
            let (is_full, wake) = (self.roster.is_full(), &mut self.wake);
            let woken = async {
                if is_full {
                    tokio::time::sleep(QUICK_RUN).await;
                }
                wake.wait(wait).await
            };
            tokio::select! {
                Some(Ok(news)) = self.tasks.join_next() => self.take(news),
                woken = woken => woken?,
                () = self.runner.shutdown.draining.cancelled() => {}
            }
        }
        self.link.backoff.reset();
        Ok(())
    }

    async fn hand_in(&mut self) -> Result<(), CallError> {
        let Runner { results, client, .. } = &*self.runner;
        let mut verdicts = join_all(self.unsent.iter().map(|held| results.hand_in(client, held))).await.into_iter();
        let mut failure = None;
        self.unsent.retain(|_| verdicts.next().and_then(Result::err).map(|error| failure = Some(error)).is_some());
        failure.map_or(Ok(()), Err)
    }

    /// Returns whether there may be more to claim at once.
    async fn claim(&mut self) -> Result<bool, CallError> {
        let is_repeat = self.unanswered.is_some();
        let running = self.running.keys().cloned().collect();
        let claim = self.unanswered.get_or_insert_with(|| self.roster.claim(&self.runner.settings, running));
        let asked_at = Moment::now();
        let claimed: Claimed = self.runner.client.post("/runner/v1/claim", claim, PATIENCE).await?;
        let is_full = claimed.runs.len() >= MOST_RUNS_A_CLAIM as usize;
        self.unanswered = None;
        self.link.works(&self.runner.client);
        self.wake.follow(claimed.bell_socket);
        self.ticker.follow(&claimed);
        self.roster.note_strangers(claimed.other_agents);
        self.roster.note_held(claimed.held);
        for (id, kill) in claimed.cancelled.iter().filter_map(|id| self.running.remove_entry(id)) {
            tracing::info!(run = %id, "run cancelled");
            kill.cancel();
        }
        for run in claimed.runs {
            let (runner, name, id) = (self.runner.clone(), run.agent.clone(), run.id.clone());
            let stop = Stop { runner: runner.shutdown.clone(), ..Stop::default() };
            self.roster.started(&name);
            // A repeated claim can bring a run that was cancelled since the first.
            if claimed.cancelled.contains(&id) {
                stop.lease_lost.cancel();
            } else {
                self.running.insert(id.clone(), stop.lease_lost.clone());
            }
            self.tasks
                .spawn(async move { News::Attempted(name, id, attempt::attempt(&runner, run, asked_at, stop).await) });
        }
        Ok(is_full || is_repeat)
    }

    fn take(&mut self, news: News) {
        let (name, recheck) = match news {
            News::Checked(name, verdict) => (name.clone(), self.roster.checked(&name, verdict)),
            News::Attempted(name, id, Attempted { unsent, unavailable }) => {
                self.running.remove(&id);
                self.unsent.extend(unsent);
                (name.clone(), self.roster.ended(&name, unavailable))
            }
        };
        if let Some(pause) = recheck {
            self.check_after(pause, name);
        }
    }

    /// A verdict that is already known is no news: news makes the runner claim.
    fn check_after(&mut self, mut pause: Duration, name: AgentName) {
        let (runner, known) = (self.runner.clone(), self.roster.problem(&name).cloned());
        self.tasks.spawn(async move {
            let check = async {
                let mut pauses = roster::recheck_pauses();
                loop {
                    Moment::now().after(pause).await;
                    match runner.agent(&name)?.check().await {
                        Err(problem) if Some(&problem) == known.as_ref() => pause = pauses.next(),
                        verdict => return verdict,
                    }
                }
            };
            let verdict = runner.shutdown.draining.run_until_cancelled(check).await;
            News::Checked(name, verdict.unwrap_or(Ok(())))
        });
    }

    async fn drain(&mut self) {
        let mut is_reachable = true;
        loop {
            is_reachable = is_reachable && tokio::time::timeout(LAST_CALL, self.hand_in()).await.is_ok();
            match self.tasks.join_next().await {
                Some(Ok(News::Attempted(_, _, attempted))) => self.unsent.extend(attempted.unsent),
                Some(_) => {}
                None => break,
            }
        }
        if !self.unsent.is_empty() {
            tracing::warn!(results = self.unsent.len(), "results are kept on disk until this runner starts again");
        }
    }
}

/// The state of the connection, so that an outage is reported once and not at every try.
struct Link {
    is_up: bool,
    reported: Option<Discriminant<CallError>>,
    backoff: Backoff,
}

impl Default for Link {
    fn default() -> Self {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
        Self { is_up: false, reported: None, backoff }
    }
}

impl Link {
    fn works(&mut self, client: &Client) {
        self.reported = None;
        if !std::mem::replace(&mut self.is_up, true) {
            tracing::info!(gateway = %client.address(), "runner connected");
        }
    }

    /// Returns how long to pause.
    fn failed(&mut self, error: &CallError) -> Duration {
        self.is_up = false;
        let kind = std::mem::discriminant(error);
        if self.reported.replace(kind) != Some(kind) {
            tracing::warn!("{error}. Work stays queued, and this runner keeps trying");
        }
        self.backoff.next()
    }
}
