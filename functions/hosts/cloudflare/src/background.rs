//! The `Background` port: the runtime is told of each piece of work, and stays for it.

use std::rc::Rc;

use futures_util::future::BoxFuture;
use hookwake_core::ports;
use worker::send::SendWrapper;
use worker::{ScheduleContext, State};

pub(crate) enum Invocation {
    Request(worker::Context),
    Cron(ScheduleContext),
    /// Work goes on after the alarm has returned, so the next alarm need not wait for it.
    Alarm(Rc<State>),
}

pub(crate) struct Background(SendWrapper<Invocation>);

impl Background {
    pub(crate) fn of(invocation: Invocation) -> Self {
        Self(SendWrapper::new(invocation))
    }

    pub(crate) fn stay_for(&self, work: impl Future<Output = ()> + 'static) {
        match &*self.0 {
            Invocation::Request(request) => request.wait_until(work),
            Invocation::Cron(cron) => cron.wait_until(work),
            Invocation::Alarm(object) => object.wait_until(work),
        }
    }
}

impl ports::Background for Background {
    fn spawn(&self, work: BoxFuture<'static, ()>) {
        self.stay_for(work);
    }
}
