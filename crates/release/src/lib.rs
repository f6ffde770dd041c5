//! The release engine: the only code that writes workloads.
//!
//! ```text
//!            ┌──────────────── observe ◄─────────────────┐
//! Request ─► │ records, State, watches ─► decide ─► act ─┘ ─► Outcome
//!            └─ change: Inputs ─► Draft ─► Plan ─► pending record ─► hooks, apply, prune, wait
//! ```
//!
//! [`Engine::pass`] does what can be done now and returns: a wait is an [`Outcome`] that says when to look
//! again. Every step is written down before it is taken, in the [`State`](windlass_api::release::State) or in
//! a record, so the process may die at any `await`. A [`ReleaseCache`] only saves work.
//!
//! The engine knows no resource type. Its [`ReconcileContext`] stores the state and fetches charts. An
//! [`ReleaseReader`] plans and reads with the same code, and writes nothing.

mod advice;
mod decide;
mod digest;
mod draft;
mod engine;
mod impasse;
mod objects;
mod outcome;
mod pass;
mod plan;
mod reader;
mod record;
mod request;
mod secrets;
mod snapshot;

use futures::StreamExt;

pub use self::advice::without_release_advice;
pub use self::draft::patch;
pub use self::engine::{Engine, ReleaseCache, WatchScope};
pub use self::impasse::AbandonTimer;
pub use self::objects::{
    CommonMetadata, Confinement, ObjectReport, PodReport, Readiness, Replicas, data_warning,
};
pub use self::outcome::{Outcome, StepReport};
pub use self::plan::{Changes, FieldChange, ObjectChange, Verb};
pub use self::reader::{Comparison, PlannedAction, Preview, ReleaseReader};
pub use self::record::{Contents, RevisionPayload, Writer, made_from};
pub use self::request::{
    Content, Goal, Inputs, Owner, Policy, ReconcileContext, ReleaseName, Request, Requests, UnmanagedRelease,
};
pub use self::secrets::{SecretValues, Secrets};
pub use self::snapshot::Snapshot;

/// Makes requests a few at a time, and gives their answers in order.
async fn together<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    futures::stream::iter(requests).buffered(8).collect().await
}
