//! What the deletion of a resource means besides an uninstall.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use windlass_api::annotations::{PURPOSE, SUSPEND, is_on};
use windlass_api::release::{DeletionPolicy, State, ValuesKind};
use windlass_api::{Reason, ReconcileError, orphan};
use windlass_cluster::{Object, Propagation, Resource};
use windlass_release::Outcome;

use super::executor::stop_job;
use super::kinds::{Installable, Peer};
use super::peers::PeerKey;
use super::status::StatusWriter;
use super::{FINALIZER, Releases};

impl Releases {
    /// Removes the finalizer if nothing is to be uninstalled, which needs no identity. Returns whether it is gone.
    pub(super) async fn finalize_without_uninstall(
        &self,
        status: &StatusWriter<'_, impl Installable>,
    ) -> Result<bool, ReconcileError> {
        let release = status.release();
        if !release.has_finalizer(&[FINALIZER]) {
            return Ok(true);
        }
        let state = release.common().status.map(|status| &status.state);
        if state.is_none_or(|state| state.history.is_empty() && state.inventory.is_empty()) {
            if self.reason_to_orphan(release).await?.is_none() {
                self.delete_values_secrets(release).await;
            }
            return status.patcher.remove_finalizers(&[FINALIZER]).await.map(|()| true);
        }
        let Some(why) = self.reason_to_orphan(release).await? else { return Ok(false) };
        self.stop_executor(release).await?;
        let mut outcome = Outcome::orphaned(&why);
        if let Some(State { retained, .. }) = state.filter(|state| !state.retained.is_empty()) {
            let names: Vec<_> = retained.iter().map(ToString::to_string).collect();
            outcome.message =
                format!("{}; so is what it had retained: {}", outcome.message, names.join(", "));
        }
        status.finalize(&outcome).await.map(|()| true)
    }

    /// Deletes the Secrets that `deploy` or the console made for a Release's values, unless another Release uses them.
    /// A Secret that cannot be deleted does not block the deletion.
    pub(super) async fn delete_values_secrets(&self, release: &impl Peer) {
        let own = release.common();
        let Some(identity) = own.identity().filter(|_| self.context.admission_policy.in_force().is_ok())
        else {
            return;
        };
        let client = self.context.cluster.acting_as(&identity);
        let namespace = own.metadata.namespace.as_deref();
        for source in own.values_from.iter().filter(|source| source.kind == ValuesKind::Secret) {
            let uses_source = |peer: &dyn Peer| {
                let other = peer.common();
                other.metadata.namespace.as_deref() == namespace
                    && other.metadata.uid != own.metadata.uid
                    && other.values_from.iter().any(|other| other.name == source.name)
            };
            let address = Resource::of::<Secret>().at(namespace.unwrap_or_default(), &source.name);
            if source.digest.is_some()
                && self.peers.filter(uses_source).is_empty()
                && let Ok(Some(secret)) = client.get(&address).await
                && secret.label(PURPOSE).is_some()
                && let Err(error) = client.delete(&address, &secret, Propagation::Background).await
            {
                tracing::warn!(%address, %error, "a deleted Release's Secret is left in place");
            }
        }
    }

    /// An uninstall's Job would keep removing what is to be orphaned. An unavailable member must not block this.
    async fn stop_executor(&self, release: &impl Installable) -> Result<(), ReconcileError> {
        let common = release.common();
        let namespace = release.release_name().namespace;
        let job = common.status.and_then(|status| status.job.as_ref());
        let Some(job) = job.filter(|job| job.ended.is_none()) else { return Ok(()) };
        let Some(member) = common.member() else {
            return stop_job(&self.context.cluster.own(), &namespace, job).await;
        };
        if let Some(connection) = self.context.members.connected(&member) {
            connection.run_until_closed(stop_job(&connection.cluster.own(), &namespace, job)).await;
        }
        Ok(())
    }

    async fn reason_to_orphan(&self, release: &impl Installable) -> Result<Option<String>, ReconcileError> {
        if release.common().deletion_policy == Some(DeletionPolicy::Orphan) {
            return Ok(Some("that is its deletion policy".into()));
        }
        if is_on(release.annotations(), SUSPEND) {
            return Ok(Some("it is suspended".into()));
        }
        if release.has_finalizer(&[orphan::FINALIZER]) {
            return Ok(Some("it was deleted with --cascade=orphan".into()));
        }
        if let Some(successor) = self.successors(release).first() {
            return Ok(Some(format!("{successor} is waiting for the release name, and adopts the release")));
        }
        let kind = release.address().resource;
        let crd =
            Resource::of::<CustomResourceDefinition>().at("", &format!("{}.{}", kind.plural, kind.group));
        let is_being_removed =
            self.context.cluster.own().get(&crd).await?.is_none_or(|crd| crd.is_terminating());
        Ok(is_being_removed.then(|| "Windlass is being removed".into()))
    }

    /// The resources that wait for a release's name. One in another namespace counts only once it has read the
    /// release Secrets, so that a user with no rights to the release cannot keep it from being uninstalled.
    pub(super) fn successors(&self, release: &impl Peer) -> Vec<PeerKey> {
        let own = release.common();
        let name = release.release_name();
        let is_waiting = |peer: &dyn Peer| {
            let other = peer.common();
            let reason =
                other.status.and_then(|status| status.conditions.get("Ready")).map(|ready| &ready.reason);
            let has_read_storage = reason.is_some_and(|reason| reason.parse() == Ok(Reason::NameConflict));
            other.metadata.deletion_timestamp.is_none()
                && other.metadata.uid != own.metadata.uid
                && (other.metadata.namespace == own.metadata.namespace || has_read_storage)
                && other.member() == own.member()
                && peer.release_name() == name
        };
        self.peers.filter(is_waiting).iter().map(|peer| peer.common().key()).collect()
    }
}
