//! Deleted resources that go without an uninstall.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::release::DeletionPolicy;
use windlass_api::{Fault, Progress, Reason};
use windlass_cluster::{Object, Resource};
use windlass_release::Outcome;

use super::kinds::Installable;
use super::{Installs, Report, has_finalizer};

impl Installs {
    /// Lets a deleted resource go if nothing is to be removed, which needs no identity. Says whether it did.
    pub(super) async fn let_go_untouched(
        &self,
        report: &Report<'_, impl Installable>,
    ) -> Result<bool, Fault> {
        let release = report.release();
        if !has_finalizer(release) {
            return Ok(true);
        }
        let state = release.common().status.map(|status| &status.state);
        if state.is_none_or(|state| state.history.is_empty() && state.inventory.is_empty()) {
            return report.set_finalizer(false).await.map(|()| true);
        }
        let Some(why) = self.reason_to_orphan(release).await? else { return Ok(false) };
        let message = format!("its objects and records are left in place, since {why}");
        report.finish(&Outcome::new(Progress::Ready, Reason::Orphaned, message)).await.map(|()| true)
    }

    async fn reason_to_orphan(&self, release: &impl Installable) -> Result<Option<&'static str>, Fault> {
        if release.common().deletion_policy == Some(DeletionPolicy::Orphan) {
            return Ok(Some("that is its deletion policy"));
        }
        if is_on(release.annotations(), SUSPEND) {
            return Ok(Some("it is suspended"));
        }
        let kind = release.address().resource;
        let crd =
            Resource::of::<CustomResourceDefinition>().at("", &format!("{}.{}", kind.plural, kind.group));
        let is_going = self.context.cluster.own().get(&crd).await?.is_none_or(|crd| crd.is_terminating());
        Ok(is_going.then_some("Windlass is being removed"))
    }
}
