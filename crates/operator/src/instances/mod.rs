//! Kinds that are known only at run time, whose every instance is one release.
//!
//! ```text
//! watch ─► Fleet ─► a task for each Instance ─► Tender ─► Order ─► the release engine
//! ```
//!
//! The two tenders, [`helm_operator`](crate::helm_operator) and [`chart_operator`](crate::chart_operator), differ
//! in where the chart and the policy come from, and in how status reads.

mod backoff;
mod fleet;
mod instance;
mod order;

pub(crate) use self::backoff::Backoff;
pub(crate) use self::fleet::{Fleet, Phase, Tender, Visit};
pub(crate) use self::instance::Instance;
pub(crate) use self::order::{Mode, Order, Passed};

/// The field of an instance's status that holds the engine's state.
pub(crate) const MEMO: &str = "windlass";
/// operator-sdk's finalizer, and its name before version 1.4.
pub(crate) const SDK_FINALIZERS: [&str; 2] =
    ["helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"];
