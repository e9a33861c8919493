//! Tasks on one thread, in time that passes only when all of them wait.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;

/// Time is in milliseconds.
pub(super) const SECOND: i64 = 1000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// What a task crashes or sleeps with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Machine {
    Gateway,
    Runner(usize),
    Outside,
}

struct Task {
    machine: Machine,
    waker: Waker,
    /// Taken out while it is polled.
    work: Option<BoxFuture<'static, ()>>,
}

#[derive(Default)]
struct State {
    now: i64,
    last_id: u64,
    current: u64,
    tasks: BTreeMap<u64, Task>,
    timers: BTreeMap<i64, Vec<Waker>>,
    asleep_until: BTreeMap<Machine, i64>,
}

#[derive(Default)]
pub(super) struct Scheduler {
    state: Mutex<State>,
    woken: Arc<Mutex<VecDeque<u64>>>,
}

struct Alarm(u64, Weak<Mutex<VecDeque<u64>>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        if let Some(woken) = self.1.upgrade() {
            woken.lock().unwrap().push_back(self.0);
        }
    }
}

impl Scheduler {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn now(&self) -> i64 {
        self.state().now
    }

    pub(super) fn spawn(&self, machine: Machine, work: impl Future<Output = ()> + Send + 'static) {
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        let waker = Waker::from(Arc::new(Alarm(id, Arc::downgrade(&self.woken))));
        waker.wake_by_ref();
        state.tasks.insert(id, Task { machine, waker, work: Some(Box::pin(work)) });
    }

    pub(super) async fn until(&self, at: i64) {
        let mut is_set = false;
        poll_fn(|cx| {
            let mut state = self.state();
            if state.now >= at {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut is_set, true) {
                state.timers.entry(at).or_default().push(cx.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    pub(super) async fn sleep(&self, time: i64) {
        self.until(self.now() + time).await;
    }

    pub(super) async fn within<T>(&self, time: i64, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.sleep(time) => None,
            output = work => Some(output),
        }
    }

    /// Every clock jumps, with each task wherever it is.
    pub(super) fn jump(&self, time: i64) {
        self.state().now += time;
    }

    pub(super) fn suspend(&self, machine: Machine, time: i64) {
        let until = self.now() + time;
        self.state().asleep_until.insert(machine, until);
    }

    pub(super) fn crash(&self, machine: Machine) {
        self.state().tasks.retain(|_, task| task.machine != machine);
    }

    /// Drops the task that calls it, and so never returns.
    pub(super) async fn vanish<T>(&self) -> T {
        let current = self.state().current;
        self.state().tasks.remove(&current);
        std::future::pending().await
    }

    /// Drops the tasks that are left when `is_over`.
    pub(super) fn run(&self, is_over: impl Fn() -> bool) {
        while !is_over() {
            let woken = self.woken.lock().unwrap().pop_front();
            match woken {
                Some(id) => self.poll(id),
                None => {
                    let mut state = self.state();
                    let (at, wakers) = state.timers.pop_first().expect("every task waits for ever");
                    state.now = state.now.max(at);
                    wakers.into_iter().for_each(Waker::wake);
                }
            }
        }
        self.state().tasks.clear();
    }

    fn poll(&self, id: u64) {
        let (mut work, waker) = {
            let state = &mut *self.state();
            let Some(task) = state.tasks.get_mut(&id) else { return };
            if let Some(until) = state.asleep_until.get(&task.machine).filter(|until| **until > state.now) {
                return state.timers.entry(*until).or_default().push(task.waker.clone());
            }
            state.current = id;
            (task.work.take().unwrap(), task.waker.clone())
        };
        if work.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            self.state().tasks.remove(&id);
        } else if let Some(task) = self.state().tasks.get_mut(&id) {
            task.work = Some(work);
        }
    }
}
