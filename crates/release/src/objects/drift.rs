//! Whether a live object is as a revision has it.

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_cluster::{Address, Object};

use super::concede::{Purpose, concede, is_in_effect};
use super::ownership::Ownership;
use super::{MANAGED, ReleaseContext, Summary, Target, about, diff, immutable_fields, is_job};
use crate::outcome::some_of;

pub(crate) enum Drift {
    /// It is as it should be. A Job may have gone, since it runs once.
    None(Option<Summary>),
    Missing,
    /// This other release has adopted it.
    Taken(String),
    /// These fields differ, and applying `body` would restore them.
    Changed {
        fields: Vec<String>,
        body: Value,
    },
}

impl Drift {
    /// Names fields, and never their values.
    pub(crate) fn describe(&self, address: &Address) -> Option<String> {
        match self {
            Self::None(_) => None,
            Self::Missing => Some(format!("{address} is missing")),
            Self::Taken(release) => Some(format!("{address} now belongs to the release {release}")),
            Self::Changed { fields, .. } => {
                Some(format!("{address} differs in {}", some_of(fields, 5, ", ")))
            }
        }
    }
}

/// How far the manifest that an object is compared with is believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// It is ours, which allows a short cut that would not notice a field left out of a forged one.
    Whole,
    /// Its ignored fields are known to be as we would render them.
    IgnoredFields,
    None,
}

impl ReleaseContext {
    pub(crate) async fn drift(&self, target: &Target, trust: Trust) -> Result<Drift, ReconcileError> {
        if self.is_shared(&target.body) {
            return self.drift_of_part(target).await;
        }
        let address = &target.address;
        let Some((live, summary)) = self.get_and_watch(address, MANAGED).await? else {
            return Ok(if is_job(address) { Drift::None(None) } else { Drift::Missing });
        };
        if let Ownership::Other(release) = self.name.ownership(&live) {
            return Ok(Drift::Taken(release));
        }
        self.check_namespace(address, &live)?;
        if self.runs_once(address) {
            return Ok(Drift::None(Some(summary)));
        }
        let purpose = if trust == Trust::None { Purpose::Verify } else { Purpose::Repair };
        let mut body = self.intended(target, &live, purpose).await?;
        if trust != Trust::Whole {
            // No record has these marks, and a repair adds them later.
            concede(&mut body, &live, &self.policy.common_metadata.paths(), Purpose::Repair);
        }
        // What is being deleted can be restored only once it has gone.
        if trust == Trust::Whole && (live.is_terminating() || is_in_effect(&body, &live)) {
            return Ok(Drift::None(Some(summary)));
        }
        let fields = match self.dry_run(address, &body).await {
            // A controller's write between the two answers would pass for drift.
            Ok(applied) if Summary::of(&applied.object).content == summary.content => Vec::new(),
            Ok(applied) => {
                diff::changes(&live, &applied.object).into_iter().map(|change| change.path).collect()
            }
            Err(error) => match immutable_fields(&error, &body, &live) {
                fields if fields.is_empty() => return Err(about(address)(error)),
                // A rollback leaves the later revision's Job where it is.
                _ if trust == Trust::Whole && is_job(address) => Vec::new(),
                fields => fields,
            },
        };
        Ok(if fields.is_empty() { Drift::None(Some(summary)) } else { Drift::Changed { fields, body } })
    }
}
