//! Deleting retained objects when a person asks.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use windlass_api::annotations::PRUNE;
use windlass_api::release::Retained;
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::uninstall_rank;
use windlass_cluster::{Object, Resource, Severity};

use super::retained::{NAMED, comes_back};
use super::{Pass, Step};
use crate::Requests;
use crate::objects::ownership::is_kept;
use crate::objects::{Key, defined_by};
use crate::outcome::some_of;
use crate::request::ONE_LIST;

/// How many requests to prune are known again if they come back.
const REMEMBERED: usize = 10;

impl Pass<'_> {
    pub(super) async fn prune_as_asked(&mut self) -> Result<Step, ReconcileError> {
        let request = self.asks.prune.clone().unwrap_or_default();
        let mut retained = self.state.retained.clone();
        let mut refusals = Vec::new();
        if request.starts_with(ONE_LIST) && !request.starts_with(&Requests::prune_of(&retained)) {
            refusals.push("the list of retained objects has changed since it was read".to_owned());
            retained.clear();
        }
        retained.sort_by(|a, b| uninstall_rank(a.kind()).cmp(&uninstall_rank(b.kind())));
        if let Some(needed) = self.needed_by_waiting_change().await? {
            let is_needed = |object: &mut Retained| needed.contains(object);
            let refusal = |object| format!("{object} is not deleted: a waiting change has it again");
            refusals.extend(retained.extract_if(.., is_needed).map(refusal));
        } else if !std::mem::take(&mut retained).is_empty() {
            refusals
                .push("nothing is deleted, since the spec cannot be rendered now and may need it".to_owned());
        }
        let mut deleted = Vec::new();
        for object in retained {
            match self.delete_retained(&object).await {
                Ok(()) => deleted.push(object),
                Err(fault) if self.may_pass(&fault) => return Err(fault),
                Err(fault) => refusals.push(fault.message),
            }
        }
        if !deleted.is_empty() {
            let message = format!("deleted {}", some_of(&deleted, NAMED, ", "));
            self.record_event(Severity::Normal, Reason::Pruned, &message).await;
        }
        if !refusals.is_empty() {
            self.record_event(Severity::Warning, Reason::PruneRefused, &some_of(&refusals, 10, "\n")).await;
        }
        self.state.retained.retain(|object| !deleted.contains(object));
        self.note_prune_handled(request);
        Ok(Step::Again)
    }

    /// The retained objects that a waiting change has again, or `None` if that cannot be known. A change that has failed
    /// does not count, since pruning may be what fixes it.
    async fn needed_by_waiting_change(&mut self) -> Result<Option<Vec<Retained>>, ReconcileError> {
        let Some(inputs) = self.inputs.clone() else { return Ok(None) };
        let is_untried = self.state.failure.is_none()
            && self.state.history.last().is_some_and(|newest| !self.answers(newest, &inputs));
        if !is_untried && self.state.plan.is_none() {
            return Ok(Some(Vec::new()));
        }
        let needed = async {
            let draft = self.draft(&inputs, self.next_revision(), true).await?;
            let manifest = self.site.manifest(&draft.record, &draft.crds, &mut self.memory.secrets).await?;
            let hooks = self.site.hook_keys(&draft.record, &manifest.kinds)?;
            let retained = self.state.retained.iter();
            Ok::<_, ReconcileError>(
                retained.filter(|it| comes_back(it, &manifest, &hooks)).cloned().collect(),
            )
        };
        match needed.await {
            Err(fault) if fault.reason == Reason::ApiUnavailable => Err(fault),
            needed => Ok(needed.ok()),
        }
    }

    /// A request that comes with a new spec is from a file. It may be an old export that is meant to bring data back.
    pub(super) async fn refuse_prune_from_file(&mut self) {
        let is_unseen =
            |request: &String| !request.starts_with(ONE_LIST) && !self.state.handled.prune.contains(request);
        let Some(request) =
            self.asks.prune.clone().filter(|request| self.asks.spec_changed && is_unseen(request))
        else {
            return;
        };
        self.note_prune_handled(request);
        if !self.state.retained.is_empty() {
            let message = format!(
                "nothing is deleted, since {PRUNE} came with a change to the spec: give it a new value"
            );
            self.record_event(Severity::Warning, Reason::PruneRefused, &message).await;
        }
    }

    fn note_prune_handled(&mut self, request: String) {
        let handled = &mut self.state.handled.prune;
        handled.push(request);
        handled.drain(..handled.len().saturating_sub(REMEMBERED));
    }

    async fn delete_retained(&self, retained: &Retained) -> Result<(), ReconcileError> {
        let Some((address, live)) = self.find_retained(retained).await? else { return Ok(()) };
        // In a release that is in steps, the annotation only says what an uninstall does.
        let objection = if is_kept(&live) && !self.site.policy.in_steps {
            Some("it is marked helm.sh/resource-policy: keep".to_owned())
        } else {
            self.user_of(&live).await?.map(|user| format!("{user} still needs it"))
        };
        match objection {
            Some(why) => Err(ReconcileError::terminal(
                Reason::PruneRefused,
                format!("{address} is not deleted: {why}"),
            )),
            None => self.site.delete(&address, &live).await,
        }
    }

    /// Something that is running, or is the release's, and would be deleted with a retained object or lose its data.
    async fn user_of(&self, live: &Value) -> Result<Option<String>, ReconcileError> {
        let name = live.name();
        let listed =
            |uses: &dyn Fn(&Key) -> bool| self.inventory().into_iter().find(uses).map(|key| key.to_string());
        let homes = [
            &self.site.name.namespace,
            &self.site.name.storage_namespace,
            &self.site.owner.address.namespace,
        ];
        Ok(match (live.group(), live.kind()) {
            ("", "Namespace") if homes.iter().any(|home| *home == name) => Some("the release".to_owned()),
            ("", "Namespace") => listed(&|key| key.namespace == name),
            ("", "PersistentVolume") => {
                let claim = &live["spec"]["claimRef"];
                listed(&|key| {
                    key.is_claim() && claim["namespace"] == key.namespace && claim["name"] == key.name
                })
            }
            ("", "PersistentVolumeClaim") => self.pod_mounting(live).await?,
            _ => listed(&|key| defined_by(live).any(|kind| kind.group == key.group && kind.kind == key.kind)),
        })
    }

    async fn pod_mounting(&self, claim: &Value) -> Result<Option<String>, ReconcileError> {
        let resource = Resource::of::<Pod>();
        let pods = match self.site.actor.list(&resource, claim.namespace(), "").await {
            Err(error) if error.is_forbidden() => {
                self.site.cluster.own().list(&resource, claim.namespace(), "").await
            }
            other => other,
        };
        let mounts = |pod: &&Value| {
            let mut volumes = pod.items("/spec/volumes").iter();
            !pod.is_terminating()
                && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
                && volumes.any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.name())
        };
        Ok(pods?.items("/items").iter().find(mounts).map(|_| "a pod".to_owned()))
    }
}
