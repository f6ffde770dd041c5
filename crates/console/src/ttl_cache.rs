//! A small cache, with a time limit, for results that are slow to fetch and seldom change.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use crate::reply::Result;

const TTL: Duration = Duration::from_mins(2);

pub(crate) struct TtlCache<T> {
    capacity: usize,
    entries: Mutex<VecDeque<Entry<T>>>,
}

struct Entry<T> {
    key: String,
    started: Instant,
    result: Shared<BoxFuture<'static, Result<T>>>,
}

impl<T: Clone + Send + Sync + 'static> TtlCache<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default() }
    }

    /// Runs `fetch` unless `key` is cached or is already being fetched. The fetch continues if the caller gives up, so
    /// that a later request finds a result that took too long for the first. Errors are not cached.
    pub(crate) async fn get(
        &self,
        key: String,
        fetch: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let result = {
            let mut entries = self.entries.lock();
            entries.retain(|entry| {
                entry.started.elapsed() < TTL && entry.result.peek().is_none_or(Result::is_ok)
            });
            if let Some(entry) = entries.iter().find(|entry| entry.key == key) {
                entry.result.clone()
            } else {
                let result = fetch.boxed().shared();
                tokio::spawn(result.clone());
                entries.push_front(Entry { key, started: Instant::now(), result: result.clone() });
                entries.truncate(self.capacity);
                result
            }
        };
        result.await
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::reply::Problem;

    #[tokio::test]
    async fn an_answer_is_kept_though_its_caller_gave_up_and_a_failure_is_not() {
        let cache = TtlCache::new(2);
        let (send, slow) = tokio::sync::oneshot::channel();
        assert!(cache.get("a".into(), ready(Err(Problem::invalid("no")))).await.is_err());
        assert_eq!(cache.get("a".into(), async { slow.await.unwrap() }).now_or_never(), None);

        send.send(Ok(1)).unwrap();

        assert_eq!(cache.get("a".into(), ready(Ok(2))).await, Ok(1));
    }
}
