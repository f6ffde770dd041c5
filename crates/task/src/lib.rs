//! What every asynchronous task needs: a [`Backoff`] between retries, a [`Clock`] that tests can move, a thread for
//! [`blocking`] work, and [`Workers`] that tenants share fairly.

mod backoff;
mod clock;
mod fair;
mod workers;

pub use self::backoff::Backoff;
pub use self::clock::Clock;
pub use self::fair::{FairSemaphore, Permit, Priority};
pub use self::workers::{Workers, try_without_worker, without_worker};

/// Runs work whose cost grows with its input on a thread of its own, so that other tasks are not held up.
///
/// A panic in `work` continues in the caller. Dropping the future does not stop `work`.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
