//! A Release in the engine's terms.

use async_trait::async_trait;
use serde_json::Value;
use windlass_api::release::{DependencyKind, Executor, Origin, ReleaseStatus};
use windlass_api::{Fault, Release};
use windlass_cluster::{Actor, Follower, Scope};
use windlass_release::{Content, Inputs, Outcome, Policy, ReleaseName, Secrets};
use windlass_terms::release as terms;

use super::{Common, Installable, Peer, Place, Work};
use crate::Context;
use crate::catalogue::Loaded;

impl Peer for Release {
    fn common(&self) -> Common<'_> {
        Common {
            kind: DependencyKind::Release,
            metadata: &self.metadata,
            service_account_name: self.spec.service_account_name.as_deref(),
            cluster: self.spec.cluster.as_ref(),
            depends_on: &self.spec.depends_on,
            deletion_policy: self.spec.deletion_policy,
            status: self.status.as_ref(),
        }
    }

    fn release_name(&self) -> ReleaseName {
        terms::name(self)
    }
}

#[async_trait]
impl Installable for Release {
    type Status = ReleaseStatus;

    fn status(&self) -> Option<&ReleaseStatus> {
        self.status.as_ref()
    }

    fn policy(&self, usual: Policy) -> Policy {
        terms::policy(self, usual)
    }

    async fn inputs(
        &self,
        context: &Context,
        actor: &Actor,
        work: &Work,
        secrets: &mut Secrets,
    ) -> Result<Inputs, Fault> {
        let (spec, catalogue) = (&self.spec, &context.catalogue);
        let origin = match &spec.manifests {
            Some(text) => {
                catalogue.forget(self);
                Inputs::origin_of_yaml(text)
            }
            None => catalogue.resolve(self, actor, &work.wake).await?,
        };
        let sources = read_sources(self, actor, &work.sources).await?;
        terms::inputs(self, origin, &sources, secrets)
    }

    async fn load(&self, context: &Context, place: &Place, origin: &Origin) -> Result<Content, Fault> {
        if let Some(text) = &self.spec.manifests {
            return Ok(Content::Yaml(text.clone()));
        }
        Ok(match context.catalogue.load(self, &place.home, origin).await? {
            Loaded::Chart(chart) => Content::Chart(chart),
            Loaded::Yaml(text) => Content::Yaml(text),
        })
    }

    fn describe(&self, context: &Context, _: &Outcome, status: &mut ReleaseStatus) {
        match context.catalogue.caution(self) {
            Some(why) => {
                status.conditions.set("Held", true, why.reason, &why.message, self.metadata.generation);
            }
            None => status.conditions.remove("Held"),
        }
    }

    fn delegating(&self) -> Option<&Release> {
        (self.spec.executor == Some(Executor::Job)).then_some(self)
    }

    fn has_become(&self, context: &Context, new: Option<&Self>) {
        match new {
            Some(new) => context.catalogue.moved_on(self, new),
            None => context.catalogue.forget(self),
        }
    }
}

/// Reads the sources of a Release's values, and follows them from then on.
async fn read_sources(
    release: &Release,
    actor: &Actor,
    follower: &Follower<()>,
) -> Result<Vec<Option<Value>>, Fault> {
    let addresses = terms::sources(release);
    for address in &addresses {
        follower.follow(address, Scope::Metadata);
    }
    follower.retain(|address, _| addresses.contains(address));

    let mut sources = Vec::new();
    for address in &addresses {
        let object = actor.get(address).await.map_err(|error| Fault::from(error).within(address))?;
        if let Some(object) = &object {
            follower.saw(address, Scope::Metadata, object);
        }
        sources.push(object);
    }
    Ok(sources)
}
