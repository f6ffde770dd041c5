//! The one word that says why, in a condition, an Event and a log line alike.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// Why a resource is as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    // Any resource.
    /// It has neither a requester nor a service account.
    NoIdentity,
    /// The admission policy that guards identities is not in force.
    GuardMissing,
    /// It is suspended.
    Suspended,
    /// Its identity lacks a right.
    Forbidden,
    /// The API server, or an API behind it, failed or did not answer.
    ApiUnavailable,

    // Where charts come from.
    /// The repository's catalogue is current.
    Synced,
    /// The repository's present spec has not been synced yet.
    Syncing,
    /// The URL, or the address in an index entry, cannot be used.
    InvalidUrl,
    /// The Secret is missing, or its content cannot be used.
    InvalidCredentials,
    /// The server could not be reached, failed, or broke off.
    Unreachable,
    /// The server refused the credentials, or wants some.
    Unauthorized,
    /// The server has nothing at that address.
    NotServed,
    /// What the server sent is not an index.
    InvalidIndex,
    /// There is no such Repository.
    RepositoryNotFound,
    /// The repository has no such chart.
    ChartNotFound,
    /// The chart has no version that fits.
    VersionNotFound,
    /// The archive is not a chart, or not the one that it should be.
    InvalidChart,
    /// The bytes do not have the digest that they should.
    DigestMismatch,
    /// The version in use has been published again with other bytes.
    Republished,
    /// The chart has a newer major version, which a release with no `version` does not move to.
    NewMajorVersion,
    /// There is no such Package.
    PackageNotFound,
    /// The Package's bytes have not all arrived.
    Uploading,
    /// The Package's bytes are checked and in the store.
    Stored,
    /// The Package has been withdrawn.
    Withdrawn,
    /// No back end of the store could do what was asked.
    StoreUnavailable,

    // A ChartOperator.
    /// Its kind is served, and every instance has the current chart.
    Serving,
    /// Instances are being brought to the current chart.
    RollingOut,
    /// Too many instances have failed on the current chart for more to be brought to it.
    RolloutHalted,
    /// It is deleted, and its instances must go first.
    InstancesRemain,

    // Member clusters.
    /// The member cluster answers.
    Reachable,
    /// The member cluster does not answer, or cannot be logged in to.
    ClusterUnreachable,
    /// The kubeconfig leads to another cluster than the one that is pinned.
    ClusterChanged,
    /// There is no such MemberCluster.
    ClusterNotFound,

    // Cluster upgrades.
    /// A check found something that keeps the upgrade from starting.
    PreflightFailed,
    /// Another upgrade holds the cluster's lock.
    Locked,
    /// The maintenance window is closed.
    OutsideWindow,
    /// A node that was upgraded is not Ready at the version, so no other starts.
    AwaitingNodes,
    /// A host showed a key that is not known to be its own.
    HostKeyRejected,
    /// A step failed, and no further node starts.
    Halted,
    /// It was stopped for good.
    Cancelled,
    /// It is a copy from a backup, and waits to be asked.
    Restored,

    // A release that is in order.
    /// The first revision is deployed.
    Installed,
    /// A later revision is deployed.
    Upgraded,
    /// An earlier revision was restored.
    RolledBack,
    /// A revision that another tool wrote was taken over unchanged.
    TakenOver,
    /// It was removed from the cluster.
    Uninstalled,
    /// It was deleted, and its objects were left in place.
    Orphaned,

    // A release under way, or waiting.
    /// The first revision is being rolled out.
    Installing,
    /// A later revision is being rolled out.
    Upgrading,
    /// An earlier revision is being restored.
    RollingBack,
    /// It is being removed.
    Uninstalling,
    /// A release that it depends on is not ready.
    DependencyNotReady,
    /// Releases that depend on it must be removed first.
    DependantsRemain,
    /// As many upgrades as are allowed at once are under way.
    Queued,
    /// A plan is held until someone approves it.
    AwaitingApproval,
    /// Helm or another writer is at work on it.
    AnotherWriter,
    /// Its namespace, or the whole operator, is paused.
    Paused,

    // A release that failed.
    /// A Secret or ConfigMap in `valuesFrom`, or its key, is missing.
    ValuesNotFound,
    /// An optional source of values that was in use is missing.
    ValuesVanished,
    /// Each revision changes a source of the release's own values.
    ValuesLoop,
    /// Its release Secrets were deleted, and its objects are still there.
    RecordsMissing,
    /// The values cannot be read, or the chart's schema refuses them.
    InvalidValues,
    /// The chart's templates failed.
    RenderFailed,
    /// The YAML is not a set of Kubernetes objects.
    InvalidManifest,
    /// A post-render patch cannot be read or applied.
    InvalidPatch,
    /// The cluster does not serve a kind that it holds.
    KindNotServed,
    /// The API server refused an object.
    ObjectRejected,
    /// The change touches a field that cannot be changed in place.
    ImmutableField,
    /// A CustomResourceDefinition cannot be installed or changed safely.
    CrdConflict,
    /// An object exists and is not the release's.
    OwnershipConflict,
    /// Another resource has this release name.
    NameConflict,
    /// There is no matching release to adopt.
    NothingToAdopt,
    /// Its dependencies lead back to it.
    DependencyCycle,
    /// An executor's Job ended before its work did.
    ExecutorFailed,
    /// A hook failed.
    HookFailed,
    /// A workload failed in a way that will not heal.
    WorkloadFailed,
    /// Something was not ready in time.
    TimedOut,
    /// The revision to roll back to is missing or cannot be trusted.
    RollbackRefused,
    /// A value, an object or a lookup is outside what the release is allowed.
    NotAllowed,
    /// It passes a stated limit.
    LimitExceeded,
    /// An uninstall that stayed forbidden was given up.
    Abandoned,

    // A service group.
    /// The spec breaks a rule that its schema does not express.
    InvalidSpec,
    /// A service asks for the mesh, and the cluster has no Istio.
    IstioMissing,
    /// Every service is healthy or completed.
    ServicesHealthy,
    /// Some are not.
    ServicesUnhealthy,

    // A workload that is not ready, in the words of its pods.
    /// An image cannot be had.
    ImagePullFailed,
    /// No node can take a pod.
    Unschedulable,
    /// A container cannot be created, most often for lack of a Secret or a ConfigMap.
    ContainerCannotStart,
    /// A container runs, and fails its health check.
    ProbeFailed,
    /// A container has exited with an error.
    Crashing,

    // Things that happen to a release.
    /// Live objects differ from the deployed revision.
    Drifted,
    /// Live objects were restored to the deployed revision.
    DriftRepaired,
    /// Objects that hold data are no longer the release's, and were left in place.
    Retained,
    /// What was retained has been deleted, as asked.
    Pruned,
    /// Something that was retained has not been deleted, although that was asked for.
    PruneRefused,
    /// A revision that cannot be trusted is being replaced.
    ForeignRevision,
    /// An unfinished revision was set aside.
    Interrupted,
    /// An approved plan no longer describes what would happen.
    PlanStale,
    /// Something in the chart or the cluster deserves a look, and did not stop the work.
    Caution,
    /// An operator's own value takes the place of an instance's.
    OverrideValuesInUse,
    /// An instance's labels no longer match its operator's selector.
    Deselected,
    /// The chart's tests are running.
    Testing,
    /// The chart's tests passed.
    TestsPassed,
    /// One of the chart's tests failed.
    TestsFailed,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Reads the word back from a condition or an Event.
impl FromStr for Reason {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        Self::deserialize(StrDeserializer::new(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reasons_own_word_is_read_back() {
        assert_eq!(Reason::TimedOut.to_string().parse(), Ok(Reason::TimedOut));
        assert!("timedout".parse::<Reason>().is_err());
    }
}
