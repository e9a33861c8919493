//! Tasks with a label each. The label comes back even from one that panics, so whatever it stood for can be released.

use std::collections::HashMap;

use tokio::task::{Id, JoinError, JoinSet};

pub(crate) struct Tasks<Label, Output> {
    set: JoinSet<Output>,
    labels: HashMap<Id, Label>,
}

impl<Label, Output: Send + 'static> Tasks<Label, Output> {
    pub(crate) fn new() -> Self {
        Self { set: JoinSet::new(), labels: HashMap::new() }
    }

    pub(crate) fn spawn(&mut self, label: Label, task: impl Future<Output = Output> + Send + 'static) {
        self.labels.insert(self.set.spawn(task).id(), label);
    }

    /// The labels of the tasks that have not been collected.
    pub(crate) fn labels(&self) -> impl Iterator<Item = &Label> {
        self.labels.values()
    }

    /// Waits for a task to end. `None` if there is no task. This method is cancel safe.
    pub(crate) async fn next(&mut self) -> Option<(Label, Result<Output, JoinError>)> {
        let ended = self.set.join_next_with_id().await?;
        self.labelled(ended)
    }

    /// Returns a task that has ended already, without waiting.
    pub(crate) fn try_next(&mut self) -> Option<(Label, Result<Output, JoinError>)> {
        let ended = self.set.try_join_next_with_id()?;
        self.labelled(ended)
    }

    fn labelled(&mut self, ended: Result<(Id, Output), JoinError>) -> Option<(Label, Result<Output, JoinError>)> {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        Some((self.labels.remove(&id)?, ended.map(|(_, output)| output)))
    }
}
