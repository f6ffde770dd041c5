//! Upgrading a kubeadm cluster's nodes in place.
//!
//! ```text
//! preflight ─► lock, pause ─► etcd snapshot ─► nodes ─► check, align, unpause, unlock
//!                                                │
//!                     Stage ─► Kubeadm ─► Drain ─► Kubelet ─► Verify ─► Uncordon
//! ```
//!
//! [`preflight`] changes nothing and stands on its own. [`advance`] makes one move from the status that it is
//! given, and the caller saves the status before the next. So a choice is recorded before it is acted on, and
//! since every move is safe to repeat, the process may die at any `await`. Long work runs detached on the host,
//! which keeps the result. Which node goes next, and which step, are the pure functions of `order`.

mod api;
mod binaries;
mod cluster_api;
mod drain;
mod host;
mod lock;
mod order;
mod pass;
mod preflight;
mod version;
mod window;

use windlass_cluster::{Client, Cluster};

pub use self::pass::{Memory, Report, advance};
pub use self::preflight::{Check, Finding, Plan, preflight};
pub use self::version::Version;

/// The field manager of all that an upgrade writes.
const MANAGER: &str = "windlass";

/// The clusters that an upgrade deals with, as its identity.
pub struct Site {
    /// The cluster that has the SSH Secret, and Cluster API's objects.
    pub hub: Cluster,
    /// The identity there.
    pub home: Client,
    /// The namespace of the Secret.
    pub namespace: String,
    /// The identity on the cluster that is upgraded.
    pub target: Client,
    /// The namespace and name of the pod that this runs in, which no drain evicts.
    pub own_pod: Option<(String, String)>,
}

/// The first few of many, and how many more there are.
fn some_of(items: &[String], separator: &str) -> String {
    const SHOWN: usize = 10;
    let shown = items[..items.len().min(SHOWN)].join(separator);
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}
