//! Allowing for the moments after a CRD is applied, in which the API server still validates by its old schema.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Address;
use windlass_task::Clock;

use crate::error::{Classify, ErrorClass};
use crate::objects::{Target, is_built_in};

/// Nothing signals when a new CRD, or a new field of one, comes into force. It is assumed to take at most this long.
const SETTLING_TIME: Duration = Duration::from_secs(10);

/// When a release last applied a CRD.
#[derive(Default)]
pub(crate) struct CrdChanges(Option<Instant>);

impl CrdChanges {
    pub(crate) fn stored(&mut self, clock: &Clock) {
        self.0 = Some(clock.instant());
    }

    fn may_be_settling(&self, address: &Address, clock: &Clock) -> bool {
        !is_built_in(&address.resource.group)
            && self.0.is_some_and(|applied| clock.since(applied) < SETTLING_TIME)
    }

    /// Keeps a field that is new in its CRD from being dropped as unknown.
    pub(crate) fn strict_while_settling<'t>(
        &self,
        targets: &'t [Target],
        clock: &Clock,
    ) -> Cow<'t, [Target]> {
        if targets.iter().all(|target| target.is_strict || !self.may_be_settling(&target.address, clock)) {
            return Cow::Borrowed(targets);
        }
        targets.iter().map(|target| Target { is_strict: true, ..target.clone() }).collect()
    }

    /// Makes the rejection of a custom resource a momentary error, while its CRD may not be in force yet.
    pub(crate) fn soften(&self, error: ReconcileError, address: &Address, clock: &Clock) -> ReconcileError {
        if self.may_be_settling(address, clock) && error.class() == ErrorClass::Rejected {
            return ReconcileError::transient(Reason::KindNotServed, error.message);
        }
        error
    }
}
