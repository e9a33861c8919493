//! A short-lived cache of opened connectors, so that a burst of calls reads each from the store only once.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::ports::StoreError;
use crate::{Context, Timestamp};

/// How long an entry is kept. A change that another process makes can go unseen for this long.
const LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Recent(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    changes: u64,
    values: HashMap<String, (Timestamp, Arc<dyn Any + Send + Sync>)>,
}

impl Recent {
    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn forget(&self) {
        let mut kept = self.lock();
        *kept = Kept { changes: kept.changes + 1, values: HashMap::new() };
    }
}

impl Context {
    /// What `find` last gave for `key`, where one process sees every change. Elsewhere it asks each time.
    pub async fn recently_found<T: Any + Send + Sync>(
        &self,
        key: &str,
        find: impl Future<Output = Result<Option<T>, StoreError>>,
    ) -> Result<Option<Arc<T>>, StoreError> {
        let now = self.now();
        let (changes, last) = {
            let kept = self.recent().lock();
            (kept.changes, kept.values.get(key).filter(|(at, _)| (*at..*at + LIFE).contains(&now)).cloned())
        };
        if let Some(value) = last.and_then(|(_, value)| value.downcast().ok()) {
            return Ok(Some(value));
        }
        let Some(value) = find.await?.map(Arc::new) else { return Ok(None) };
        let mut kept = self.recent().lock();
        // If a connector changed during the read, the value may be out of date already.
        if self.host().is_one_process && kept.changes == changes {
            kept.values.insert(key.to_owned(), (now, value.clone()));
        }
        Ok(Some(value))
    }
}
