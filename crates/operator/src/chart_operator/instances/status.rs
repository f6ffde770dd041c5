//! The status of a ChartOperator's instance. Fields that others wrote are kept.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::release::{Deployed, State};
use windlass_api::{Conditions, Reason};
use windlass_cluster::Object;
use windlass_release::{Outcome, Snapshot};

use crate::chart_operator::census::{Assignment, Health, Standing};
use crate::instances::MEMO;

const LONGEST_NOTES: usize = 8 << 10;
/// Our conditions. Those of operator-sdk would go stale, and others' are left as they are.
const OURS: [&str; 4] = ["Ready", "Reconciling", "Stalled", "Drifted"];
const OPERATOR_SDKS: [&str; 4] = ["Initialized", "Deployed", "ReleaseFailed", "Irreconcilable"];

#[derive(Default)]
pub(super) struct Status {
    pub(super) observed_generation: Option<i64>,
    pub(super) release_name: String,
    pub(super) memo: Memo,
    conditions: Conditions,
    notes: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memo {
    #[serde(flatten)]
    pub(super) state: State,
    #[serde(flatten)]
    assignment: Assignment,
    /// The digest of the record that the notes are from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) noted: String,
}

impl Status {
    pub(super) fn of(instance: &Value) -> Self {
        Self::read(&instance["status"])
    }

    fn read(stored: &Value) -> Self {
        let ours = stored.items("/conditions").iter().filter(|it| OURS.contains(&it.text("/type"))).cloned();
        Self {
            observed_generation: stored["observedGeneration"].as_i64(),
            release_name: stored.text("/releaseName").to_owned(),
            memo: Memo::deserialize(&stored[MEMO]).unwrap_or_default(),
            conditions: serde_json::from_value(ours.collect()).unwrap_or_default(),
            notes: stored.text("/notes").to_owned(),
        }
    }

    pub(super) fn edit(stored: &mut Value, edit: impl FnOnce(&mut Self)) {
        let mut status = Self::read(stored);
        edit(&mut status);
        let is_others = |it: &&Value| !OURS.iter().chain(&OPERATOR_SDKS).any(|kind| it["type"] == *kind);
        let others = stored.items("/conditions").iter().filter(is_others);
        let conditions: Value = json!(status.conditions).items("").iter().chain(others).cloned().collect();
        let deployed = status
            .memo
            .state
            .deployed()
            .map(|it| Deployed { revision: it.revision, origin: it.origin.clone() });
        let fields = [
            ("observedGeneration", json!(status.observed_generation)),
            ("conditions", conditions),
            ("releaseName", json!(status.release_name)),
            ("deployed", json!(deployed)),
            ("notes", json!(Some(status.notes).filter(|notes| !notes.is_empty()))),
            ("deployedRelease", Value::Null),
            (MEMO, json!(status.memo)),
        ];
        let Some(stored) = stored.as_object_mut() else { return };
        for (name, value) in fields {
            if value.is_null() {
                stored.remove(name)
            } else {
                stored.insert(name.to_owned(), value)
            };
        }
    }

    pub(super) fn show(
        &mut self,
        instance: &Value,
        state: &State,
        outcome: &Outcome,
        assignment: &Assignment,
    ) {
        let generation = instance["metadata"]["generation"].as_i64();
        self.observed_generation = generation;
        self.conditions.report(outcome.progress, outcome.reason, &outcome.message, generation);
        match &outcome.drift {
            Some(drift) => self.conditions.set("Drifted", true, Reason::Drifted, drift, generation),
            None => self.conditions.remove("Drifted"),
        }
        self.memo.state = state.clone();
        self.memo.assignment = assignment.after(self.health(instance));
        // These wait for the tenant, with no timeout, and say nothing about the edition.
        let is_refused = outcome.reason == Reason::NotAllowed && state.failure.is_none();
        if is_refused || matches!(outcome.reason, Reason::TakenOver | Reason::AwaitingApproval) {
            self.memo.assignment.turn = None;
        }
    }

    pub(super) fn note(&mut self, release: &Snapshot, record_digest: &str) {
        release.notes[..release.notes.floor_char_boundary(LONGEST_NOTES)].clone_into(&mut self.notes);
        record_digest.clone_into(&mut self.memo.noted);
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        self.conditions.get("Ready")?.reason.parse().ok()
    }

    pub(super) fn standing(&self, instance: &Value) -> Standing {
        Standing { assignment: self.memo.assignment.clone(), health: self.health(instance) }
    }

    fn health(&self, instance: &Value) -> Health {
        use Reason::{
            AnotherWriter, AwaitingApproval, Installing, Paused, Queued, Suspended, TakenOver, Upgrading,
        };
        match self.reason() {
            _ if instance.is_terminating() => Health::Deleting,
            Some(Suspended | Paused) => Health::Suspended,
            _ if self.conditions.get("Ready").is_some_and(|it| it.status == "True") => Health::Ready,
            _ if self.memo.state.failure.is_some() => Health::Failed,
            None | Some(Installing | Upgrading | TakenOver | Queued | AnotherWriter | AwaitingApproval) => {
                Health::Progressing
            }
            Some(_) => Health::Failed,
        }
    }
}
