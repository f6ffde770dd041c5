//! Windlass's own chart, and how it is installed and removed.
//!
//! ```text
//! chart/ ────────────────┐           ┌─ install ──► the release engine, as the caller
//! CRDs and policies ─────┴─ chart() ─┼─ manifests ► objects for kubectl
//! (from the api crate)               └─ pack ─────► an archive for Helm
//! ```
//!
//! [`uninstall`] finds objects by a label rather than by a release Secret, so it works after any of the three.

mod chart;
mod install;
mod installation;
mod uninstall;
mod values;

use windlass_api::ReconcileError;
use windlass_cluster::ApiError;

pub use self::chart::{chart, manifests};
pub use self::install::{Install, install};
pub use self::installation::{DEFAULT_NAMESPACE, Installation};
pub use self::uninstall::{Uninstall, uninstall};

/// Receives a message for the user at each step.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Why Windlass could not be installed or removed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster refused a request, or did not answer.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The values do not fit the chart, or the chart does not fit the cluster.
    #[error(transparent)]
    Chart(#[from] windlass_chart::Error),
    /// The release engine gave up, for this reason.
    #[error("{0}")]
    Failed(String),
    /// Two operators with a Lease each would both write.
    #[error(
        "Windlass is installed in the namespace {0}, and a cluster can have only one\n\
         hint: leave out --namespace, or run `windlass uninstall` first"
    )]
    InstalledElsewhere(String),
    /// Older CRDs would have the API server drop the newer fields of every resource.
    #[error(
        "Windlass {0} is installed, and this is the older {ours}\nhint: use that version, or give --allow-downgrade",
        ours = env!("CARGO_PKG_VERSION")
    )]
    Downgrade(String),
    /// There is no image, or only that of another version.
    #[error("no image of Windlass {} is named\nhint: give --image", env!("CARGO_PKG_VERSION"))]
    NoImage,
}

impl Error {
    fn connection_lost() -> Self {
        Self::Failed("the cluster stopped answering\nhint: run this again".into())
    }
}

impl From<ReconcileError> for Error {
    fn from(error: ReconcileError) -> Self {
        Self::Failed(error.message)
    }
}
