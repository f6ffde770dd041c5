//! Preparing a revision from the inputs. Nothing is written until all of it has been tried.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;
use windlass_api::release::{Operation, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_chart::ReleaseInfo;
use windlass_cluster::{Address, Resource, Severity};

use super::Pass;
use super::begin::new_entry;
use crate::draft::Draft;
use crate::objects::{Key, MANAGER, Manifest, Target, about, generated_passwords, objects_in};
use crate::outcome::some_of;
use crate::plan::{Plan, Preflight, Previous, Verb};
use crate::record::Status;
use crate::{Inputs, digest, together};

impl Pass<'_> {
    pub(super) async fn change(&mut self, inputs: &Arc<Inputs>) -> Result<(), ReconcileError> {
        if self.site.policy.adopt_only && self.state.deployed().is_none() {
            return Err(self.nothing_to_adopt(self.mismatch.as_deref()));
        }
        let operation = if self.has_been_deployed() { Operation::Upgrade } else { Operation::Install };
        self.hold = self.host.hold(operation == Operation::Upgrade).await;
        if self.hold.is_none() {
            self.hold = self.wait_for_running_work().await?;
        }
        if self.hold.is_some() {
            return Ok(());
        }
        let prepared = if let Some(cause) = self.needs_approval(inputs).await? {
            self.approved(inputs, operation, cause).await?
        } else {
            let (draft, plan) = self.prepare(inputs, operation, false).await?;
            match self.cause_in(&plan) {
                Some(cause) => self.approved(inputs, operation, cause).await?,
                None => Some((draft, plan)),
            }
        };
        let Some((draft, plan)) = prepared else { return Ok(()) };

        self.notice_foreign_revision().await;
        self.state.retained = self.retained_with_inherited().await?;
        self.vouch_for_base().await?;
        self.lay_ground(&plan).await?;
        self.clear_failed_jobs().await?;
        let ready_before = plan.ready_before();
        let absent: HashSet<_> =
            plan.entries.into_iter().filter(|it| it.verb == Verb::Create).map(|it| it.key).collect();
        if operation == Operation::Install && self.site.policy.in_steps {
            self.note_what_is_there(&plan.manifest, &absent);
        }
        let salt = self.salt();
        let entry = Revision {
            inputs_digest: Some(inputs.digest(&salt)),
            ready_before,
            ..new_entry(operation, &inputs.origin, self.site.clock.now())
        };
        let mut record = Arc::unwrap_or_clone(draft.record);
        record.marks_mut().inputs.clone_from(&entry.inputs_digest);

        self.begin(entry, record, &salt, plan.manifest, &plan.disowned).await?;
        self.absent = absent;
        if !plan.warnings.is_empty() {
            self.caution(&some_of(&plan.warnings, 10, "\n")).await;
        }
        Ok(())
    }

    /// The salt of the next record, which is that of the one before it.
    pub(super) fn salt(&self) -> String {
        self.memory.storage.newest().map_or_else(digest::new_salt, |head| head.salt().to_owned())
    }

    pub(super) fn nothing_to_adopt(&self, mismatch: Option<&str>) -> ReconcileError {
        let why = mismatch.unwrap_or("no revision of that name is deployed");
        ReconcileError::transient(
            Reason::NothingToAdopt,
            format!("there is no matching release {} to adopt: {why}", self.site.name.name),
        )
    }

    /// What the inventory lists already is the work of an earlier attempt. This release's part of a shared object
    /// was there if its workload was.
    fn note_what_is_there(&mut self, manifest: &Manifest, absent: &HashSet<Key>) {
        let inventory = self.inventory();
        let was_there = |address: &Address| {
            let key = Key::of(address);
            !absent.contains(&key) && !inventory.contains(&key)
        };
        let in_steps = manifest.steps.iter().flat_map(|step| {
            let targets = manifest.targets[step.targets.clone()].iter();
            targets.filter(|it| !self.site.is_shared(&it.body) || was_there(&step.workload))
        });
        let found = manifest.ground().iter().chain(in_steps).filter(|it| was_there(&it.address));
        self.spare(&found.map(|it| Key::of(&it.address)).collect::<Vec<_>>());
    }

    /// After a failed install the next attempt is an install too, so that its hooks get to run.
    pub(super) fn has_been_deployed(&self) -> bool {
        let since_uninstall = self.memory.storage.heads().iter().rev().map(|head| head.status);
        self.unrecorded().is_some()
            || since_uninstall
                .take_while(|it| *it != Status::Uninstalled)
                .any(|it| matches!(it, Status::Deployed | Status::Superseded))
    }

    pub(super) async fn prepare(
        &mut self,
        inputs: &Arc<Inputs>,
        operation: Operation,
        is_detailed: bool,
    ) -> Result<(Draft, Plan), ReconcileError> {
        let mut draft = self.draft(inputs, self.next_revision(), operation == Operation::Upgrade).await?;
        self.reuse_failed_render(&mut draft, inputs, operation).await?;
        let plan = self.plan(&draft, operation, is_detailed).await?;
        Ok((draft, plan))
    }

    pub(super) async fn draft(
        &mut self,
        inputs: &Arc<Inputs>,
        revision: u32,
        is_upgrade: bool,
    ) -> Result<Draft, ReconcileError> {
        let name = self.site.name.name.clone();
        let namespace = self.site.name.namespace.clone();
        let info = ReleaseInfo { name, namespace, revision, is_upgrade };
        let render = async {
            let content = self.host.load(&inputs.origin).await?;
            self.site.draft(content, inputs, info, &mut self.memory.secrets).await
        };
        tokio::select! {
            biased;
            () = self.host.superseded() => {
                self.is_superseded = true;
                Err(ReconcileError::transient(Reason::ApiUnavailable, "superseded"))
            }
            draft = render => draft,
        }
    }

    pub(super) async fn plan(
        &mut self,
        draft: &Draft,
        operation: Operation,
        is_detailed: bool,
    ) -> Result<Plan, ReconcileError> {
        let previous = self.previous().await?;
        let mut inventory = self.inventory();
        inventory.extend(self.strays().await?);
        let retained = self.retained_with_inherited().await?;
        let events = self.events(operation);
        let is_rollback = operation == Operation::Rollback;
        let preflight = Preflight {
            site: &self.site,
            previous,
            inventory,
            retained: &retained,
            events,
            is_rollback,
            is_detailed,
        };
        preflight.plan(draft, &mut self.memory.secrets).await
    }

    pub(super) async fn previous(&mut self) -> Result<Previous, ReconcileError> {
        let head = self.memory.storage.heads().iter().rfind(|head| head.status == Status::Deployed);
        self.as_previous(head.map(|head| head.revision)).await
    }

    pub(super) async fn as_previous(&mut self, revision: Option<u32>) -> Result<Previous, ReconcileError> {
        let Some(revision) = revision else { return Ok(Previous::default()) };
        let Some(record) = self.memory.storage.read(&self.site, revision).await? else {
            return Ok(Previous::default());
        };
        let is_trusted = match self.state.revision(revision) {
            Some(entry) => self.memory.storage.matches(&self.site, entry).await?,
            None => false,
        };
        let objects = objects_in(&record, &mut self.memory.secrets).await.unwrap_or_default();
        let kinds = self.site.kinds_for(&[], &[]).await?;
        let keyed =
            objects.into_iter().map(|object| (kinds.key_of(&object, &self.site.name.namespace), object));
        let objects = keyed.collect();
        Ok(Previous { passwords: generated_passwords(&record, &objects), objects, is_trusted })
    }

    /// What other writers' revisions have added to the release. Their records only say where to look: an
    /// object counts if it bears the release's marks.
    pub(super) async fn strays(&mut self) -> Result<BTreeSet<Key>, ReconcileError> {
        let heads = self.memory.storage.heads();
        let recent = &heads[heads.iter().rposition(|head| head.status == Status::Deployed).unwrap_or(0)..];
        let foreign: Vec<_> =
            recent.iter().map(|head| head.revision).filter(|it| self.state.revision(*it).is_none()).collect();
        let mut keys = BTreeSet::new();
        for revision in foreign {
            let Some(record) = self.memory.storage.read(&self.site, revision).await? else { continue };
            let objects = objects_in(&record, &mut self.memory.secrets).await.unwrap_or_default();
            let kinds = self.site.kinds_for(&[], &[]).await?;
            keys.extend(objects.iter().map(|object| kinds.key_of(object, &self.site.name.namespace)));
        }
        let unlisted: Vec<_> = keys.difference(&self.inventory()).cloned().collect();
        let marked = together(unlisted.iter().map(|key| self.site.bears_our_marks(key)).collect()).await;
        unlisted
            .into_iter()
            .zip(marked)
            .filter_map(|(key, marked)| marked.map(|it| it.then_some(key)).transpose())
            .collect()
    }

    async fn notice_foreign_revision(&self) {
        if let Some((revision, why)) = self.memory.foreign.zip(self.mismatch.as_ref()) {
            let message = format!("revision {revision} is superseded rather than taken over: {why}");
            self.record_event(Severity::Warning, Reason::ForeignRevision, &message).await;
        }
    }

    /// Puts in place what belongs to no revision: the namespace and the CRDs.
    async fn lay_ground(&mut self, plan: &Plan) -> Result<(), ReconcileError> {
        let Self { site, .. } = &*self;
        if site.policy.create_namespace {
            let address = Resource::of::<Namespace>().at("", &site.name.namespace);
            if !site.namespace_is_alive(&address.name).await? {
                match site.actor.create(&address, &json!({"metadata": {"name": address.name}}), MANAGER).await
                {
                    Err(error) if !error.is_conflict() => return Err(about(&address)(error)),
                    _ => {}
                }
            }
        }
        for Target { address, body } in &plan.crds {
            site.apply(address, body, None).await.map_err(about(address))?;
        }
        if !plan.crds.is_empty() {
            self.memory.crds_changed = Some(self.site.clock.instant());
        }
        Ok(())
    }
}
