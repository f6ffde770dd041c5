//! Allowing for the moments after a CRD is applied, in which the API server still validates by its old schema.

use std::time::{Duration, Instant};

use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Address;
use windlass_task::Clock;

use crate::error::{Classify, ErrorClass};
use crate::objects::is_built_in;

/// Nothing signals when a new CRD, or a new field of one, comes into force. It is assumed to take at most this long.
const SETTLING_TIME: Duration = Duration::from_secs(10);

/// When a release last applied a CRD.
#[derive(Default)]
pub(crate) struct CrdChanges(Option<Instant>);

impl CrdChanges {
    pub(crate) fn stored(&mut self, clock: &Clock) {
        self.0 = Some(clock.instant());
    }

    /// Makes the rejection of a custom resource a momentary error, while its CRD may not be in force yet.
    pub(crate) fn soften(&self, error: ReconcileError, address: &Address, clock: &Clock) -> ReconcileError {
        let is_settling = self.0.is_some_and(|applied| clock.since(applied) < SETTLING_TIME);
        if is_settling && error.class() == ErrorClass::Rejected && !is_built_in(&address.resource.group) {
            return ReconcileError::transient(Reason::KindNotServed, error.message);
        }
        error
    }
}
