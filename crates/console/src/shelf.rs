//! Answers that are slow to get and slow to change, kept for a while.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use crate::reply::Result;

const KEPT_FOR: Duration = Duration::from_mins(2);

pub(crate) struct TtlCache<T> {
    room: usize,
    entries: Mutex<VecDeque<Entry<T>>>,
}

struct Entry<T> {
    key: String,
    asked: Instant,
    answer: Shared<BoxFuture<'static, Result<T>>>,
}

impl<T: Clone + Send + Sync + 'static> TtlCache<T> {
    pub(crate) fn new(room: usize) -> Self {
        Self { room, entries: Mutex::default() }
    }

    /// Runs `fetch` unless `key` has been answered or is being answered. It goes on if the caller gives up, so that a
    /// second look finds what took too long for the first. A failure is not kept.
    pub(crate) async fn get(
        &self,
        key: String,
        fetch: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let answer = {
            let mut entries = self.entries.lock();
            entries.retain(|it| it.asked.elapsed() < KEPT_FOR && it.answer.peek().is_none_or(Result::is_ok));
            if let Some(entry) = entries.iter().find(|entry| entry.key == key) {
                entry.answer.clone()
            } else {
                let answer = fetch.boxed().shared();
                tokio::spawn(answer.clone());
                entries.push_front(Entry { key, asked: Instant::now(), answer: answer.clone() });
                entries.truncate(self.room);
                answer
            }
        };
        answer.await
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::reply::Problem;

    #[tokio::test]
    async fn an_answer_is_kept_though_its_caller_gave_up_and_a_failure_is_not() {
        let shelf = TtlCache::new(2);
        let (send, slow) = tokio::sync::oneshot::channel();
        assert!(shelf.get("a".into(), ready(Err(Problem::invalid("no")))).await.is_err());
        assert_eq!(shelf.get("a".into(), async { slow.await.unwrap() }).now_or_never(), None);

        send.send(Ok(1)).unwrap();

        assert_eq!(shelf.get("a".into(), ready(Ok(2))).await, Ok(1));
    }
}
