//! Sharing a cluster among a few neighbouring tests.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A cluster that runs for as long as any test holds it. One in a plain `static` would idle through the whole suite.
pub(crate) struct OnDemand<T> {
    start: fn() -> T,
    running: Mutex<Weak<T>>,
}

impl<T> OnDemand<T> {
    pub(crate) const fn new(start: fn() -> T) -> Self {
        Self { start, running: Mutex::new(Weak::new()) }
    }

    /// The one that is running, or else a new one.
    pub(crate) fn get(&self) -> Arc<T> {
        let mut running = self.running.lock();
        let cluster = running.upgrade().unwrap_or_else(|| Arc::new((self.start)()));
        *running = Arc::downgrade(&cluster);
        cluster
    }
}
