//! Choosing a Release's chart from a Repository.

use std::sync::Arc;

use kube::ResourceExt;
use tokio::time::Instant;
use windlass_api::release::{ChartRef, Origin};
use windlass_api::{Reason, ReconcileError, Release, Repository, annotations};
use windlass_cluster::Client;
use windlass_source::index::Wanted;
use windlass_source::{Digest, Location};

use super::download::Offer;
use super::{Catalogue, Choice, Source, may_use};

/// One Release's question.
struct Query<'a> {
    release: &'a Release,
    actor: &'a Client,
    source: &'a Source,
    chart: &'a ChartRef,
    wanted: Wanted,
}

impl Catalogue {
    pub(super) async fn choose_chart(
        self: &Arc<Self>,
        release: &Release,
        actor: &Client,
        source: &Source,
        chart: &ChartRef,
    ) -> Result<Choice, ReconcileError> {
        let wanted = Wanted::new(chart.version.as_deref(), chart.digest.as_deref().and_then(Digest::parse));
        let query = Query { release, actor, source, chart, wanted };
        self.admit(&query).await?;
        let running = self.running(release, source).await?.filter(|(origin, digest)| {
            let Origin { chart: name, version, .. } = origin;
            *name == chart.name
                && query.wanted.admits(version)
                && query.wanted.check_digest(name, version, *digest).is_ok()
        });
        let found = self.look_up(&query).await;
        let versions = running.iter().map(|(origin, _)| &origin.version);
        let versions = versions.chain(found.iter().map(|(offer, _)| &offer.version)).cloned().collect();
        self.interests.with(release, |interest| interest.chart = Some((chart.name.clone(), versions)));

        let Some((running, running_digest)) = running else {
            let origin = match found {
                Ok((offer, digest)) => self.obtain(&query, offer, digest).await,
                Err(fault) => Err(fault),
            };
            return origin.map(Choice::of).map_err(|fault| self.after_miss(&query, fault).within(source));
        };
        let Ok((offer, digest)) = found else { return Ok(Choice::of(running)) };
        if chart.digest.is_some() || !query.wanted.prefers(&offer.version, &running.version) {
            let changed =
                digest.filter(|digest| offer.version == running.version && *digest != running_digest);
            return Ok(match changed {
                Some(offered) => {
                    Choice::republished(running, source, offered, "set chart.digest to accept it")
                }
                None => Choice::of(running),
            });
        }
        let newer =
            format!("{source}: staying at {}, since {} cannot be had", running.version, offer.version);
        Ok(match self.obtain(&query, offer, digest).await {
            Ok(origin) => Choice::of(origin),
            Err(fault) if fault.reason == Reason::Syncing => {
                Choice { origin: running, caution: self.caution(release) }
            }
            Err(fault) => {
                self.interests.with(release, |interest| interest.wake_after(self.pace.hold()));
                Choice { origin: running, caution: Some(self.after_miss(&query, fault).within(newer)) }
            }
        })
    }

    /// Chooses within `range` for a chart with no version, and reports a newer version beyond it.
    pub(super) async fn choose_within_major(
        self: &Arc<Self>,
        release: &Release,
        actor: &Client,
        source: &Source,
        chart: &ChartRef,
        range: String,
    ) -> Result<Choice, ReconcileError> {
        let within = ChartRef { version: Some(range), ..chart.clone() };
        let explain = |fault: ReconcileError| match fault.reason {
            Reason::VersionNotFound => {
                fault.within("with no chart.version, the installed major version is kept")
            }
            _ => fault,
        };
        let mut choice = self.choose_chart(release, actor, source, &within).await.map_err(explain)?;
        let any = Query { release, actor, source, chart, wanted: Wanted::new(None, None) };
        if let Ok((Offer { version, .. }, _)) = self.look_up(&any).await
            && any.wanted.prefers(&version, &choice.origin.version)
            && !Wanted::new(within.version.as_deref(), None).admits(&version)
        {
            let message = format!(
                "{source} has {} {version}, a new major version, and {} is kept; set chart.version to move to it",
                chart.name, choice.origin.version
            );
            choice.caution.get_or_insert(ReconcileError::terminal(Reason::NewMajorVersion, message));
        }
        Ok(choice)
    }

    /// Asks once for each identity. Bytes are never handed out on the strength of this alone.
    async fn admit(&self, query: &Query<'_>) -> Result<(), ReconcileError> {
        let Query { release, actor, source, .. } = *query;
        let identity = release.identity();
        let admitted = self.interests.with(release, |interest| interest.admitted.clone()).flatten();
        if admitted.is_none() || admitted != identity {
            self.interests.with(release, |interest| interest.chart = None);
            may_use(release, actor, source).await?;
            self.interests.with(release, |interest| interest.admitted = identity);
        }
        Ok(())
    }

    /// The version that the Repository offers, with its digest if the index gives one.
    async fn look_up(&self, query: &Query<'_>) -> Result<(Offer, Option<Digest>), ReconcileError> {
        let Query { source, chart, wanted, .. } = query;
        if let Some(served) = self.watch_namespace.as_ref().filter(|served| **served != source.namespace) {
            let message = format!("this operator serves only the namespace {served}");
            return Err(ReconcileError::terminal(Reason::RepositoryNotFound, message));
        }
        let absent = || ReconcileError::terminal(Reason::RepositoryNotFound, "it does not exist");
        let repository = self.find(&self.repositories, source).await?.ok_or_else(absent)?;
        let trouble = trouble(&repository);
        let syncing = || ReconcileError::transient(Reason::Syncing, "it has not been synced yet");
        let index = match (self.index(&repository).await, trouble.clone()) {
            (_, Some(fault)) if fault.reason == Reason::Syncing => return Err(syncing()),
            (Ok(Some(index)), _) => index,
            (_, Some(fault)) | (Err(fault), None) => return Err(fault),
            (Ok(None), None) => return Err(syncing()),
        };
        match (index.select(&chart.name, wanted), trouble) {
            (Ok(entry), _) => {
                let version = entry.version.to_owned();
                let digest = entry.digest;
                Ok((
                    Offer { repository, index: Arc::clone(&index), chart: chart.name.clone(), version },
                    digest,
                ))
            }
            (Err(fault), Some(trouble)) => {
                Err(ReconcileError { message: format!("{fault}; and it is not current: {trouble}"), ..fault })
            }
            (Err(fault), None) => {
                let is_registry = Location::repository(&repository.spec.url).is_ok_and(|it| it.is_registry());
                let is_new = is_registry && !self.mirror(&repository).looked_for.lock().contains(&chart.name);
                Err(if is_new && fault.reason == Reason::ChartNotFound { syncing() } else { fault })
            }
        }
    }

    /// Makes sure that the store has an offered version.
    async fn obtain(
        self: &Arc<Self>,
        query: &Query<'_>,
        offer: Offer,
        listed: Option<Digest>,
    ) -> Result<Origin, ReconcileError> {
        let chart = offer.chart.clone();
        let version = offer.version.clone();
        let take = |digest: Digest| {
            query.wanted.check_digest(&chart, &version, digest)?;
            self.interests.with(query.release, |interest| interest.offered = Some(digest));
            Ok::<_, ReconcileError>(Origin {
                chart: chart.clone(),
                version: version.clone(),
                digest: digest.to_string(),
            })
        };
        let looked = Instant::now();
        if let Some(digest) = listed.or_else(|| self.learned(&offer)) {
            let origin = take(digest)?;
            if self.store.contains(&query.source.key(digest)).await? {
                return Ok(origin);
            }
        }
        may_use(query.release, query.actor, query.source).await?;
        take(self.download(offer, looked).await?)
    }

    /// Asks for one sync if a newer index might cure the fault.
    fn after_miss(&self, query: &Query<'_>, fault: ReconcileError) -> ReconcileError {
        use Reason::{ChartNotFound, DigestMismatch, NotServed, Syncing, VersionNotFound};
        let Some(repository) = self.repositories.cache.get(&query.source.to_ref()) else { return fault };
        if fault.reason == Syncing {
            self.repositories.wake(query.source.to_ref());
        } else if matches!(fault.reason, ChartNotFound | VersionNotFound | DigestMismatch | NotServed) {
            let retry = query.release.annotations().get(annotations::RETRY);
            let lack = Some(format!("{:?} {retry:?}", query.chart));
            let was =
                self.interests.with(query.release, |it| std::mem::replace(&mut it.lacked, lack.clone()));
            if was != Some(lack) {
                self.ask_for_sync(&self.mirror(&repository));
            }
        }
        fault
    }
}

/// Why a Repository is not ready at its current spec, if it is not.
fn trouble(repository: &Repository) -> Option<ReconcileError> {
    let ready = repository.status.as_ref().and_then(|status| status.conditions.get("Ready"));
    let Some(ready) = ready.filter(|ready| ready.observed_generation == repository.metadata.generation)
    else {
        return Some(ReconcileError::transient(Reason::Syncing, ""));
    };
    let reason = ready.reason.parse().unwrap_or(Reason::Unreachable);
    (ready.status != "True").then(|| ReconcileError::transient(reason, &ready.message))
}
