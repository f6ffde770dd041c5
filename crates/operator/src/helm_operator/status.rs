//! An instance's status, as operator-sdk words it. Fields and conditions that others wrote are kept.

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_cluster::{Object, Severity};
use windlass_release::{Classify, ErrorClass, Snapshot, without_release_advice};

use crate::instance::Reconciled;

const DEPLOYED: &str = "Deployed";
const RELEASE_FAILED: &str = "ReleaseFailed";
const IRRECONCILABLE: &str = "Irreconcilable";
/// An object may take about 1.5 MiB, with its spec.
const MAX_MANIFEST_BYTES: usize = 256 << 10;
const MAX_NOTES_BYTES: usize = 32 << 10;

/// What is wrong with an instance. Each part is one condition, which is removed when it clears.
#[derive(Default)]
pub(super) struct Failures {
    /// The reason and the message.
    pub(super) failed: Option<(&'static str, String)>,
    pub(super) irreconcilable: Option<String>,
}

impl Failures {
    pub(super) fn of(Reconciled { outcome, state, .. }: &Reconciled, instance: &Value) -> Self {
        let mut warning = (outcome.severity == Severity::Warning).then(|| outcome.message.clone());
        if instance.is_terminating() {
            return Self { failed: warning.map(|message| ("UninstallError", message)), irreconcilable: None };
        }
        let Some(failure) = &state.failure else {
            return Self { failed: None, irreconcilable: warning.or_else(|| outcome.drift.clone()) };
        };
        // The outcome says more, unless it is about something else, such as the rollback that is under way.
        let cause = warning.take_if(|_| outcome.reason == failure.reason);
        let cause = cause.unwrap_or_else(|| without_release_advice(&failure.message));
        let is_upgrade = state.deployed().is_some() || is_deployed(&instance["status"]);
        match failure.class() {
            ErrorClass::InvalidInput if is_upgrade => Self { failed: None, irreconcilable: Some(cause) },
            _ if is_upgrade => Self { failed: Some(("UpgradeError", cause)), irreconcilable: warning },
            _ => Self { failed: Some(("InstallError", cause)), irreconcilable: warning },
        }
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &String> {
        self.failed.iter().map(|(_, message)| message).chain(&self.irreconcilable)
    }

    pub(super) fn apply_to(&self, status: &mut Value) {
        let failed = self.failed.as_ref().map(|(reason, message)| (*reason, message));
        let irreconcilable = self.irreconcilable.as_ref().map(|message| ("ReconcileError", message));
        for (kind, failure) in [(RELEASE_FAILED, failed), (IRRECONCILABLE, irreconcilable)] {
            match failure {
                Some((reason, message)) => set(status, kind, true, reason, message),
                None => edit_conditions(status, |all| all.retain(|condition| condition["type"] != kind)),
            }
        }
    }
}

pub(super) fn is_deployed(status: &Value) -> bool {
    status
        .items("/conditions")
        .iter()
        .any(|condition| condition["type"] == DEPLOYED && condition["status"] == "True")
}

pub(super) fn set_initialized(status: &mut Value) {
    set(status, "Initialized", true, "", "");
}

pub(super) fn set_deployed(status: &mut Value, name: &str, release: &Snapshot, is_install: bool) {
    let reason = if is_install { "InstallSuccessful" } else { "UpgradeSuccessful" };
    set(status, DEPLOYED, true, reason, &release.notes[..release.notes.floor_char_boundary(MAX_NOTES_BYTES)]);
    status["deployedRelease"] = json!({"name": name, "manifest": bounded(&release.manifest)});
}

pub(super) fn set_waiting_for_deletion(status: &mut Value) {
    set(status, DEPLOYED, false, "UninstallSuccessful", "Waiting until all resources are deleted.");
}

pub(super) fn set_uninstalled(status: &mut Value) {
    set(status, DEPLOYED, false, "UninstallSuccessful", "");
    status.as_object_mut().map(|fields| fields.remove("deployedRelease"));
}

/// The manifest is cut between documents, so that what is left still parses.
fn bounded(manifest: &str) -> String {
    if manifest.len() <= MAX_MANIFEST_BYTES {
        return manifest.to_owned();
    }
    let end =
        manifest[..manifest.floor_char_boundary(MAX_MANIFEST_BYTES)].rfind("\n---\n").map_or(0, |at| at + 1);
    format!("{}# The rest is left out for its size: `helm get manifest` prints all.\n", &manifest[..end])
}

fn set(status: &mut Value, kind: &str, holds: bool, reason: &str, message: &str) {
    let mut condition = json!({
        "type": kind,
        "status": if holds { "True" } else { "False" },
        "lastTransitionTime": Timestamp::now().strftime("%FT%TZ").to_string(),
    });
    for (field, text) in [("reason", reason), ("message", message)] {
        if !text.is_empty() {
            condition[field] = json!(text);
        }
    }
    edit_conditions(status, |all| match all.iter_mut().find(|old| old["type"] == kind) {
        Some(old) => {
            if old["status"] == condition["status"] && old["lastTransitionTime"].is_string() {
                condition["lastTransitionTime"] = old["lastTransitionTime"].take();
            }
            *old = condition;
        }
        None => all.push(condition),
    });
}

fn edit_conditions(status: &mut Value, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut all = status.items("/conditions").to_vec();
    edit(&mut all);
    status["conditions"] = all.into();
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use windlass_api::release::{Failure, State};
    use windlass_api::{Progress, Reason};
    use windlass_release::Outcome;

    use super::*;

    #[test]
    fn a_cause_that_is_shown_during_a_retry_names_no_field_of_a_release() {
        let failure = Failure {
            disruptions: 0,
            reason: Reason::ImmutableField,
            message: "Job a cannot be changed in place (to replace it, add Job to recreate)".to_owned(),
            latest: None,
            since: Time(Timestamp::now()),
            attempts: 1,
            next_attempt: None,
            revision: None,
        };
        let reconciled = Reconciled {
            outcome: Outcome::new(Progress::Reconciling, Reason::Installing, "waiting for a hook"),
            state: State { failure: Some(failure), ..State::default() },
            is_unreported: false,
            has_other_owner: false,
        };

        let failures = Failures::of(&reconciled, &json!({}));

        assert_eq!(failures.failed, Some(("InstallError", "Job a cannot be changed in place".to_owned())));
    }

    #[test]
    fn an_old_reason_is_overwritten_in_place_and_keeps_its_time() {
        let old = json!({"type": DEPLOYED, "status": "True", "reason": "UpdateSuccessful", "lastTransitionTime": "then"});
        let mut status = json!({"conditions": [old, {"type": "Backup"}]});

        set_deployed(&mut status, "web", &Snapshot::default(), false);

        let new = json!({"type": DEPLOYED, "status": "True", "reason": "UpgradeSuccessful", "lastTransitionTime": "then"});
        assert_eq!(status["conditions"], json!([new, {"type": "Backup"}]));
    }

    #[test]
    fn conditions_that_do_not_parse_count_as_none() {
        let mut status = json!({"conditions": "broken"});
        set_initialized(&mut status);
        assert_eq!(status.text("/conditions/0/type"), "Initialized");
    }
}
