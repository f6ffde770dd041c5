//! A Release in the engine's terms.

use async_trait::async_trait;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use windlass_api::annotations::{APPROVE, RETRY, ROLLBACK, TEST};
use windlass_api::release::{Origin, State};
use windlass_api::{Fault, Reason, Release};
use windlass_cluster::{Actor, Severity};
use windlass_release::{Asks, Content, Goal, Host, Outcome, Owner, Policy, ReleaseName, Request};

use super::order::Settling;
use super::{Releases, Report};
use crate::Settings;
use crate::catalogue::Loaded;
use crate::controller::Kind;

pub(super) fn of(release: &Release, actor: Actor, goal: Goal, settings: &Settings) -> Request {
    let asked = |key: &str| release.annotations().get(key).filter(|value| !value.trim().is_empty()).cloned();
    let observed = release.status.as_ref().and_then(|status| status.observed_generation);
    Request {
        name: name(release),
        owner: Owner { address: release.address(), uid: release.uid().unwrap_or_default() },
        actor,
        policy: policy(release, settings),
        goal,
        asks: Asks {
            retry: asked(RETRY),
            rollback: asked(ROLLBACK),
            test: asked(TEST),
            approve: asked(APPROVE),
            respecified: observed != release.metadata.generation,
        },
    }
}

pub(super) fn name(release: &Release) -> ReleaseName {
    let spec = &release.spec;
    let namespace = spec.target_namespace.clone().or_else(|| release.namespace()).unwrap_or_default();
    ReleaseName {
        name: spec.release_name.clone().unwrap_or_else(|| ReleaseName::shorten(&release.name_any())),
        storage_namespace: spec.storage_namespace.clone().unwrap_or_else(|| namespace.clone()),
        namespace,
    }
}

fn policy(release: &Release, settings: &Settings) -> Policy {
    let (spec, usual) = (&release.spec, Policy::default());
    let drift = spec.drift.clone().unwrap_or_default();
    Policy {
        approval: spec.approval.unwrap_or(usual.approval),
        wait: spec.wait.unwrap_or(usual.wait),
        timeout: spec.timeout.map_or(usual.timeout, |it| it.0),
        skip_hooks: spec.skip_hooks,
        on_failure: spec.on_failure.unwrap_or(usual.on_failure),
        crds: spec.crds.unwrap_or(usual.crds),
        recreate: spec.recreate.clone(),
        create_namespace: spec.create_namespace,
        take_ownership: spec.take_ownership,
        adopt_only: spec.adopt_only,
        drift: drift.mode.unwrap_or(usual.drift),
        ignore: drift.ignore,
        history_limit: spec.history_limit.map_or(usual.history_limit, usize::from),
        abandon_after: spec.abandon_after.map_or(usual.abandon_after, |it| it.0),
        max_backoff: settings.max_backoff,
        stale_after: settings.stale_after,
        ..usual
    }
}

/// The engine's host for one pass over one Release.
pub(super) struct Stage<'a> {
    pub(super) releases: &'a Releases,
    pub(super) report: &'a Report<'a>,
    pub(super) actor: &'a Actor,
    pub(super) settling: &'a Settling,
}

#[async_trait]
impl Host for Stage<'_> {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), Fault> {
        self.report.show(Some(state), outcome).await
    }

    async fn announce(&self, severity: Severity, reason: Reason, message: &str) {
        self.report.announce(severity, reason, message).await;
    }

    async fn load(&self, origin: &Origin) -> Result<Content, Fault> {
        let release = self.report.release();
        if let Some(text) = &release.spec.manifests {
            return Ok(Content::Yaml(text.clone()));
        }
        Ok(match self.releases.context.catalogue.load(release, self.actor, origin).await? {
            Loaded::Chart(chart) => Content::Chart(chart),
            Loaded::Yaml(text) => Content::Yaml(text),
        })
    }

    async fn hold(&self, is_upgrade: bool) -> Option<Outcome> {
        let release = self.report.release();
        let waiting = self.releases.wait_for_dependencies(release, self.actor, self.settling).await;
        waiting
            .or_else(|| is_upgrade.then(|| self.releases.turns.take(ObjectRef::from_obj(release))).flatten())
    }

    fn find_owner(&self, token: &str) -> Option<String> {
        let ours = name(self.report.release());
        let is_namesake =
            |other: ReleaseName| other.name == ours.name && other.storage_namespace == ours.storage_namespace;
        let owner = self
            .releases
            .handle
            .cache
            .find(|other| is_namesake(name(other)) && Owner::token(&other.address()) == token);
        owner.map(|owner| owner.address().to_string())
    }
}
