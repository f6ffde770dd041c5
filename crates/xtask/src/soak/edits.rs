//! The soak's edits: those that a user means, and slips.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use serde_json::{Value, json};
use windlass_api::annotations::PRUNE;
use windlass_cluster::{Address, Object, Resource};

use super::journal::Slip;
use super::model::{Asked, Awaited, Model, retained};
use super::subject::{Kind, Subject, Wish};
use super::{NAMESPACE, PATIENCE};
use crate::admin::{Admin, eventually, is_ready};

const MOST_PARTS: u32 = 3;
/// The operator waits five seconds for the second half of an edit. One that took nearly as long proves nothing.
const LONGEST_EDIT: Duration = Duration::from_secs(3);

/// One edit of one subject.
struct Edit<'a> {
    model: &'a mut Model,
    admin: &'a Admin,
    subject: Subject,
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

/// Makes one edit. The seed decides what is tried, and the subject's state whether that can be done.
pub(super) async fn make_random(
    model: &mut Model,
    admin: &Admin,
    mut random: fastrand::Rng,
) -> anyhow::Result<()> {
    let subjects: Vec<_> = Subject::all().collect();
    let subject = subjects[random.usize(..subjects.len())];
    let Some(mut edit) = Edit::begin(model, admin, subject).await? else { return Ok(()) };
    let wish = Wish {
        parts: random.u32(1..=MOST_PARTS),
        is_mistyped: random.u32(..6) == 0,
        is_renamed: random.u32(..10) == 0,
        fails: random.u32(..6) == 0,
        ..Wish::default()
    };
    let gap = if random.u32(..4) == 0 { random.u64(300..1500) } else { 0 };
    let halves = Halves { is_spec_first: random.bool(), gap: Duration::from_millis(gap) };
    match random.u32(..20) {
        0 | 1 => edit.delete_service().await,
        2 | 3 => edit.delete().await,
        4..=6 if subject.has_source() => edit.delete_source().await,
        7..=10 if subject.kind == Kind::Release && edit.is_settled() => edit.rename().await,
        11..=15 if edit.is_settled() && !retained(subject, &edit.live).is_empty() => edit.prune().await,
        _ => edit.change(wish, halves).await,
    }
}

/// Corrects the slips that still stand, as far as their subjects can be edited now.
pub(super) async fn correct_slips(model: &mut Model, admin: &Admin) -> anyhow::Result<()> {
    for subject in Subject::all() {
        let Asked { wish, has_lost_source, .. } = model.subjects[&subject];
        if let Some(wish) = wish.filter(|wish| wish.has_slip() || has_lost_source)
            && let Some(mut edit) = Edit::begin(model, admin, subject).await?
        {
            edit.change(Wish { parts: wish.parts, ..Wish::default() }, Halves::default()).await?;
        }
    }
    Ok(())
}

impl<'a> Edit<'a> {
    /// There is no edit while the subject's last request has not been handled.
    async fn begin(model: &'a mut Model, admin: &'a Admin, subject: Subject) -> anyhow::Result<Option<Self>> {
        model.edits += 1;
        let (address, live) = model.find(admin, subject).await?;
        Ok((!model.is_waiting(subject, &live)).then_some(Self { model, admin, subject, address, live }))
    }

    fn asked(&mut self) -> &mut Asked {
        self.model.asked(self.subject)
    }

    /// Whether all that was asked for is deployed, so that status will stay as it is.
    fn is_settled(&self) -> bool {
        let asked = &self.model.subjects[&self.subject];
        asked.wish.is_some() && !asked.has_lost_source && is_ready(&self.live)
    }

    fn is_deployed(&self) -> bool {
        self.model.subjects[&self.subject].wish.is_some() && self.live["status"]["deployed"].is_object()
    }

    async fn remove(&mut self, address: &Address) -> anyhow::Result<()> {
        eventually(PATIENCE, async || self.admin.delete(address).await).await?;
        self.model.note(self.subject, &format!("deleted {address}"));
        Ok(())
    }

    async fn delete_service(&mut self) -> anyhow::Result<()> {
        self.remove(&Resource::of::<Service>().at(NAMESPACE, &format!("{}-0", self.subject.name()))).await
    }

    async fn delete(&mut self) -> anyhow::Result<()> {
        // A revision that is under way may take back what is retained.
        let kept = if self.is_settled() { retained(self.subject, &self.live) } else { BTreeSet::new() };
        // A group's claims outlive it.
        if let Some(wish) = self.asked().wish.take().filter(|_| self.subject.kind != Kind::Group) {
            self.model.data.uninstalled.insert(wish.installation, kept);
        }
        self.remove(&self.address.clone()).await
    }

    async fn delete_source(&mut self) -> anyhow::Result<()> {
        let Asked { wish, has_lost_source, .. } = *self.asked();
        let Some(wish) = wish.filter(|_| !has_lost_source && self.asked().may_change_inputs()) else {
            return Ok(());
        };
        // A spec that the operator has not acted on yet may be meant to do without the optional source.
        if !self.is_settled() {
            self.model.data.split_edits.insert(wish.edit);
        }
        self.remove(&Resource::of::<ConfigMap>().at(NAMESPACE, &self.subject.source_name())).await?;
        self.asked().has_lost_source = true;
        self.asked().note_change_of_inputs();
        self.model.journal.count(Slip::VanishedSource);
        Ok(())
    }

    /// Creates the Release under a new name and deletes the old one, as Flux or Argo CD does.
    async fn rename(&mut self) -> anyhow::Result<()> {
        let Some(wish) = self.asked().wish else { return Ok(()) };
        let name = format!("{}-renamed-{}", self.subject.name(), self.model.edits);
        self.admin.apply_soon(&self.subject.resource(&name, wish)).await?;
        self.asked().name = name;
        self.asked().awaited = Some(Awaited::HandOver);
        self.model.note(self.subject, "created for the same release name");
        self.model.journal.count(Slip::RenamedRelease);
        self.remove(&self.address.clone()).await
    }

    async fn prune(&mut self) -> anyhow::Result<()> {
        let request = self.model.edits.to_string();
        let patch = json!({"metadata": {"annotations": {PRUNE: request}}});
        eventually(PATIENCE, async || Ok(self.admin.actor.patch(&self.address, &patch, "soak").await?))
            .await?;
        self.model.data.pruned.extend(retained(self.subject, &self.live));
        self.asked().awaited = Some(Awaited::Prune(request));
        self.model
            .note(self.subject, &format!("asked to prune {}", self.subject.state(&self.live)["retained"]));
        Ok(())
    }

    /// Applies a new spec, and its source if it has one.
    async fn change(&mut self, wish: Wish, halves: Halves) -> anyhow::Result<()> {
        if !self.asked().may_change_inputs() {
            return Ok(());
        }
        let edit = self.model.edits;
        let installation = self.asked().wish.map_or(edit, |earlier| earlier.installation);
        let wish = Wish { edit, installation, ..wish };
        let was_deployed = self.is_deployed();
        let started = Instant::now();
        // A new resource must not find the source of the one before it.
        let applied = self.apply(wish, if installation == edit { Halves::default() } else { halves }).await?;
        // An edit does not save one that is still being deleted.
        if applied.is_terminating() {
            return Ok(());
        }
        if !was_deployed {
            self.model.data.installing_edits.insert(edit);
        }
        if !was_deployed || started.elapsed() > LONGEST_EDIT {
            self.model.data.split_edits.insert(edit);
        }
        let earlier = self.asked().installation.replace(installation);
        self.model.data.replaced.extend(earlier.filter(|earlier| *earlier != installation));
        self.asked().wish = Some(wish);
        self.asked().has_lost_source = false;
        let how = if self.subject.has_source() { format!(" as {halves:?}") } else { String::new() };
        self.model.note(self.subject, &format!("applied {wish:?}{how}"));
        if was_deployed {
            self.count_slips(wish, halves);
        }
        Ok(())
    }

    async fn apply(&mut self, wish: Wish, halves: Halves) -> anyhow::Result<Value> {
        let resource = self.subject.resource(&self.address.name, wish);
        if !self.subject.has_source() {
            return self.admin.apply_soon(&resource).await;
        }
        let source = self.subject.source(wish);
        let [first, second] = if halves.is_spec_first { [&resource, &source] } else { [&source, &resource] };
        let first = self.admin.apply_soon(first).await?;
        tokio::time::sleep(halves.gap).await;
        let second = self.admin.apply_soon(second).await?;
        self.asked().note_change_of_inputs();
        Ok(if halves.is_spec_first { first } else { second })
    }

    fn count_slips(&mut self, wish: Wish, halves: Halves) {
        let slips = [
            (Slip::MistypedKey, wish.is_mistyped),
            (Slip::RenamedData, wish.is_renamed && !wish.is_mistyped),
            (Slip::FailingUpgrade, wish.fails),
            (Slip::HalfApplied, self.subject.has_source() && !halves.gap.is_zero()),
        ];
        for (slip, _) in slips.into_iter().filter(|(_, is_made)| *is_made) {
            self.model.journal.count(slip);
        }
    }
}
