//! The limit on passes at once.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Work that is under way goes before work that has not begun. Otherwise a thousand releases would all begin before
/// the first could end, each holding its manifest in memory and its timeout running.
pub(crate) struct Workers {
    all: Arc<Semaphore>,
    /// Fresh work queues here first, so that little of it is ever in the queue for `all`.
    for_fresh_work: Arc<Semaphore>,
}

/// Held for one pass.
pub(crate) struct Worker {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    Fresh,
    UnderWay,
}

impl Workers {
    pub(crate) fn new(count: u16) -> Self {
        let permits = || Arc::new(Semaphore::new(count.into()));
        Self { all: permits(), for_fresh_work: permits() }
    }

    pub(crate) async fn take(&self, urgency: Urgency) -> Worker {
        let acquire = async |permits: &Arc<Semaphore>| Arc::clone(permits).acquire_owned().await.ok();
        let admission = if urgency == Urgency::Fresh { acquire(&self.for_fresh_work).await } else { None };
        Worker { _permits: [acquire(&self.all).await, admission] }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn work_under_way_overtakes_fresh_work_and_both_get_their_turn() {
        let workers = Workers::new(1);
        let busy = workers.take(Urgency::Fresh).await;
        let mut fresh = pin!(workers.take(Urgency::Fresh));
        let mut under_way = pin!(workers.take(Urgency::UnderWay));
        assert!(poll!(&mut fresh).is_pending() && poll!(&mut under_way).is_pending());

        drop(busy);

        assert!(poll!(&mut fresh).is_pending());
        drop(under_way.await);
        assert!(poll!(&mut fresh).is_ready());
    }
}
