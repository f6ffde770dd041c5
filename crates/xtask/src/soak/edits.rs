//! The soak's edits: those that a user means, and mistakes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use serde_json::{Value, json};
use windlass_api::annotations::PRUNE;
use windlass_cluster::{Address, Object, Resource};

use super::application::{Application, DesiredState, Kind};
use super::journal::Mistake;
use super::model::{Model, PendingRequest, Requested, retained};
use super::{NAMESPACE, TIMEOUT};
use crate::admin::{Admin, eventually, is_ready};

const MOST_PARTS: u32 = 3;
/// The operator waits five seconds for the second half of an edit. One that took nearly as long proves nothing.
const LONGEST_EDIT: Duration = Duration::from_secs(3);

/// One edit of one application.
struct Edit<'a> {
    model: &'a mut Model,
    admin: &'a Admin,
    application: Application,
    address: Address,
    /// The resource as it was before the edit.
    live: Value,
}

/// How a spec and its source are applied.
#[derive(Clone, Copy, Debug, Default)]
struct Halves {
    is_spec_first: bool,
    gap: Duration,
}

/// Makes one edit. The seed decides what is tried, and the application's state whether that can be done.
pub(super) async fn make_random(
    model: &mut Model,
    admin: &Admin,
    mut random: fastrand::Rng,
) -> anyhow::Result<()> {
    let applications: Vec<_> = Application::all().collect();
    let application = applications[random.usize(..applications.len())];
    let Some(mut edit) = Edit::begin(model, admin, application).await? else { return Ok(()) };
    let desired = DesiredState {
        parts: random.u32(1..=MOST_PARTS),
        is_mistyped: random.u32(..6) == 0,
        is_renamed: random.u32(..10) == 0,
        fails: random.u32(..6) == 0,
        ..DesiredState::default()
    };
    let gap = if random.u32(..4) == 0 { random.u64(300..1500) } else { 0 };
    let halves = Halves { is_spec_first: random.bool(), gap: Duration::from_millis(gap) };
    match random.u32(..20) {
        0 | 1 => edit.delete_service().await,
        2 | 3 => edit.delete().await,
        4..=6 if application.has_source() => edit.delete_source().await,
        7..=10 if application.kind == Kind::Release && edit.is_settled() => edit.rename().await,
        11..=15 if edit.is_settled() && !retained(application, &edit.live).is_empty() => edit.prune().await,
        _ => edit.change(desired, halves).await,
    }
}

/// Corrects the mistakes that still stand, as far as their applications can be edited now.
pub(super) async fn correct_mistakes(model: &mut Model, admin: &Admin) -> anyhow::Result<()> {
    for application in Application::all() {
        let Requested { desired, has_lost_source, .. } = model.applications[&application];
        if let Some(desired) = desired.filter(|desired| desired.has_mistake() || has_lost_source)
            && let Some(mut edit) = Edit::begin(model, admin, application).await?
        {
            edit.change(DesiredState { parts: desired.parts, ..DesiredState::default() }, Halves::default())
                .await?;
        }
    }
    Ok(())
}

impl<'a> Edit<'a> {
    /// There is no edit while the application's last request has not been handled.
    async fn begin(
        model: &'a mut Model,
        admin: &'a Admin,
        application: Application,
    ) -> anyhow::Result<Option<Self>> {
        model.edits += 1;
        let (address, live) = model.find(admin, application).await?;
        Ok((!model.is_waiting(application, &live)).then_some(Self {
            model,
            admin,
            application,
            address,
            live,
        }))
    }

    fn requested(&mut self) -> &mut Requested {
        self.model.requested(self.application)
    }

    /// Whether all that was asked for is deployed, so that status will stay as it is.
    fn is_settled(&self) -> bool {
        let requested = &self.model.applications[&self.application];
        requested.desired.is_some() && !requested.has_lost_source && is_ready(&self.live)
    }

    fn is_deployed(&self) -> bool {
        self.model.applications[&self.application].desired.is_some()
            && self.live["status"]["deployed"].is_object()
    }

    async fn remove(&mut self, address: &Address) -> anyhow::Result<()> {
        eventually(TIMEOUT, async || self.admin.delete(address).await).await?;
        self.model.note(self.application, &format!("deleted {address}"));
        Ok(())
    }

    async fn delete_service(&mut self) -> anyhow::Result<()> {
        self.remove(&Resource::of::<Service>().at(NAMESPACE, &format!("{}-0", self.application.name()))).await
    }

    async fn delete(&mut self) -> anyhow::Result<()> {
        // A revision that is under way may make retained objects part of the release again.
        let kept = if self.is_settled() { retained(self.application, &self.live) } else { BTreeSet::new() };
        // A group's claims outlive it.
        if let Some(desired) =
            self.requested().desired.take().filter(|_| self.application.kind != Kind::Group)
        {
            self.model.data.uninstalled.insert(desired.installation, kept);
        }
        self.remove(&self.address.clone()).await
    }

    async fn delete_source(&mut self) -> anyhow::Result<()> {
        let Requested { desired, has_lost_source, .. } = *self.requested();
        let Some(desired) = desired.filter(|_| !has_lost_source && self.requested().may_change_inputs())
        else {
            return Ok(());
        };
        // A spec that the operator has not acted on yet may be meant to do without the optional source.
        if !self.is_settled() {
            self.model.data.split_edits.insert(desired.edit);
        }
        self.remove(&Resource::of::<ConfigMap>().at(NAMESPACE, &self.application.source_name())).await?;
        self.requested().has_lost_source = true;
        self.requested().note_change_of_inputs();
        self.model.journal.count(Mistake::VanishedSource);
        Ok(())
    }

    /// Creates the Release under a new name and deletes the old one, as Flux or Argo CD does.
    async fn rename(&mut self) -> anyhow::Result<()> {
        let Some(desired) = self.requested().desired else { return Ok(()) };
        let name = format!("{}-renamed-{}", self.application.name(), self.model.edits);
        self.admin.apply_soon(&self.application.resource(&name, desired)).await?;
        self.requested().name = name;
        self.requested().pending_request = Some(PendingRequest::Rename);
        self.model.note(self.application, "created for the same release name");
        self.model.journal.count(Mistake::RenamedRelease);
        self.remove(&self.address.clone()).await
    }

    async fn prune(&mut self) -> anyhow::Result<()> {
        let request = self.model.edits.to_string();
        let patch = json!({"metadata": {"annotations": {PRUNE: request}}});
        eventually(TIMEOUT, async || Ok(self.admin.client.patch(&self.address, &patch, "soak").await?))
            .await?;
        self.model.data.pruned.extend(retained(self.application, &self.live));
        self.requested().pending_request = Some(PendingRequest::Prune(request));
        self.model.note(
            self.application,
            &format!("asked to prune {}", self.application.state(&self.live)["retained"]),
        );
        Ok(())
    }

    /// Applies a new spec, and its source if it has one.
    async fn change(&mut self, desired: DesiredState, halves: Halves) -> anyhow::Result<()> {
        if !self.requested().may_change_inputs() {
            return Ok(());
        }
        let edit = self.model.edits;
        let installation = self.requested().desired.map_or(edit, |earlier| earlier.installation);
        let desired = DesiredState { edit, installation, ..desired };
        let was_deployed = self.is_deployed();
        let started = Instant::now();
        // A new resource must not find the source of the one before it.
        let applied =
            self.apply(desired, if installation == edit { Halves::default() } else { halves }).await?;
        // An edit does not bring back a resource that is still being deleted.
        if applied.is_terminating() {
            return Ok(());
        }
        if !was_deployed {
            self.model.data.installing_edits.insert(edit);
        }
        if !was_deployed || started.elapsed() > LONGEST_EDIT {
            self.model.data.split_edits.insert(edit);
        }
        let earlier = self.requested().installation.replace(installation);
        self.model.data.replaced.extend(earlier.filter(|earlier| *earlier != installation));
        self.requested().desired = Some(desired);
        self.requested().has_lost_source = false;
        let how = if self.application.has_source() { format!(" as {halves:?}") } else { String::new() };
        self.model.note(self.application, &format!("applied {desired:?}{how}"));
        if was_deployed {
            self.count_mistakes(desired, halves);
        }
        Ok(())
    }

    async fn apply(&mut self, desired: DesiredState, halves: Halves) -> anyhow::Result<Value> {
        let resource = self.application.resource(&self.address.name, desired);
        if !self.application.has_source() {
            return self.admin.apply_soon(&resource).await;
        }
        let source = self.application.source(desired);
        let [first, second] = if halves.is_spec_first { [&resource, &source] } else { [&source, &resource] };
        let first = self.admin.apply_soon(first).await?;
        tokio::time::sleep(halves.gap).await;
        let second = self.admin.apply_soon(second).await?;
        self.requested().note_change_of_inputs();
        Ok(if halves.is_spec_first { first } else { second })
    }

    fn count_mistakes(&mut self, desired: DesiredState, halves: Halves) {
        let mistakes = [
            (Mistake::MistypedKey, desired.is_mistyped),
            (Mistake::RenamedData, desired.is_renamed && !desired.is_mistyped),
            (Mistake::FailingUpgrade, desired.fails),
            (Mistake::HalfApplied, self.application.has_source() && !halves.gap.is_zero()),
        ];
        for (mistake, _) in mistakes.into_iter().filter(|(_, is_made)| *is_made) {
            self.model.journal.count(mistake);
        }
    }
}
