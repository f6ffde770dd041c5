//! The limit on how many reconciles run at once.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use crate::{FairSemaphore, Permit, Priority};

/// A shorter wait keeps its worker, since queueing again would cost more than it saves.
const SHORT_WAIT: Duration = Duration::from_millis(20);

/// A fixed number of workers, shared fairly between tenants.
#[derive(Clone, Debug)]
pub struct Workers(FairSemaphore);

struct Worker {
    workers: FairSemaphore,
    tenant: String,
    permit: Cell<Option<Permit>>,
}

tokio::task_local! {
    static WORKER: Worker;
}

impl Workers {
    /// A pool of this many workers.
    pub fn new(count: u16) -> Self {
        Self(FairSemaphore::new(count.into()))
    }

    /// As [`new`](Self::new), but one tenant may use all workers while no other waits.
    pub fn unreserved(count: usize) -> Self {
        Self(FairSemaphore::with_reserve(count, 0))
    }

    /// Waits for a worker, and holds it while `work` runs, except inside [`without_worker`].
    pub async fn run<F: Future>(
        &self,
        tenant: &str,
        priority: Priority,
        work: impl FnOnce() -> F,
    ) -> F::Output {
        let permit = Cell::new(Some(self.0.acquire(tenant, priority).await));
        let worker = Worker { workers: self.0.clone(), tenant: tenant.to_owned(), permit };
        // The box keeps this future small while it only waits.
        WORKER.scope(worker, Box::pin(work())).await
    }
}

/// Awaits something that has a limit of its own, such as a download or a render, and frees the caller's worker
/// meanwhile. The caller has a worker again when this returns. Outside [`Workers::run`] it only awaits.
pub async fn without_worker<F: Future>(wait: F) -> F::Output {
    let mut wait = pin!(wait);
    if let Ok(output) = tokio::time::timeout(SHORT_WAIT, &mut wait).await {
        return output;
    }
    let release =
        |worker: &Worker| worker.permit.take().map(|_| (worker.workers.clone(), worker.tenant.clone()));
    let Ok(Some((workers, tenant))) = WORKER.try_with(release) else { return wait.await };
    let output = wait.await;
    let permit = workers.acquire(&tenant, Priority::InProgress).await;
    WORKER.with(|worker| worker.permit.set(Some(permit)));
    output
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_long_wait_frees_its_worker_and_takes_one_again() {
        let workers = Workers::new(1);
        let (finish, download) = oneshot::channel();
        let downloading = workers.run("shop", Priority::New, async || {
            without_worker(download).await.unwrap();
            workers.0.acquire("other", Priority::New).now_or_never().is_none()
        });
        let other = workers.run("shop", Priority::New, async || finish.send(()).unwrap());

        let (has_worker_again, ()) = tokio::join!(biased; downloading, other);

        assert!(has_worker_again);
    }
}
