//! The time, as code that decides on timeouts reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

/// The system's clock, which a test can move forward instead of waiting. Clones show the same time.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    ahead: Arc<Mutex<Duration>>,
}

impl Clock {
    /// The wall-clock time, for what is stored or compared with an object's timestamps.
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + *self.ahead.lock()
    }

    /// The monotonic time, for what is measured within this process.
    pub fn instant(&self) -> Instant {
        Instant::now() + *self.ahead.lock()
    }

    /// The time that has passed since an [`instant`](Self::instant).
    pub fn since(&self, earlier: Instant) -> Duration {
        self.instant().saturating_duration_since(earlier)
    }

    /// Moves this clock and its clones forward.
    pub fn advance(&self, by: Duration) {
        *self.ahead.lock() += by;
    }
}
