//! The part of a plan that says what is deleted and what is retained.

use std::collections::BTreeSet;

use windlass_api::ReconcileError;

use super::{Entry, Plan, Verb};
use crate::objects::disruption::ready_workload;
use crate::objects::{DeleteResult, Departure, Disposal, Key, ReleaseContext};

impl ReleaseContext {
    pub(super) async fn plan_departures(
        &self,
        leaving: &[Key],
        passwords: &BTreeSet<Key>,
        plan: &mut Plan,
    ) -> Result<(), ReconcileError> {
        let mut claims = Vec::new();
        for Departure { key, disposal, leaves } in
            self.departures(leaving, &plan.manifest.addresses(), passwords).await?
        {
            match disposal {
                Disposal::Remove(DeleteResult::Deleted(_, live)) | Disposal::RemoveLast(_, live) => {
                    let ready_before = ready_workload(&key, &live);
                    plan.entries.push(Entry { ready_before, ..Entry::new(key, Verb::Delete) });
                }
                Disposal::Retain(..) => plan.entries.push(Entry::new(key, Verb::Retain)),
                Disposal::Remove(_) => {}
            }
            claims.extend(leaves);
        }
        for set in &plan.manifest.sets_deleting_claims {
            claims.extend(self.surplus_claims(set).await?);
        }
        plan.entries.extend(claims.into_iter().map(|(claim, _)| Entry::new(claim, Verb::Retain)));
        Ok(())
    }
}
