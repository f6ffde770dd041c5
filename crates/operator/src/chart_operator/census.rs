//! How a kind's instances stand, and whose turn it is to get the current edition.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use windlass_api::chart_operator::{Counts, OperatorRevision, Rollout};
use windlass_api::{ChartOperator, Progress, Reason, ReconcileError};
use windlass_release::Outcome;

const AT_ONCE: u16 = 3;
/// How many instances a message names.
const NAMED: usize = 5;

/// An instance's namespace and name.
pub(super) type Place = (String, String);

/// What an instance has been given. Its status keeps this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Assignment {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) edition: Option<String>,
    /// Set from when it is given a new edition until that has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) turn: Option<Turn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Turn {
    /// A failure counts against the edition.
    Trial,
    /// The instance was failing before, so a failure says nothing about the edition.
    Excused,
    /// It has failed its trial, and counts against the edition until it succeeds, whatever is done to it meanwhile.
    Failed,
}

/// In the order in which turns are given. Those after `Failed` get none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Ready,
    Progressing,
    Failed,
    Suspended,
    Deleting,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    pub(super) assignment: Assignment,
    pub(super) health: Health,
}

#[derive(Default)]
pub(super) struct Census(pub(super) BTreeMap<Place, Standing>);

/// A summary of a census.
pub(super) struct Tally {
    pub(super) counts: Counts,
    on_turn: usize,
    /// Those that have failed their trial of the current edition.
    casualties: Vec<Place>,
    /// The first few of all instances, for a message to name.
    first: Vec<Place>,
}

impl Assignment {
    /// What is left of it when the instance has this health.
    pub(super) fn after(&self, health: Health) -> Self {
        let turn = match (health, self.turn) {
            (Health::Ready, _) | (Health::Failed, Some(Turn::Excused)) => None,
            (Health::Failed, Some(Turn::Trial)) => Some(Turn::Failed),
            (_, turn) => turn,
        };
        Self { edition: self.edition.clone(), turn }
    }
}

impl Standing {
    fn has(&self, edition: &str) -> bool {
        self.assignment.edition.as_deref() == Some(edition)
    }

    fn is_on_turn(&self) -> bool {
        matches!(self.assignment.turn, Some(Turn::Trial | Turn::Excused))
            && matches!(self.health, Health::Progressing | Health::Suspended)
    }
}

impl Census {
    pub(super) fn editions(&self) -> BTreeSet<String> {
        self.0.values().filter_map(|standing| standing.assignment.edition.clone()).collect()
    }

    /// Gives the current edition to as many instances as may have it now, and returns them.
    pub(super) fn grant_turns(&mut self, current: &str, rollout: Rollout) -> Vec<Place> {
        let tally = self.tally(current);
        if tally.is_halted(rollout) {
            return Vec::new();
        }
        let mut free = usize::from(rollout.max_at_once.unwrap_or(AT_ONCE)).saturating_sub(tally.on_turn);
        let mut waiting: Vec<_> =
            self.0.iter_mut().filter(|(_, it)| !it.has(current) && it.health <= Health::Failed).collect();
        // First those that an earlier edition has broken, and then those whose failure would mean something.
        waiting.sort_by_key(|(_, it)| (it.assignment.turn.is_none(), it.health));
        let mut granted = Vec::new();
        for (place, standing) in waiting {
            if !standing.is_on_turn() {
                let Some(left) = free.checked_sub(1) else { continue };
                free = left;
            }
            let turn = match standing.assignment.turn {
                Some(Turn::Excused) => Turn::Excused,
                None if standing.health == Health::Failed => Turn::Excused,
                Some(Turn::Trial | Turn::Failed) | None => Turn::Trial,
            };
            *standing = Standing {
                assignment: Assignment { edition: Some(current.to_owned()), turn: Some(turn) },
                health: Health::Progressing,
            };
            granted.push(place.clone());
        }
        granted
    }

    pub(super) fn tally(&self, current: &str) -> Tally {
        let count = |wanted: &dyn Fn(&Standing) -> bool| self.0.values().filter(|it| wanted(it)).count();
        let with = |health| count(&|it| it.health == health);
        let is_casualty = |it: &Standing| {
            it.has(current) && it.assignment.turn == Some(Turn::Failed) && it.health != Health::Deleting
        };
        Tally {
            counts: Counts {
                total: self.0.len(),
                ready: with(Health::Ready),
                progressing: with(Health::Progressing),
                failed: with(Health::Failed),
                suspended: with(Health::Suspended),
                deleting: with(Health::Deleting),
                outdated: count(&|it| !it.has(current) && it.health != Health::Deleting),
            },
            on_turn: count(&Standing::is_on_turn),
            casualties: self
                .0
                .iter()
                .filter(|(_, it)| is_casualty(it))
                .map(|(place, _)| place.clone())
                .collect(),
            first: self.0.keys().take(NAMED).cloned().collect(),
        }
    }
}

impl Tally {
    fn is_halted(&self, rollout: Rollout) -> bool {
        self.casualties.len() > rollout.max_failures.unwrap_or(0).into()
    }

    pub(super) fn outcome(&self, operator: &ChartOperator, edition: &OperatorRevision) -> Outcome {
        let Counts { total, outdated, .. } = self.counts;
        let api = &operator.spec.api;
        let chart = format!("{} {}", edition.origin.chart, edition.origin.version);
        if self.is_halted(operator.spec.rollout) {
            let message = format!(
                "{chart} has failed on {}, and {outdated} of {total} instances are held back\n\
                 mend those or the chart, go back to the earlier one, or raise rollout.maxFailures",
                named(&self.casualties, self.casualties.len())
            );
            ReconcileError::terminal(Reason::RolloutHalted, message).into()
        } else if outdated + self.on_turn > 0 {
            let message = format!(
                "{} of {total} instances have yet to reach {chart}",
                (outdated + self.on_turn).min(total)
            );
            Outcome::new(Progress::Reconciling, Reason::RollingOut, message)
        } else {
            let message = format!("{} in {}/{} is served with {chart}", api.kind, api.group, api.version);
            Outcome::new(Progress::Ready, Reason::Serving, message)
        }
    }

    pub(super) fn awaiting_deletion(&self) -> Outcome {
        let message = format!(
            "it still has instances: delete {}, or set deletionPolicy to Orphan to leave them running",
            named(&self.first, self.counts.total)
        );
        Outcome::new(Progress::Reconciling, Reason::InstancesRemain, message)
    }
}

fn named(places: &[Place], total: usize) -> String {
    let mut names: Vec<_> =
        places.iter().take(NAMED).map(|(namespace, name)| format!("{namespace}/{name}")).collect();
    names.extend((total > NAMED).then(|| format!("and {} more", total - NAMED)));
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: Rollout = Rollout { max_at_once: Some(2), max_failures: None };

    fn census(healths: &[Health]) -> Census {
        let assignment = Assignment { edition: Some("old".into()), turn: None };
        let standings = healths.iter().map(|&health| Standing { assignment: assignment.clone(), health });
        Census(('a'..).map(|name| (String::new(), name.to_string())).zip(standings).collect())
    }

    impl Census {
        fn next(&mut self, edition: &str, rollout: Rollout) -> String {
            self.grant_turns(edition, rollout).into_iter().map(|(_, name)| name).collect()
        }

        fn end(&mut self, name: &str, health: Health) {
            let standing = self.0.get_mut(&(String::new(), name.to_owned())).unwrap();
            *standing = Standing { assignment: standing.assignment.after(health), health };
        }
    }

    #[test]
    fn turns_go_a_few_at_a_time_and_stop_at_a_failure_until_it_is_tolerated() {
        let mut census = census(&[Health::Ready; 5]);

        assert_eq!([census.next("new", TWO), census.next("new", TWO)], ["ab", ""]);
        census.end("a", Health::Ready);
        assert_eq!(census.next("new", TWO), "c");
        census.end("b", Health::Failed);
        census.end("c", Health::Ready);
        assert_eq!(census.next("new", TWO), "");
        assert_eq!(census.next("new", Rollout { max_failures: Some(1), ..TWO }), "de");
    }

    #[test]
    fn suspending_or_editing_an_instance_neither_frees_its_turn_nor_lifts_a_halt() {
        let mut census = census(&[Health::Ready; 4]);
        census.next("new", TWO);
        census.end("a", Health::Suspended);
        assert_eq!(census.next("new", TWO), "");

        census.end("a", Health::Ready);
        for health in [Health::Failed, Health::Suspended, Health::Progressing] {
            census.end("b", health);
            assert_eq!(census.next("new", TWO), "");
        }
        census.end("b", Health::Ready);
        assert_eq!(census.next("new", TWO), "cd");
    }

    #[test]
    fn an_instance_that_was_broken_before_or_breaks_itself_later_halts_nothing() {
        let mut census = census(&[Health::Failed, Health::Ready, Health::Suspended]);

        assert_eq!(census.next("new", TWO), "ba");
        census.end("a", Health::Failed);
        census.end("b", Health::Ready);
        census.end("b", Health::Failed);

        assert!(!census.tally("new").is_halted(TWO));
    }

    #[test]
    fn a_newer_edition_goes_first_to_those_that_the_last_one_broke_and_is_judged_by_them() {
        let mut census = census(&[Health::Ready; 3]);
        census.next("bad", TWO);
        census.end("a", Health::Ready);
        census.end("b", Health::Failed);

        assert_eq!(census.next("fix", TWO), "ba");
        census.end("b", Health::Failed);
        assert!(census.tally("fix").is_halted(TWO));
    }
}
