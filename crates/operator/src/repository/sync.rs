//! One sync. The index is stored before status names it, so a crash at any point leaves the last good one.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use windlass_api::repository::{Catalogue, SyncInputs};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::ApiError;
use windlass_source::{Index, Known, Remote, Synced, Validators, schedule};

use super::Pass;

impl Pass<'_> {
    /// Returns the index that is in force afterwards.
    pub(super) async fn sync(
        &mut self,
        remote: &Remote,
        inputs: SyncInputs,
        mut index: Option<Arc<Index>>,
    ) -> Result<Option<Arc<Index>>, ApiError> {
        let catalogue = &self.controller.context.catalogue;
        let digest = |pass: &Self| pass.status.catalogue.as_ref().map(|summary| summary.digest.clone());
        let digest_before = digest(self);
        let was_routine = !self.mirror.lacking.swap(false, Ordering::Relaxed)
            && self.status.last_attempt.as_ref() == Some(&inputs)
            && self.status.history.first().is_some_and(|last| last.reason == Reason::Synced);

        let known = self.known(&inputs, index.as_deref());
        let (reason, message) = match self.fetch(remote, &known, inputs.generation).await {
            Ok(read) => {
                index = read.or(index);
                (Reason::Synced, index.as_ref().map(|index| summary(remote, index)).unwrap_or_default())
            }
            Err(fault) => (fault.reason, fault.message),
        };
        let looked_for_more = known.wanted.keys().any(|name| !self.mirror.looked_for.lock().contains(name));
        *self.mirror.looked_for.lock() = known.wanted.into_keys().collect();
        self.mirror.forget_downloads();
        schedule::record(&mut self.status.history, Timestamp::now(), reason, &message);
        self.status.last_attempt = Some(inputs);
        self.report_last_sync().await?;

        let has_changed = digest(self) != digest_before;
        if has_changed {
            catalogue.sweep_soon();
        }
        if !was_routine || looked_for_more {
            catalogue.interests.wake(&self.mirror.source);
        }
        if !was_routine || has_changed || reason != Reason::Synced {
            self.record_event(reason, &message).await;
        }
        Ok(index)
    }

    /// What an earlier sync found counts only if that was for this spec, and its index is in hand.
    fn known(&self, inputs: &SyncInputs, index: Option<&Index>) -> Known {
        let wanted = self.controller.context.catalogue.interests.wanted(&self.mirror.source);
        let summary =
            self.status.catalogue.as_ref().filter(|summary| summary.generation == inputs.generation);
        let Some((summary, index)) = summary.zip(index) else { return Known { wanted, ..Known::default() } };
        Known {
            validators: Validators {
                etag: summary.etag.clone(),
                last_modified: summary.last_modified.clone(),
            },
            listed: index.charts().map(|(name, _)| name.to_owned()).collect(),
            wanted,
        }
    }

    /// Returns the index if one was read.
    async fn fetch(
        &mut self,
        remote: &Remote,
        known: &Known,
        generation: i64,
    ) -> Result<Option<Arc<Index>>, ReconcileError> {
        let Synced::Read(index, Validators { etag, last_modified }) = remote.sync(known).await? else {
            return Ok(None);
        };
        let catalogue = &self.controller.context.catalogue;
        let index = Arc::new(index);
        let digest =
            catalogue.replace_index(&self.mirror, remote.location(), Arc::clone(&index)).await?.to_string();
        self.status.catalogue = Some(Catalogue {
            url: remote.location().to_string(),
            generation,
            listed: self.status.catalogue.as_ref().is_some_and(|old| old.listed && old.digest == digest),
            digest,
            charts: index.charts().count(),
            versions: index.version_count(),
            skipped: index.skipped(),
            etag,
            last_modified,
        });
        Ok(Some(index))
    }
}

fn summary(remote: &Remote, index: &Index) -> String {
    if remote.location().is_registry() && index.charts().next().is_none() {
        return format!(
            "{}; if the registry has no catalogue, name its charts in spec.charts",
            index.summary()
        );
    }
    index.summary()
}
