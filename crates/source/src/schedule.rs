//! Decides when a Repository is synced. The decision is a pure function of its spec, its sync history and the time, so
//! a restart of the operator changes nothing.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use windlass_api::Reason;
use windlass_api::repository::SyncResult;
use windlass_task::Backoff;

const HISTORY_KEPT: usize = 10;
const MESSAGE_KEPT: usize = 512;
/// The longest delay after failures, as a multiple of the first.
const LONGEST_BACKOFF: u32 = 10;
const DEFAULT_FLOOR: Duration = Duration::from_mins(3);

/// The operator's limits on how often a repository is synced.
#[derive(Clone, Copy, Debug)]
pub struct SyncIntervals {
    /// The shortest interval. Below the default of three minutes, every other wait shrinks in proportion.
    pub floor: Duration,
}

/// Why a sync is wanted before it is due, from the least urgent to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// No early sync is wanted.
    #[default]
    None,
    /// The spec, the Secret or the annotation has changed, or a Release lacks a version.
    Forced,
    /// A Release names a chart that a registry has not been asked about.
    NewChart,
}

/// What the schedule depends on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// The spec's interval.
    pub interval: Option<Duration>,
    /// The results of the last syncs, newest first.
    pub history: &'a [SyncResult],
    /// Whether a sync is wanted before it is due.
    pub demand: Demand,
    /// When the operator started.
    pub started: Timestamp,
    /// A number from 0 to 1 that is fixed for each repository. It spreads the syncs that fell due before the operator
    /// started, and seeds the jitter of retries.
    pub turn: f64,
}

/// What to do about a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Sync the repository now.
    Now,
    /// Decide again after this long.
    After(Duration),
    /// Do nothing until the repository changes.
    Never,
}

impl Default for SyncIntervals {
    fn default() -> Self {
        Self { floor: DEFAULT_FLOOR }
    }
}

impl SyncIntervals {
    /// How long a forced sync waits after the last sync, and the first delay after a failure. It is a minute by
    /// default.
    pub fn hold(self) -> Duration {
        self.floor.clamp(Duration::from_millis(300), DEFAULT_FLOOR) / 3
    }

    /// The shortest timer, which is ten seconds by default.
    pub fn shortest(self) -> Duration {
        self.hold() / 6
    }

    /// Decides what to do at the time `now`.
    pub fn next(self, situation: Situation<'_>, now: Timestamp) -> Next {
        let Situation { interval, history, demand, started, turn } = situation;
        let Some(last) = history.first().map(|last| last.time.0) else { return Next::Now };
        let failures = (1..).zip(history).take_while(|(_, sync)| sync.reason != Reason::Synced).last();
        // The seed is fixed for each repository, so that asking again gives the same time.
        let backoff = Backoff::new(self.hold(), self.hold() * LONGEST_BACKOFF);
        let retry_delay = failures.map(|(count, _)| backoff.seeded_delay_after(count, turn.to_bits()));
        let gap = match (demand, retry_delay) {
            (Demand::NewChart, None) => self.shortest(),
            (Demand::NewChart | Demand::Forced, _) => self.hold(),
            (Demand::None, Some(retry_delay)) => retry_delay,
            (Demand::None, None) => match interval.filter(|interval| !interval.is_zero()) {
                Some(interval) => interval.max(self.floor).max(self.hold()),
                None => return Next::Never,
            },
        };
        let after = |time: Timestamp, gap| time.saturating_add(gap).unwrap_or(Timestamp::MAX);
        // A last sync that is far in the future was timed by a wrong clock, and must not delay the next one.
        if last > after(now, self.hold()) {
            return Next::Now;
        }
        let mut due = after(last, gap);
        if demand == Demand::None && due < started {
            due = after(started, self.hold().mul_f64(turn));
        }
        match Duration::try_from(due.duration_since(now)) {
            Ok(wait) if !wait.is_zero() => Next::After(wait.max(self.shortest())),
            _ => Next::Now,
        }
    }
}

/// Adds a result to the front of a history, and drops the oldest beyond the limit.
pub fn record(history: &mut Vec<SyncResult>, time: Timestamp, reason: Reason, message: &str) {
    history.insert(0, SyncResult { time: MicroTime(time), reason, message: cut(message) });
    history.truncate(HISTORY_KEPT);
}

/// Truncates a message to the length that a status may hold.
pub fn cut(message: &str) -> String {
    if message.chars().nth(MESSAGE_KEPT).is_none() {
        return message.to_owned();
    }
    message.chars().take(MESSAGE_KEPT - 1).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::Demand::{Forced, NewChart};
    use super::*;

    const NOW: i64 = 1_000_000;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn after(seconds: u64) -> Next {
        Next::After(Duration::from_secs(seconds))
    }

    /// A success, then some failures, the last of them all `age` seconds ago.
    fn history(failures: usize, age: i64) -> Vec<SyncResult> {
        let mut history = Vec::new();
        for reason in [Reason::Synced].into_iter().chain(vec![Reason::Unreachable; failures]) {
            record(&mut history, at(NOW - age), reason, "");
        }
        history
    }

    fn situation(interval: Option<u64>, history: &[SyncResult], demand: Demand) -> Situation<'_> {
        Situation { interval: interval.map(Duration::from_secs), history, demand, started: at(0), turn: 0.5 }
    }

    #[test]
    fn the_first_sync_is_at_once_even_with_no_interval() {
        assert_eq!(SyncIntervals::default().next(situation(None, &[], Demand::None), at(NOW)), Next::Now);
    }

    #[test]
    fn later_syncs_follow_the_interval_the_failures_and_the_demand() {
        for (interval, failures, age, demand, expected) in [
            (None, 0, 9999, Demand::None, Next::Never),
            (Some(0), 0, 9999, Demand::None, Next::Never),
            (Some(600), 0, 100, Demand::None, after(500)),
            (Some(600), 0, 600, Demand::None, Next::Now),
            (Some(5), 0, 100, Demand::None, after(80)),
            (Some(600), 0, 599, Demand::None, after(10)),
            (None, 2, 120, Demand::None, Next::Now),
            (None, 0, 0, Forced, after(60)),
            (None, 0, 55, Forced, after(10)),
            (None, 0, 60, Forced, Next::Now),
            (None, 9, 60, Forced, Next::Now),
            (None, 0, 0, NewChart, after(10)),
            (None, 1, 0, NewChart, after(60)),
            (Some(600), 0, -86_400, Demand::None, Next::Now),
        ] {
            let next =
                SyncIntervals::default().next(situation(interval, &history(failures, age), demand), at(NOW));
            assert_eq!(next, expected, "{interval:?}, {failures} failures, {age} s ago, {demand:?}");
        }
    }

    #[test]
    fn the_delay_after_failures_doubles_up_to_ten_minutes_whatever_the_interval() {
        for (interval, failures, longest) in
            [(None, 1, 60), (None, 2, 120), (Some(3600), 3, 240), (Some(180), 25, 600)]
        {
            let history = history(failures, 0);
            let next = || SyncIntervals::default().next(situation(interval, &history, Demand::None), at(NOW));

            let Next::After(delay) = next() else {
                panic!("no retry is scheduled after {failures} failures")
            };

            assert!(
                (longest * 4 / 5..=longest).contains(&delay.as_secs()),
                "{delay:?} after {failures} failures"
            );
            assert_eq!(next(), Next::After(delay), "the jitter must not change between reconciles");
        }
    }

    #[test]
    fn syncs_that_fell_due_during_an_outage_are_spread_out() {
        let history = history(0, 9999);
        let restarted =
            |turn| Situation { started: at(NOW), turn, ..situation(Some(600), &history, Demand::None) };

        let waits = [0.0, 0.5, 1.0].map(|turn| SyncIntervals::default().next(restarted(turn), at(NOW)));

        assert_eq!(waits, [Next::Now, after(30), after(60)]);
        assert_eq!(SyncIntervals::default().next(restarted(0.5), at(NOW + 30)), Next::Now);
    }

    #[test]
    fn a_higher_floor_does_not_slow_forced_syncs() {
        let intervals = SyncIntervals { floor: Duration::from_hours(1) };
        let history = history(0, 0);

        assert_eq!(intervals.next(situation(Some(600), &history, Demand::None), at(NOW)), after(3600));
        assert_eq!(intervals.next(situation(Some(600), &history, Forced), at(NOW)), after(60));
    }

    #[test]
    fn history_keeps_ten_results_of_bounded_length() {
        let mut history = history(20, 0);

        record(&mut history, at(NOW), Reason::InvalidIndex, &"é".repeat(600));

        assert_eq!((history.len(), history[0].reason), (10, Reason::InvalidIndex));
        assert_eq!(history[0].message.chars().count(), 512);
    }
}
