//! The kinds that are kept installed, and all that differs between them.

mod group;
mod release;

use async_trait::async_trait;
use kube::api::ObjectMeta;
use serde::Serialize;
use windlass_api::member_cluster::ClusterRef;
use windlass_api::release::{
    DeletionPolicy, Dependency, DependencyKind, Origin, ReleaseStatus, ValuesSource,
};
use windlass_api::{Identity, ReconcileError, Release};
use windlass_release::{Content, Inputs, Outcome, Policy, ReleaseName, Secrets};

use super::{Place, Work};
use crate::controller::Kind;
use crate::{Context, member};

/// What every kind says in the same words.
pub(crate) struct Common<'a> {
    pub(super) kind: DependencyKind,
    pub(super) metadata: &'a ObjectMeta,
    pub(super) service_account_name: Option<&'a str>,
    pub(super) cluster: Option<&'a ClusterRef>,
    pub(super) depends_on: &'a [Dependency],
    pub(super) values_from: &'a [ValuesSource],
    pub(super) deletion_policy: Option<DeletionPolicy>,
    pub(super) is_manual: bool,
    pub(super) status: Option<&'a ReleaseStatus>,
}

impl Common<'_> {
    pub(super) fn identity(&self) -> Option<Identity> {
        Identity::of(self.metadata, self.service_account_name)
    }

    /// The member cluster that it is installed on, if not on the hub.
    pub(super) fn member(&self) -> Option<member::Key> {
        let ClusterRef { name, namespace } = self.cluster?;
        Some(member::Key::new(name).within(namespace.as_ref().or(self.metadata.namespace.as_ref())?))
    }

    /// Whether it is ready at its current spec.
    pub(super) fn is_ready(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && self.status.is_some_and(|status| status.conditions.holds("Ready", self.metadata.generation))
    }
}

/// A resource of either kind, as others see it.
pub(crate) trait Peer: Send + Sync {
    fn common(&self) -> Common<'_>;

    fn release_name(&self) -> ReleaseName;
}

/// A resource that stands for one release.
#[async_trait]
pub(crate) trait Installable: Kind + Peer {
    type Status: AsRef<ReleaseStatus> + AsMut<ReleaseStatus> + Clone + Default + Serialize + Send + Sync;

    fn status(&self) -> Option<&Self::Status>;

    /// `usual` has the defaults, and the operator's settings.
    fn policy(&self, usual: Policy) -> Policy;

    /// What its next revision would be made from. `secrets` learns what is read, even if this then fails.
    async fn inputs(
        &self,
        context: &Context,
        place: &Place,
        work: &mut Work,
        secrets: &mut Secrets,
    ) -> Result<Inputs, ReconcileError>;

    /// What the origin of its inputs stands for.
    async fn load(
        &self,
        context: &Context,
        place: &Place,
        origin: &Origin,
    ) -> Result<Content, ReconcileError>;

    /// Adds what only this kind has to a status that the engine has been at work on.
    fn describe(&self, context: &Context, outcome: &Outcome, status: &mut Self::Status);

    /// Itself, if it asks for its work to be done by Jobs.
    fn delegating(&self) -> Option<&Release> {
        None
    }

    /// Hears that it has changed in the cache, or left it.
    fn has_become(&self, _context: &Context, _new: Option<&Self>) {}
}
