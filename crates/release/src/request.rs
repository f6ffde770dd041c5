//! What a caller asks of the engine.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use windlass_api::release::{
    Approval, CrdPolicy, DriftMode, IgnoreRule, OnFailure, Origin, Patch, Retained, State,
};
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::Bundle;
use windlass_chart::{Chart, UserValues};
use windlass_cluster::{Address, Client, Severity};
use windlass_template::Dialect;

use crate::digest::{self, Digest};
use crate::{CommonMetadata, Confinement, Outcome, Secrets};

/// How a request to prune starts if it names the list that it is meant for.
pub(crate) const ONE_LIST: &str = "list:";

/// One release, as it should be now.
pub struct Request {
    /// Its name and namespaces.
    pub name: ReleaseName,
    /// The resource that it belongs to.
    pub owner: Owner,
    /// Everything that is read or written for it goes through this.
    pub actor: Client,
    /// How it is looked after.
    pub policy: Policy,
    /// Whether it should be there.
    pub goal: Goal,
    /// What people have asked for.
    pub asks: Requests,
}

/// Whether a release should be there.
pub enum Goal {
    /// It should, made from these inputs. While they cannot be had, what is deployed is still looked after.
    Installed(Result<Inputs, Outcome>),
    /// Its pending revision should be taken to its end, for the process that prepared it and will conclude it.
    RolledOut,
    /// It should not be there.
    Uninstalled,
}

/// What Helm knows a release by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReleaseName {
    /// The name.
    pub name: String,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The namespace of the records.
    pub storage_namespace: String,
}

impl ReleaseName {
    /// A name within Helm's 53 characters, which is stable, and distinct for distinct `wanted` names.
    pub fn shorten(wanted: &str) -> String {
        if wanted.len() <= 53 {
            return wanted.to_owned();
        }
        let start: String = wanted.chars().take(42).collect();
        format!("{}-{}", start.trim_end_matches(['-', '.']), Digest::new("").text(wanted).short(10))
    }
}

/// The resource that a release belongs to.
#[derive(Clone, Debug)]
pub struct Owner {
    /// Where it is.
    pub address: Address,
    /// Its UID.
    pub uid: String,
}

impl Owner {
    /// The label of a record that holds its owner's [`token`](Self::token).
    pub const LABEL: &str = "windlass.dev/owner";

    /// How records name the resource at an address. It outlasts a restore from backup, as a UID would not.
    pub fn token(address: &Address) -> String {
        Digest::new("").text(&address.resource.group).text(&address.to_string()).short(32)
    }
}

/// How a release is looked after. The fields are those of a Release's spec, with the defaults filled in.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "`ReleaseSpec` describes each")]
pub struct Policy {
    pub approval: Approval,
    pub wait: bool,
    pub timeout: Duration,
    pub skip_hooks: bool,
    pub on_failure: OnFailure,
    pub crds: CrdPolicy,
    pub recreate: Vec<String>,
    pub create_namespace: bool,
    pub take_ownership: bool,
    pub adopt_only: bool,
    pub drift: DriftMode,
    pub ignore: Vec<IgnoreRule>,
    pub history_limit: usize,
    pub abandon_after: Duration,
    /// The longest pause between attempts.
    pub max_backoff: Duration,
    /// The age at which another writer's unfinished revision counts as abandoned.
    pub stale_after: Duration,
    /// How long an uninstall waits for deleted objects to go, if not for the timeout.
    pub removal_timeout: Option<Duration>,
    /// Whether an upgrade replaces objects whole, which drops what others have added to them.
    pub replace_on_upgrade: bool,
    /// The same for a rollback.
    pub replace_on_rollback: bool,
    /// Whether no person can be asked. Every failure is then tried again with back-off, and no change that looks
    /// like a mistake is held for approval.
    pub unattended: bool,
    /// Whether a failed install is removed with its record, but for what holds data.
    pub remove_failed_install: bool,
    /// Whether the owner answers for the release of its name, whoever wrote that. Drift then does not stand in
    /// the way of a take-over, a lost state holds nothing for approval, the history is trimmed
    /// without waiting for a new revision, and an uninstall needs no take-over.
    pub inherits: bool,
    /// Whether the manifest is in [steps](windlass_bundle::step). Removal is then in their reverse order, a Job runs
    /// until it has succeeded once, a failed install removes what it made, and a namespace among the objects is
    /// never adopted.
    pub in_steps: bool,
    /// Whether drift wakes the release. If not, it is found at the next pass.
    pub watch_objects: bool,
    /// More marks for its objects.
    pub common_metadata: CommonMetadata,
    /// The bounds of its objects, hooks and lookups.
    pub confinement: Option<Confinement>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            approval: Approval::default(),
            wait: true,
            timeout: Duration::from_mins(5),
            skip_hooks: false,
            on_failure: OnFailure::default(),
            crds: CrdPolicy::default(),
            recreate: Vec::new(),
            create_namespace: false,
            take_ownership: false,
            adopt_only: false,
            drift: DriftMode::default(),
            ignore: Vec::new(),
            history_limit: 10,
            abandon_after: Duration::from_mins(10),
            max_backoff: Duration::from_mins(10),
            stale_after: Duration::from_mins(15),
            removal_timeout: None,
            replace_on_upgrade: false,
            replace_on_rollback: false,
            unattended: false,
            remove_failed_install: false,
            inherits: false,
            in_steps: false,
            watch_objects: true,
            common_metadata: CommonMetadata::default(),
            confinement: None,
        }
    }
}

/// What people have asked for, mostly in annotations. Each value is acted on once.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// Try again now.
    pub retry: Option<String>,
    /// Restore an earlier revision.
    pub rollback: Option<String>,
    /// Run the chart's tests.
    pub test: Option<String>,
    /// Delete what is retained.
    pub prune: Option<String>,
    /// Carry out the plan with this digest.
    pub approve: Option<String>,
    /// The policy or the identity may have changed since the last pass, which counts as a retry.
    pub spec_changed: bool,
}

impl Requests {
    /// How a request to prune starts if it is meant for this list and no other.
    pub fn prune_of(retained: &[Retained]) -> String {
        let digest = retained.iter().fold(Digest::new(""), |digest, object| digest.text(&object.uid));
        format!("{ONE_LIST}{}", digest.short(24))
    }
}

/// What a revision is made from. A change to these, and to nothing else, makes a new one.
pub struct Inputs {
    /// The chart or the YAML.
    pub origin: Origin,
    /// The user's values.
    pub values: UserValues,
    /// Changes to the rendered objects.
    pub patches: Vec<Patch>,
    /// The Helm to render as.
    pub dialect: Dialect,
    /// Whether whole numbers in the values print as digits.
    pub integers: bool,
    /// Whatever among the values came from a Secret.
    pub secrets: Secrets,
}

impl Inputs {
    /// The origin of plain YAML.
    pub fn origin_of_yaml(text: &str) -> Origin {
        let digest = digest::sha256(text.as_bytes());
        Origin {
            chart: "manifests".to_owned(),
            version: format!("0.0.0+{}", &digest[..12]),
            digest: format!("sha256:{digest}"),
        }
    }

    /// A stored format: if it changed, every release would be upgraded. A new input must leave the digest as
    /// it is while it has its default.
    pub fn digest(&self, salt: &str) -> String {
        let patches: Vec<Value> = self.patches.iter().map(|it| json!([it.target, it.patch])).collect();
        let Origin { chart, version, digest } = &self.origin;
        Digest::new(salt)
            .json(&json!([chart, version, digest]))
            .json(&self.values.to_json())
            .json(&json!([patches, self.dialect == Dialect::Helm3, self.integers]))
            .versioned()
    }
}

/// What an [`Origin`] stands for.
#[derive(Clone)]
pub enum Content {
    /// A chart.
    Chart(Arc<Chart>),
    /// Kubernetes objects as YAML text.
    Yaml(String),
    /// Objects that are rendered already, and stay in this order.
    Bundle(Bundle),
}

/// What the engine needs from its caller. Every message that it passes is masked already.
#[async_trait]
pub trait ReconcileContext: Send + Sync {
    /// Stores the state where the release's users cannot rewrite it, and shows how things stand.
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError>;

    /// Whether [`save`](Self::save) stores all of the state. An executor passes on only its progress.
    fn stores_state(&self) -> bool {
        true
    }

    /// Tells of something that happened along the way.
    async fn record_event(&self, severity: Severity, reason: Reason, message: &str);

    /// Fetches a chart or YAML. It is asked only when there is something to render.
    async fn load(&self, origin: &Origin) -> Result<Content, ReconcileError>;

    /// Completes once the inputs of this reconcile have changed, or the release's resource is being deleted.
    ///
    /// The engine then stops loading and rendering, and ends the reconcile without recording a failure. It never
    /// interrupts a write. The caller must reconcile again.
    async fn superseded(&self) {
        std::future::pending::<()>().await;
    }

    /// Says why a change may not start yet, if it may not. The host wakes the release once it may.
    async fn hold(&self, is_upgrade: bool) -> Option<Outcome>;

    /// Has another process roll out the pending revision, and says how that stands. With `None`, this one does.
    async fn delegate(&self, _state: &State) -> Result<Option<Outcome>, ReconcileError> {
        Ok(None)
    }

    /// Whether that process has taken a revision through all its stages. Its record alone does not prove that.
    fn vouches_for(&self, _revision: u32) -> bool {
        false
    }

    /// The release's identity on its resource's cluster, if it is installed on another.
    fn home(&self) -> Option<Client> {
        None
    }

    /// Names the living resource that has this [`Owner::token`], if there is one.
    fn find_owner(&self, token: &str) -> Option<String>;

    /// Whether another release, given as `NAMESPACE/NAME` of its records, has manual approval.
    fn has_manual_approval(&self, _release: &str) -> bool {
        false
    }

    /// Names what else a release belongs to, if its newest record is not ours and must be left alone.
    fn find_other_owner(&self, _stranger: &UnmanagedRelease<'_>) -> Option<String> {
        None
    }
}

/// What another writer's record says about whose it is.
pub struct UnmanagedRelease<'a> {
    /// The name of its chart, if it can be read.
    pub chart: Option<&'a str>,
    /// The labels of its Secret.
    pub labels: &'a Value,
    /// The owner references of its Secret.
    pub owner_references: &'a [Value],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_distinct_within_helms_limit() {
        let [one, other] = ["a", "b"].map(|end| ReleaseName::shorten(&format!("{}{end}", "x.".repeat(40))));

        assert_ne!(one, other);
        assert!(one.len() <= 53 && !one.contains(".-"), "{one}");
        assert_eq!(ReleaseName::shorten("web"), "web");
    }

    #[test]
    fn the_digest_of_inputs_is_the_one_that_earlier_versions_stored() {
        let inputs = Inputs {
            origin: Origin { chart: "web".into(), version: "1.0.0".into(), digest: "sha256:00".into() },
            values: UserValues::from_json(&json!({"replicas": 2, "tag": null, "ratio": 0.5})).unwrap(),
            patches: vec![Patch { target: None, patch: "kind: Service".into() }],
            dialect: Dialect::Helm4,
            integers: false,
            secrets: Secrets::default(),
        };

        assert_eq!(inputs.digest("salt"), "v1:53202e5a60b5fa075eee223d2c70ed06a8d0b57e");
    }
}
