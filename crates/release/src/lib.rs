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
//! a record, so the process may die at any `await`. A [`Memory`] only saves work.
//!
//! The engine knows no resource type. Its [`Host`] stores the state and fetches charts. An
//! [`Onlooker`] plans and reads with the same code, and writes nothing.

mod advice;
mod decide;
mod digest;
mod draft;
mod engine;
mod impasse;
mod objects;
mod onlooker;
mod outcome;
mod pass;
mod plan;
mod record;
mod request;
mod secrets;
mod snapshot;

use futures::StreamExt;

pub use self::advice::without_release_advice;
pub use self::draft::patch;
pub use self::engine::{Engine, Memory, Reach};
pub use self::impasse::Impasse;
pub use self::objects::{Branding, Confinement, ObjectReport, PodReport, Readiness, Replicas, data_warning};
pub use self::onlooker::{Comparison, Onlooker, Preview, Prospect};
pub use self::outcome::{Outcome, StepReport};
pub use self::plan::{Changes, FieldChange, ObjectChange, Verb};
pub use self::record::{Contents, Parcel, Writer, made_from};
pub use self::request::{Asks, Content, Goal, Host, Inputs, Owner, Policy, ReleaseName, Request, Stranger};
pub use self::secrets::{SecretValues, Secrets};
pub use self::snapshot::Snapshot;

/// Runs work that would hold up the other passes of its thread.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Makes requests a few at a time, and gives their answers in order.
async fn together<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    futures::stream::iter(requests).buffered(8).collect().await
}
