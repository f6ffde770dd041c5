//! What the release engine remembers between passes, in the status of whatever resource it serves.
//!
//! Release records can be rewritten by anyone who may edit Secrets. Status cannot, so this is what says
//! which records to believe.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Retained;
use crate::Reason;
use crate::schema::is_default;

/// What the release engine must remember.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The revisions that the operator wrote or took over, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Revision>,
    /// Every object that the release may have put in the cluster, as `group/Kind/namespace/name`. An
    /// object is listed before it is first applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<String>,
    /// Objects that hold data and have left the release. They stay until `windlass prune` deletes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<Retained>,
    /// Objects to keep if the first install fails, such as those that existed before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<String>,
    /// Why the current inputs are not deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The digest of a failed install's render, which a Secret holds. Only drop-in mode removes such an
    /// install's record, so no CRD of ours has this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub failed_install: Option<String>,
    /// Set while it waits to adopt a release with manual approval. If its inputs differ, it then awaits approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherits_approval: bool,
    /// The change that is held for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PendingPlan>,
    /// The outcome of the tests that were last asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestResult>,
    /// The values of the request annotations that have been acted on.
    #[serde(default, skip_serializing_if = "Handled::is_empty")]
    pub handled: Handled,
}

impl State {
    /// The revision that last succeeded.
    pub fn deployed(&self) -> Option<&Revision> {
        self.history.iter().rfind(|entry| entry.phase == Phase::Deployed)
    }

    /// The entry for a revision.
    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.history.iter().find(|entry| entry.revision == number)
    }

    /// The revision that is being rolled out.
    pub fn pending(&self) -> Option<&Revision> {
        self.history.last().filter(|entry| entry.phase == Phase::Pending)
    }

    /// The revision that a rollback with no number restores: the last that succeeded and differs from the newest.
    pub fn previous(&self) -> Option<&Revision> {
        let (newest, earlier) = self.history.split_last()?;
        let is_running = |entry: &Revision| {
            newest.has_succeeded()
                && (entry.record_digest == newest.record_digest
                    || self.original(entry) == self.original(newest))
        };
        earlier.iter().rfind(|entry| entry.has_succeeded() && !is_running(entry))
    }

    /// The number of the revision that an entry is a copy of, through any number of rollbacks.
    fn original(&self, entry: &Revision) -> u32 {
        self.history.iter().rev().fold(entry.revision, |number, earlier| match earlier.restores {
            Some(restored) if earlier.revision == number => restored,
            _ => number,
        })
    }
}

/// One revision of a release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Its number, as in `helm history`.
    pub revision: u32,
    /// How it came to be: `Install`, `Upgrade`, `Rollback` or `TakeOver`.
    pub operation: Operation,
    /// `Pending`, `Deployed`, `Failed` or `Superseded`.
    pub phase: Phase,
    /// What it was made from.
    #[serde(flatten)]
    pub origin: Origin,
    /// When it was started or taken over.
    pub time: Time,
    /// The salted digest of its record. A record that differs is not believed.
    pub record_digest: String,
    /// The salted digest of the inputs that it answers: those it was made from or, for a rollback, those
    /// it stands in for. Absent for another tool's revision that is kept only to roll back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_digest: Option<String>,
    /// For a rollback, the revision that it restores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
    /// For a rollback that a person asked for, the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Set on a revision that was taken over, until its objects have been seen ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
    /// For each run of hooks that is under way, how many have succeeded.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks_done: BTreeMap<String, usize>,
    /// While an upgrade is under way, the workloads whose ready pods it may replace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ready_before: Vec<ReadyWorkload>,
    /// Set if its record did not fit in a Secret: `WithoutChartFiles`, which Helm still reads, or `Chunked`,
    /// which it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
}

impl Revision {
    /// Whether it was deployed, whatever has come since.
    pub fn has_succeeded(&self) -> bool {
        matches!(self.phase, Phase::Deployed | Phase::Superseded)
    }

    /// Whether it is the automatic rollback of a failed upgrade.
    pub fn is_automatic_rollback(&self) -> bool {
        self.restores.is_some() && self.request.is_none()
    }
}

/// A workload as an upgrade found it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReadyWorkload {
    /// The workload, as `group/Kind/namespace/name`.
    pub object: String,
    /// Its UID and generation.
    pub version: String,
    /// How many of its pods were ready.
    pub pods: u32,
}

/// What had to give for a record to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Storage {
    /// It lacks the chart's templates and files.
    WithoutChartFiles,
    /// It is also spread over several Secrets.
    Chunked,
}

/// The chart that a revision was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The chart's name; `manifests` for plain YAML.
    pub chart: String,
    /// The chart's version.
    pub version: String,
    /// The digest of the chart's archive, or of the YAML text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
}

/// How a revision came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operation {
    /// Nothing was deployed before it.
    Install,
    /// It follows a deployed revision.
    Upgrade,
    /// It is a copy of an earlier revision.
    Rollback,
    /// Another tool wrote it.
    TakeOver,
}

impl Operation {
    /// The reason that a release gives while this is under way.
    pub fn under_way(self) -> Reason {
        match self {
            Self::Install | Self::TakeOver => Reason::Installing,
            Self::Upgrade => Reason::Upgrading,
            Self::Rollback => Reason::RollingBack,
        }
    }
}

/// How far a revision got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// It is being rolled out.
    Pending,
    /// It is the last that succeeded.
    Deployed,
    /// It failed or was interrupted.
    Failed,
    /// It succeeded, and so has a later one.
    Superseded,
}

/// How one step of a revision stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StepHealth {
    /// Its turn has not come.
    Waiting,
    /// It is on its way.
    Progressing,
    /// All its pods are current and ready.
    Healthy,
    /// Its Job has succeeded.
    Completed,
    /// It has failed, or its pods cannot start or keep crashing.
    Failing,
}

/// Why the current inputs are not deployed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The first cause, in a word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The first cause.
    pub message: String,
    /// The cause of the last attempt's failure, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<String>,
    /// When it first failed.
    pub since: Time,
    /// How many attempts have failed.
    pub attempts: u32,
    /// How many of them ran a hook or took ready pods down. After three such attempts there is no automatic one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disruptions: u32,
    /// When it will be tried again. Absent if it waits for new input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_attempt: Option<Time>,
    /// The revision that last failed, if the attempts got as far as making one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
}

/// A change that is held for approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingPlan {
    /// The value to give the `windlass.dev/approve` annotation.
    pub digest: String,
    /// The Secret, in this namespace, whose key `plan` shows the change field by field.
    pub secret: String,
    /// The change in one line.
    pub summary: String,
    /// The first of the objects and hooks that it touches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// Set if the change looks like a mistake, such as a render with no objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspect: bool,
}

/// The outcome of a chart's tests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    /// The revision that was tested.
    pub revision: u32,
    /// Whether every test passed.
    pub passed: bool,
    /// What ran, or what failed.
    pub message: String,
}

/// The values of the request annotations that have been acted on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Handled {
    /// Of `windlass.dev/retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    /// Of `windlass.dev/rollback`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<String>,
    /// Of `windlass.dev/prune`, with the newest last. An earlier value that comes back deletes nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prune: Vec<String>,
    /// Of `windlass.dev/test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

impl Handled {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each revision is its phase and, for a rollback, the revision that it restores.
    fn previous(revisions: &[(&str, Option<u32>)]) -> Option<u32> {
        let entry = |(revision, (phase, restores)): (u32, &(&str, Option<u32>))| {
            json!({
                "revision": revision, "operation": "Upgrade", "phase": phase, "restores": restores, "chart": "web",
                "version": "1.0.0", "recordDigest": revision.to_string(), "time": "2026-01-01T00:00:00Z",
            })
        };
        let history: Vec<_> = (1..).zip(revisions).map(entry).collect();
        State::deserialize(json!({"history": history})).unwrap().previous().map(|entry| entry.revision)
    }

    #[test]
    fn the_previous_revision_is_never_a_copy_of_what_runs() {
        let [good, failed] = [("Superseded", None), ("Failed", None)];

        assert_eq!(
            previous(&[good, good, failed, ("Superseded", Some(2)), failed, ("Deployed", Some(4))]),
            Some(1)
        );
        assert_eq!(previous(&[good, good, ("Deployed", Some(1))]), Some(2));
        assert_eq!(previous(&[good, failed, ("Deployed", Some(1))]), None);
    }

    #[test]
    fn after_a_failure_that_was_kept_the_previous_revision_is_the_deployed_one() {
        assert_eq!(previous(&[("Superseded", None), ("Deployed", None), ("Failed", None)]), Some(2));
    }
}
