//! A chart's `crds/` folder, whose objects are created and upgraded but belong to no release.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_api::release::CrdPolicy;
use windlass_api::{Reason, ReconcileError};
use windlass_task::blocking;

use super::{Entry, Plan, Verb};
use crate::objects::crd_version::{copy_writer, downgrade_warning, dropped_stored_versions};
use crate::objects::ignored_fields::{Purpose, is_in_effect};
use crate::objects::ownership::Ownership;
use crate::objects::{Key, Kinds, ReleaseContext, Target, about, defined_by, diff};
use crate::{Classify, ErrorClass, together};

enum CrdAction {
    Apply(Box<Target>, Box<Entry>),
    Leave,
    /// It is left as it is, for this reason.
    Warn(String),
}

impl ReleaseContext {
    pub(super) async fn plan_crds(&self, crds: &[Value], plan: &mut Plan) -> Result<(), ReconcileError> {
        let kinds = &plan.manifest.kinds;
        plan.exempt_from_pruning = crds.iter().map(|crd| kinds.key_of(crd, &self.name.namespace)).collect();
        if self.policy.crds == CrdPolicy::Skip {
            return Ok(());
        }
        let mut targets = Vec::new();
        let mut keys = BTreeSet::new();
        for crd in crds {
            let target = self.target(crd.clone(), kinds, &mut plan.warnings)?;
            // A chart and its subcharts may each have the same CRD. As in Helm, the first is installed.
            if keys.insert(Key::of(&target.address)) {
                targets.push(target);
            }
        }
        for action in together(targets.into_iter().map(|target| self.plan_crd(target, kinds)).collect()).await
        {
            match action? {
                CrdAction::Apply(mut target, entry) => {
                    self.name.sign(&mut target.body);
                    plan.crds.push(*target);
                    plan.entries.push(*entry);
                }
                CrdAction::Leave => {}
                CrdAction::Warn(warning) => plan.warnings.push(warning),
            }
        }
        Ok(())
    }

    async fn plan_crd(&self, mut target: Target, kinds: &Kinds) -> Result<CrdAction, ReconcileError> {
        let address = target.address.clone();
        let versions: Vec<_> = defined_by(&target.body).collect();
        let is_installed = !versions.is_empty() && versions.iter().all(|version| kinds.is_served(version));
        // A tenant may use a chart whose CRDs an administrator has installed.
        let unless_installed = |error: ReconcileError| match error.class() {
            ErrorClass::Forbidden if is_installed => {
                Ok(CrdAction::Warn(format!("{error}, so it is left as it is")))
            }
            _ => Err(error),
        };
        let live = match self.get(&address).await {
            Ok(live) => live,
            Err(error) => return unless_installed(error),
        };
        if let Some(live) = &live {
            if self.policy.crds == CrdPolicy::Create {
                return Ok(CrdAction::Leave);
            }
            if let Ownership::Other(release) = self.name.ownership(live) {
                return Ok(CrdAction::Warn(format!(
                    "{address} belongs to the release {release}, so it is left as it is"
                )));
            }
            if self.name.would_downgrade(&target.body, live) {
                return Ok(CrdAction::Warn(downgrade_warning(&address)));
            }
            check_stored_versions(&target, live)?;
            copy_writer(&mut target.body, live);
            target = self.intended(&target, live, Purpose::Change).await?;
            // Fields that the new CRD removes show only in a dry run.
            if is_in_effect(&target.body, live) && target.body["spec"]["versions"] == live["spec"]["versions"]
            {
                return Ok(CrdAction::Leave);
            }
        }
        let result = match self.dry_run(&target, None).await {
            Ok(applied) => applied.object,
            Err(error) => return unless_installed(about(&address)(error)),
        };
        let key = Key::of(&address);
        let target = Box::new(target);
        Ok(match blocking(move || live.map(|live| diff::changes(&live, &result))).await {
            None => CrdAction::Apply(target, Box::new(Entry::new(key, Verb::Create))),
            Some(fields) if fields.is_empty() => CrdAction::Leave,
            Some(fields) => {
                CrdAction::Apply(target, Box::new(Entry { fields, ..Entry::new(key, Verb::Change) }))
            }
        })
    }
}

fn check_stored_versions(target: &Target, live: &Value) -> Result<(), ReconcileError> {
    let Some(version) = dropped_stored_versions(&target.body, live).pop() else { return Ok(()) };
    let message = format!(
        "{} would lose the version {version}, in which objects are stored: migrate them and take it out of \
         status.storedVersions, or set crds to Create",
        target.address
    );
    Err(ReconcileError::terminal(Reason::CrdConflict, message))
}
