//! When passes run: one at a time for each key, and at a cost that does not grow with the number of keys.

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use tokio::task::JoinSet;
use tokio_util::time::{DelayQueue, delay_queue};

const AFTER_PANIC: Duration = Duration::from_mins(1);
/// Users give intervals, and a timer cannot be set for years.
const LONGEST_REST: Duration = Duration::from_hours(24 * 30);

/// A key that has no slot rests until it is woken.
enum Slot {
    Running { is_woken: bool },
    Resting(delay_queue::Key),
}

struct Queue<K, P> {
    pass: P,
    slots: HashMap<K, Slot>,
    running: JoinSet<(K, Option<Duration>)>,
    timers: DelayQueue<K>,
}

/// Runs a `pass` for each key that is `woken`, and again after the time that the pass returns. All wakes during a
/// pass merge into one more. Dropping this drops the passes.
pub(super) async fn run<K, F>(mut woken: impl Stream<Item = K> + Unpin, pass: impl Fn(K) -> F)
where
    K: Clone + Eq + Hash + Send + 'static,
    F: Future<Output = Option<Duration>> + Send + 'static,
{
    let mut queue = Queue { pass, slots: HashMap::new(), running: JoinSet::new(), timers: DelayQueue::new() };
    loop {
        tokio::select! {
            Some(key) = woken.next() => queue.wake(key),
            Some(Ok((key, again))) = queue.running.join_next() => queue.end(key, again),
            Some(due) = queue.timers.next() => queue.start(due.into_inner()),
            else => return,
        }
    }
}

impl<K, P, F> Queue<K, P>
where
    K: Clone + Eq + Hash + Send + 'static,
    P: Fn(K) -> F,
    F: Future<Output = Option<Duration>> + Send + 'static,
{
    fn wake(&mut self, key: K) {
        match self.slots.get_mut(&key) {
            Some(Slot::Running { is_woken }) => *is_woken = true,
            Some(Slot::Resting(timer)) => {
                self.timers.remove(timer);
                self.start(key);
            }
            None => self.start(key),
        }
    }

    fn start(&mut self, key: K) {
        self.slots.insert(key.clone(), Slot::Running { is_woken: false });
        let pass = AssertUnwindSafe((self.pass)(key.clone())).catch_unwind();
        self.running.spawn(pass.map(|ended| (key, ended.unwrap_or(Some(AFTER_PANIC)))));
    }

    fn end(&mut self, key: K, again: Option<Duration>) {
        if let Some(Slot::Running { is_woken: true }) = self.slots.remove(&key) {
            self.start(key);
        } else if let Some(rest) = again {
            let timer = self.timers.insert(key.clone(), rest.min(LONGEST_REST));
            self.slots.insert(key, Slot::Resting(timer));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::stream;
    use parking_lot::Mutex;

    use super::*;

    /// The keys of the passes that follow from some wakes. `again` is given a key's number of passes so far.
    async fn passes(wakes: &str, again: fn(usize) -> Option<Duration>) -> String {
        let log = Arc::new(Mutex::new(String::new()));
        let gate = Arc::new(tokio::sync::Semaphore::new(0));
        // No pass ends before all the wakes are in.
        let open = stream::once(async { gate.close() }).filter_map(async |()| None);
        run(Box::pin(stream::iter(wakes.chars()).chain(open)), |key| {
            let log = Arc::clone(&log);
            let gate = Arc::clone(&gate);
            async move {
                let _ = gate.acquire().await;
                log.lock().push(key);
                again(log.lock().matches(key).count())
            }
        })
        .await;
        let mut keys: Vec<_> = log.lock().chars().collect();
        keys.sort_unstable();
        keys.into_iter().collect()
    }

    #[tokio::test]
    async fn wakes_during_a_pass_merge_into_one_more() {
        assert_eq!(passes("abaaa", |_| None).await, "aab");
    }

    #[tokio::test]
    async fn a_pass_runs_again_when_it_asks_to() {
        assert_eq!(passes("ab", |count| (count < 3).then_some(Duration::from_millis(1))).await, "aaabbb");
    }

    #[tokio::test]
    async fn a_wake_ends_a_rest_however_long_and_outlasts_a_panic() {
        let (wake, woken) = futures::channel::mpsc::unbounded();
        let (started, mut starts) = futures::channel::mpsc::unbounded();
        let queue = run(woken, |panics: bool| {
            started.unbounded_send(panics).unwrap();
            async move { Some(Duration::MAX).inspect(|_| assert!(!panics)) }
        });
        let wakes = async {
            for key in [false, false, true, true] {
                wake.unbounded_send(key).unwrap();
                assert_eq!(starts.next().await, Some(key));
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            () = queue => panic!("the queue has ended"),
            () = wakes => {}
        }
    }
}
