//! The caller's own code, run after each reconcile that leaves a release ready.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use windlass_release::Snapshot;

/// Why a callback failed. Its text goes into the instance's status.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// What a reconcile has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It installed the release.
    Install,
    /// It upgraded the release.
    Upgrade,
    /// It found the release as it should be, or repaired it.
    Reconcile,
}

/// What a callback is told.
#[derive(Clone)]
#[non_exhaustive]
pub struct Done {
    /// What the reconcile has done.
    pub step: Step,
    /// The instance.
    pub instance: Arc<Value>,
    /// Its release, with secrets masked.
    pub release: Arc<Snapshot>,
    /// A client with the operator's rights, which writes only while the Lease is held.
    pub client: kube::Client,
}

/// A function to call after each install, upgrade and reconcile.
///
/// An error fails the reconcile, and the call is repeated with back-off, after a restart too, until it succeeds or a
/// newer revision takes its place. So it may be called more than once for one step.
#[derive(Clone)]
pub struct Callback(Arc<dyn Fn(Done) -> BoxFuture<'static, Result<(), CallbackError>> + Send + Sync>);

impl Callback {
    /// Takes an async function.
    pub fn new<F>(call: impl Fn(Done) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), CallbackError>> + Send + 'static,
    {
        Self(Arc::new(move |done| call(done).boxed()))
    }

    pub(super) async fn call(&self, done: Done) -> Result<(), CallbackError> {
        (self.0)(done).await
    }
}
