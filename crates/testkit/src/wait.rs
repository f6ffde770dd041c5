//! Waiting for a condition.

use std::time::{Duration, Instant};

/// Far longer than anything takes, even on a machine that is busy with other tests.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(3);

const MIN_DELAY: Duration = Duration::from_millis(20);
const MAX_DELAY: Duration = Duration::from_millis(500);

/// Calls `attempt` until it succeeds.
///
/// # Panics
///
/// With the last error, after three minutes or the time in `WINDLASS_TEST_PATIENCE`.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let timeout = std::env::var("WINDLASS_TEST_PATIENCE").map_or(DEFAULT_TIMEOUT, |text| {
        text.parse::<jiff::SignedDuration>().expect("WINDLASS_TEST_PATIENCE is a duration").unsigned_abs()
    });
    let started = Instant::now();
    loop {
        let attempt_started = Instant::now();
        match attempt().await {
            Ok(done) => return done,
            Err(why) => assert!(started.elapsed() < timeout, "gave up waiting: {why}"),
        }
        // A slow attempt shows that the machine is busy, and polling would then only delay what is awaited.
        let delay = (started.elapsed() / 3).max(attempt_started.elapsed() * 4);
        tokio::time::sleep(delay.clamp(MIN_DELAY, MAX_DELAY)).await;
    }
}
