//! The limit on how many reconciles run at once.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;

use crate::{FairSemaphore, Permit, Priority};

/// A shorter wait keeps its worker, since queueing again would cost more than it saves.
const SHORT_WAIT: Duration = Duration::from_millis(20);

/// Even a pool of one worker lets this many reconciles wait without it.
const MIN_WAITING: usize = 8;

/// A fixed number of workers, shared fairly between tenants.
#[derive(Clone, Debug)]
pub struct Workers {
    running: FairSemaphore,
    /// The permits of [`try_without_worker`].
    waiting: FairSemaphore,
}

struct Worker {
    workers: Workers,
    tenant: String,
    permit: Cell<Option<Permit>>,
}

tokio::task_local! {
    static WORKER: Worker;
}

impl Workers {
    /// A pool of this many workers.
    pub fn new(count: u16) -> Self {
        Self::with(FairSemaphore::new(count.into()), count.into())
    }

    /// As [`new`](Self::new), but one tenant may use all workers while no other waits.
    pub fn unreserved(count: usize) -> Self {
        Self::with(FairSemaphore::with_reserve(count, 0), count)
    }

    fn with(running: FairSemaphore, count: usize) -> Self {
        Self { running, waiting: FairSemaphore::new(count.max(MIN_WAITING)) }
    }

    /// Waits for a worker, and holds it while `work` runs, except inside [`without_worker`].
    pub async fn run<F: Future>(
        &self,
        tenant: &str,
        priority: Priority,
        work: impl FnOnce() -> F,
    ) -> F::Output {
        let permit = Cell::new(Some(self.running.acquire(tenant, priority).await));
        let worker = Worker { workers: self.clone(), tenant: tenant.to_owned(), permit };
        // The box keeps this future small while it only waits.
        WORKER.scope(worker, Box::pin(work())).await
    }
}

/// Awaits something that has a limit of its own, such as a download, and frees the caller's worker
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
    let permit = workers.running.acquire(&tenant, Priority::InProgress).await;
    WORKER.with(|worker| worker.permit.set(Some(permit)));
    output
}

/// As [`without_worker`], for a caller that holds much memory while it waits, such as a render's inputs. Only as many
/// callers as there are workers may wait like that. Any others keep their worker, so that no more are started.
pub async fn try_without_worker<F: Future>(wait: F) -> F::Output {
    let permit = WORKER
        .try_with(|worker| worker.workers.waiting.acquire(&worker.tenant, Priority::New).now_or_never());
    match permit {
        Ok(Some(_permit)) => without_worker(wait).await,
        _ => wait.await,
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_long_wait_frees_its_worker_and_takes_one_again() {
        let workers = Workers::new(1);
        let (finish, download) = oneshot::channel();
        let downloading = workers.run("shop", Priority::New, async || {
            without_worker(download).await.unwrap();
            workers.running.acquire("other", Priority::New).now_or_never().is_none()
        });
        let other = workers.run("shop", Priority::New, async || finish.send(()).unwrap());

        let (has_worker_again, ()) = tokio::join!(biased; downloading, other);

        assert!(has_worker_again);
    }

    #[tokio::test]
    async fn a_render_keeps_its_worker_when_too_many_wait_already() {
        let workers = Workers::new(1);
        let take = |permits: &FairSemaphore, tenant| permits.acquire(tenant, Priority::New).now_or_never();
        let _waiting: Vec<_> = std::iter::from_fn(|| take(&workers.waiting, "shop")).collect();
        let render = async {
            tokio::time::sleep(2 * SHORT_WAIT).await;
            take(&workers.running, "other").is_none()
        };

        assert!(workers.run("shop", Priority::New, || try_without_worker(render)).await);
    }
}
