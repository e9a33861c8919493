//! The `Background` port on tokio, and the running of tasks that may compute for long.

use std::cell::Cell;
use std::future::poll_fn;
use std::num::NonZero;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::ready;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use hookwake_core::ports::Background;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;
use tokio_util::sync::PollSemaphore;

tokio::task_local! {
    static IS_OFFLOADED: Cell<bool>;
}

/// One permit for each core. More threads that compute would only take time from those that answer requests.
static CORES: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)).into());

pub(crate) struct Tasks;

#[async_trait]
impl Background for Tasks {
    fn spawn(&self, work: BoxFuture<'static, ()>) {
        tokio::spawn(offloadable(work));
    }

    async fn offload(&self) {
        let has_workers = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        if has_workers && IS_OFFLOADED.try_with(|flag| flag.replace(true)).is_ok_and(|was_offloaded| !was_offloaded) {
            tokio::task::yield_now().await;
        }
    }
}

/// Runs `work`. Once that has called [`Background::offload`], tokio hands this thread's other tasks to
/// another thread before each further step of it.
pub(crate) async fn offloadable<T>(work: impl Future<Output = T>) -> T {
    let (mut work, mut cores) = (pin!(work), None);
    let steps = poll_fn(|task| {
        if !IS_OFFLOADED.with(Cell::get) {
            return work.as_mut().poll(task);
        }
        let _core = ready!(cores.get_or_insert_with(|| PollSemaphore::new(CORES.clone())).poll_acquire(task));
        tokio::task::block_in_place(|| work.as_mut().poll(task))
    });
    IS_OFFLOADED.scope(Cell::new(false), steps).await
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn another_task_runs_while_an_offloaded_one_holds_its_thread() {
        let (sender, receiver) = mpsc::channel();
        let heavy = tokio::spawn(offloadable(async move {
            Tasks.offload().await;
            tokio::spawn(async move { sender.send(()) });
            receiver.recv_timeout(Duration::from_secs(60))
        }));

        assert_eq!(heavy.await.unwrap(), Ok(()));
    }
}
