//! What keeps a process from writing once another may lead.

use std::sync::Arc;

use http::{Response, StatusCode};
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio::time::Instant;

/// Lets writes through until a deadline, which the holder of a Lease keeps moving. It closes by itself, so
/// a process that was frozen or cut off writes nothing when it comes back.
#[derive(Clone)]
pub struct Fence(Arc<Shared>);

struct Shared {
    deadline: Mutex<Instant>,
    /// Each write holds a read lock until it has ended.
    writes: RwLock<()>,
    /// When a write last ended with no answer.
    unanswered: Mutex<Option<Instant>>,
}

impl Fence {
    pub(crate) fn open_until(deadline: Instant) -> Self {
        let deadline = Mutex::new(deadline);
        Self(Arc::new(Shared { deadline, writes: RwLock::default(), unanswered: Mutex::default() }))
    }

    pub(crate) fn deadline(&self) -> Instant {
        *self.0.deadline.lock()
    }

    pub(crate) fn move_to(&self, deadline: Instant) {
        *self.0.deadline.lock() = deadline;
    }

    /// Closes it, and waits for the writes that it has let through. Returns when one was last dropped or broke off,
    /// since that one may still land.
    pub(crate) async fn close(&self) -> Option<Instant> {
        self.move_to(Instant::now());
        drop(self.0.writes.write().await);
        *self.0.unanswered.lock()
    }

    /// Sends a write, unless the fence is closed.
    pub(crate) async fn admit<B, E>(
        &self,
        write: impl Future<Output = Result<Response<B>, E>>,
    ) -> Option<Result<Response<B>, E>> {
        let _shared_lock = self.0.writes.try_read().ok().filter(|_| Instant::now() < self.deadline())?;
        let mut in_flight = WriteInFlight { fence: &self.0, is_answered: false };
        let answer = write.await;
        // These codes only say that a proxy has stopped waiting. The write may still land.
        let is_inconclusive =
            |status| [StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT].contains(&status);
        in_flight.is_answered = answer.as_ref().is_ok_and(|answer| !is_inconclusive(answer.status()));
        Some(answer)
    }
}

struct WriteInFlight<'a> {
    fence: &'a Shared,
    is_answered: bool,
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            *self.fence.unanswered.lock() = Some(Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    type Answer = Result<Response<()>, ()>;

    fn answered(status: u16) -> impl Future<Output = Answer> {
        ready(Ok(Response::builder().status(status).body(()).unwrap()))
    }

    fn open() -> Fence {
        Fence::open_until(Instant::now() + Duration::from_hours(1))
    }

    #[tokio::test]
    async fn a_closed_fence_admits_nothing_and_reports_no_answered_write() {
        let fence = open();
        assert!(fence.admit(answered(409)).await.is_some());

        assert_eq!(fence.close().await, None);

        assert!(fence.admit(answered(200)).await.is_none());
    }

    #[tokio::test]
    async fn a_write_that_was_dropped_broke_off_or_timed_out_may_still_land() {
        let dropped = open();
        let broken = open();
        let late = open();

        assert!(dropped.admit(pending::<Answer>()).now_or_never().is_none());
        broken.admit(ready(Answer::Err(()))).await;
        late.admit(answered(504)).await;

        for fence in [dropped, broken, late] {
            assert!(fence.close().await.is_some());
        }
    }
}
