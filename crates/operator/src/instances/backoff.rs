//! The pause after a pass that was cut short outside the engine, which has a back-off of its own.

use std::time::Duration;

#[derive(Default)]
pub(crate) struct Backoff {
    failures_in_a_row: u32,
}

impl Backoff {
    /// Counts a failure, and returns a pause that doubles with each.
    pub(crate) fn after_failure(&mut self, first: Duration, longest: Duration) -> Duration {
        let pause = first.saturating_mul(2_u32.saturating_pow(self.failures_in_a_row));
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        pause.min(longest)
    }

    pub(crate) fn reset(&mut self) {
        self.failures_in_a_row = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_its_ceiling_and_starts_again_after_a_success() {
        let mut backoff = Backoff::default();
        let fail =
            |it: &mut Backoff| it.after_failure(Duration::from_secs(1), Duration::from_secs(5)).as_secs();

        assert_eq!([(); 4].map(|()| fail(&mut backoff)), [1, 2, 4, 5]);
        assert!((0..100).all(|_| fail(&mut backoff) == 5));
        backoff.reset();
        assert_eq!(fail(&mut backoff), 1);
    }
}
