//! Making another writer's revision ours. Its record is believed only as far as the live objects bear it out.

use std::sync::Arc;

use serde_json::Value;
use windlass_api::release::{Operation, Origin, Phase, Revision};
use windlass_api::{Reason, ReconcileError};

use super::Pass;
use super::begin::new_entry;
use super::standing::chart;
use crate::objects::{Key, Manifest, Target, Trust, objects_in};
use crate::record::{Head, Marks, Record, Status};
use crate::{Inputs, draft, together};

/// A record that matches the inputs, and our own render of them.
struct Match {
    record: Arc<Record>,
    manifest: Manifest,
    ours: Arc<Record>,
}

impl Pass<'_> {
    pub(super) async fn take_over(&mut self, inputs: &Arc<Inputs>) -> Result<(), ReconcileError> {
        let Some(head) = self.memory.storage.newest().cloned() else { return Ok(()) };
        if self.site.policy.inherits && !self.site.policy.common_metadata.owner_references {
            self.cut_owner_references(&head).await?;
        }
        let Match { record, manifest, ours } = match self.check_match(&head, inputs).await? {
            Ok(matching) => matching,
            Err(why) => {
                self.mismatch = Some(why);
                return Ok(());
            }
        };
        self.state.retained = self.retained_with_inherited().await?;
        self.take_back(&manifest, &self.site.hook_keys(&ours, &manifest.kinds)?);
        self.drop_failed_install().await?;
        self.state.inherits_approval = false;
        // No live object vouches for a hook, so those of our own render take the place of the record's.
        let ours = Arc::unwrap_or_clone(ours);
        let inputs_digest = Some(inputs.digest(head.salt()));
        let mut secrets = ours.marks.unwrap_or_default().secrets;
        secrets.extend(record.marks.iter().flat_map(|marks| marks.secrets.clone()));
        secrets.sort_unstable();
        secrets.dedup();
        let retained = self.state.retained.clone();
        let marks = Some(Marks { inputs: inputs_digest.clone(), secrets, retained, ..Marks::default() });
        let record = Record { hooks: ours.hooks, marks, ..Arc::unwrap_or_clone(record) };
        let entry = Revision {
            inputs_digest,
            unproven: self.site.policy.wait,
            storage: head.storage(),
            ..taken_over(&head, &record, &inputs.origin, self.site.clock.now())
        };
        self.memory.storage.update(&self.site, head.revision, record).await?;
        self.enter(entry, &manifest);
        Ok(())
    }

    /// Another tool's references to the owner would have the garbage collector delete what we promise to leave.
    async fn cut_owner_references(&mut self, head: &Head) -> Result<(), ReconcileError> {
        let is_to_owner = |reference: &Value| reference["uid"] == self.site.owner.uid;
        if !head.owner_references().iter().any(is_to_owner) {
            return Ok(());
        }
        let Some(record) = self.memory.storage.read(&self.site, head.revision).await? else { return Ok(()) };
        let objects = objects_in(&record, &mut self.memory.secrets).await.unwrap_or_default();
        let kinds = self.site.kinds_for(&[], &[]).await?;
        for object in objects.iter().chain(&record.hook_objects().unwrap_or_default()) {
            let address = self.site.locate(&kinds.key_of(object, &self.site.name.namespace)).await?;
            let Some(address) = address.filter(|it| self.site.admit(it).is_ok()) else { continue };
            self.site.remove_owner(&address, |uid| uid == self.site.owner.uid).await?;
        }
        Ok(())
    }

    /// A release that has nothing to roll back to may use another tool's deployed revision, without its hooks.
    pub(super) async fn vouch_for_base(&mut self) -> Result<(), ReconcileError> {
        let is_base =
            |head: &&Head| head.status == Status::Deployed && self.state.revision(head.revision).is_none();
        let head = self
            .memory
            .storage
            .heads()
            .iter()
            .rfind(is_base)
            .filter(|_| self.state.history.is_empty())
            .cloned();
        let Some(head) = head else { return Ok(()) };
        let Some(record) = self.memory.storage.read(&self.site, head.revision).await? else { return Ok(()) };
        if let Ok(manifest) = self.check_live(&record, &[]).await? {
            self.enter(taken_over(&head, &record, &record.origin(), self.site.clock.now()), &manifest);
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, entry: Revision, manifest: &Manifest) {
        self.state.history.retain(|other| other.revision != entry.revision);
        self.supersede_entries();
        self.fail_pending_entries();
        self.state.history.push(entry);
        self.state.inventory = self.inventory().union(&manifest.keys).map(Key::entry).collect();
        self.memory.watched.doubt();
    }

    /// How a revision differs from the inputs, unless it would be taken over.
    pub(super) async fn mismatch_of(
        &mut self,
        head: &Head,
        inputs: &Arc<Inputs>,
    ) -> Result<Option<String>, ReconcileError> {
        Ok(self.check_match(head, inputs).await?.err())
    }

    /// The inner error says how the revision differs from the inputs.
    async fn check_match(
        &mut self,
        head: &Head,
        inputs: &Arc<Inputs>,
    ) -> Result<Result<Match, String>, ReconcileError> {
        let Some(record) = self.memory.storage.read(&self.site, head.revision).await? else {
            return Ok(Err("its record cannot be read".into()));
        };
        if let Some(why) = difference(&record, inputs, head.salt()) {
            return Ok(Err(why));
        }
        let ours = self.draft(inputs, head.revision, head.revision > 1).await?.record;
        // A chart can change without a new version. Only our own records have a digest that says so.
        let is_ours = record.marks.as_ref().is_some_and(|marks| marks.inputs.is_some());
        if !is_ours && !has_patches(&record, &ours, inputs, &self.site.name.namespace) {
            return Ok(Err("it lacks the patches".into()));
        }
        // Flux merges `valuesFiles` into the chart's defaults, so those count only where no other tool did that.
        if !is_ours
            && let Some(part) = record.chart_difference(&ours)
            && (self.site.policy.inherits || !record.chart_name().1.contains('+') || part == "templates")
        {
            return Ok(Err(format!("its chart had other {part}")));
        }
        let rendered = self.site.manifest(&ours, &[], &mut self.memory.secrets).await?;
        self.site.admit_all(&ours, &rendered)?;
        let manifest = match self.check_live(&record, &rendered.targets).await? {
            Ok(manifest) => manifest,
            Err(why) => return Ok(Err(why)),
        };
        for key in self.inventory().difference(&manifest.keys) {
            if self.site.bears_our_marks(key).await? {
                return Ok(Err(format!("it lacks {key}")));
            }
        }
        Ok(Ok(Match { record, manifest, ours }))
    }

    /// The inner error says how the live objects differ from the record. An ignored field may differ only if it
    /// is as we have `rendered` it.
    pub(super) async fn check_live(
        &mut self,
        record: &Arc<Record>,
        rendered: &[Target],
    ) -> Result<Result<Manifest, String>, ReconcileError> {
        let verdict = |fault: ReconcileError| {
            if fault.reason == Reason::ApiUnavailable { Err(fault) } else { Ok(Err(fault.message)) }
        };
        let manifest = match self.site.manifest(record, &[], &mut self.memory.secrets).await {
            Ok(manifest) => manifest,
            Err(fault) => return verdict(fault),
        };
        if let Err(fault) = manifest.targets.iter().try_for_each(|target| self.site.admit(&target.address)) {
            return verdict(fault);
        }
        if let Some(fault) = manifest.unserved.first() {
            return verdict(fault.clone());
        }
        let trust = |target: &Target| {
            let ours = rendered.iter().find(|ours| ours.address == target.address);
            let agrees =
                ours.is_some_and(|ours| self.site.policy.agree_where_ignored(&target.body, &ours.body));
            if agrees { Trust::IgnoredFields } else { Trust::None }
        };
        // Our own render vouches for an object as well as the live one does.
        let is_vouched_for = |target: &Target| {
            self.site.policy.inherits && rendered.iter().any(|ours| ours.body == target.body)
        };
        let doubtful: Vec<_> = manifest.targets.iter().filter(|target| !is_vouched_for(target)).collect();
        let found =
            together(doubtful.iter().map(|target| self.site.drift(target, trust(target))).collect()).await;
        for (target, drift) in doubtful.into_iter().zip(found) {
            match drift.map(|drift| drift.describe(&target.address)) {
                Ok(None) => {}
                Ok(Some(why)) => return Ok(Err(why)),
                // A right that is missing today is no reason to restart pods tomorrow.
                Err(fault) if fault.transient && self.state.history.is_empty() => return Err(fault),
                Err(fault) => return verdict(fault),
            }
        }
        Ok(Ok(manifest))
    }
}

fn taken_over(head: &Head, record: &Record, origin: &Origin, now: jiff::Timestamp) -> Revision {
    let revision = head.revision;
    let record_digest = record.digest(head.salt());
    Revision {
        revision,
        phase: Phase::Deployed,
        record_digest,
        ..new_entry(Operation::TakeOver, origin, now)
    }
}

fn difference(record: &Record, inputs: &Inputs, salt: &str) -> Option<String> {
    let (name, version) = record.chart_name();
    // Flux adds the artifact's digest to the version, as build metadata.
    let is_version = version
        .strip_prefix(&inputs.origin.version)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('+'));
    if name != inputs.origin.chart || !is_version {
        return Some(format!("it is of {name} {version}, not {}", chart(&inputs.origin)));
    }
    if !record.has_values(&inputs.values.to_json()) {
        return Some("it has other values".into());
    }
    let made_from = record.marks.as_ref()?.inputs.as_ref()?;
    (*made_from != inputs.digest(salt)).then(|| "it was made from other inputs".into())
}

fn has_patches(record: &Record, ours: &Record, inputs: &Inputs, namespace: &str) -> bool {
    let shown = |(stored, rendered): (Vec<Value>, Vec<Value>)| {
        stored.iter().all(|object| {
            let key = Key::guess(object, namespace);
            let counterpart = rendered.iter().find(|it| Key::guess(it, namespace) == key);
            draft::shows_patches(object, counterpart, &inputs.patches, namespace)
        })
    };
    inputs.patches.is_empty() || record.objects().ok().zip(ours.objects().ok()).is_some_and(shown)
}
