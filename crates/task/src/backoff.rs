//! Exponential back-off with jitter.

use std::time::Duration;

/// The largest share of a delay that jitter takes off.
const JITTER: f64 = 0.2;

/// The delays between retries. Each is twice the one before, up to a limit.
///
/// Jitter shortens every delay by up to a fifth, so that resources that failed together do not retry together. A
/// caller that asks more than once about the same failure must therefore keep the first answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    initial: Duration,
    max: Duration,
    failures: u32,
}

impl Backoff {
    /// A back-off that has seen no failure yet.
    pub const fn new(initial: Duration, max: Duration) -> Self {
        Self { initial, max, failures: 0 }
    }

    /// Counts a failure, and returns the delay before the next attempt.
    pub fn next_delay(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.delay_after(self.failures)
    }

    /// The delay after this many failures in a row, for a caller that stores the count itself.
    pub fn delay_after(&self, failures: u32) -> Duration {
        self.delay_with(failures, fastrand::f64())
    }

    /// As [`delay_after`](Self::delay_after), but the same `seed` always gives the same delay.
    pub fn seeded_delay_after(&self, failures: u32, seed: u64) -> Duration {
        self.delay_with(failures, fastrand::Rng::with_seed(seed).f64())
    }

    /// Starts again from the initial delay, after a success.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    fn delay_with(&self, failures: u32, random: f64) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        let full = self.initial.saturating_mul(factor).min(self.max);
        full.saturating_sub(full.mul_f64(JITTER * random))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_secs(15), Duration::from_mins(1));

    #[test]
    fn delays_double_up_to_the_limit() {
        let seconds = |failures| BACKOFF.delay_with(failures, 0.0).as_secs();
        assert_eq!([1, 2, 3, 4, u32::MAX].map(seconds), [15, 30, 60, 60, 60]);
    }

    #[test]
    fn jitter_spreads_delays_below_the_limit() {
        let delays: Vec<_> = (0..100).map(|seed| BACKOFF.seeded_delay_after(9, seed).as_secs()).collect();
        assert_eq!((delays.iter().min(), delays.iter().max()), (Some(&48), Some(&59)));
    }

    #[test]
    fn a_reset_starts_from_the_initial_delay() {
        let mut backoff = BACKOFF;
        backoff.next_delay();
        assert!(backoff.next_delay() > BACKOFF.initial);
        backoff.reset();
        assert!(backoff.next_delay() <= BACKOFF.initial);
    }
}
