//! The outcomes that only an Event explains, because the resource is gone or its status keeps no trace of them.

use windlass_api::release::Retained;
use windlass_api::{Reason, ReconcileError};

use super::WaitOutcome;
use crate::{Error, ErrorKind, ManagedResource, Session};

pub(super) async fn deletion_outcome(session: &Session, resource: &ManagedResource) -> WaitOutcome {
    match last_event(session, resource, &[Reason::Uninstalled, Reason::Orphaned, Reason::Abandoned]).await {
        Some((Reason::Abandoned, message)) => {
            WaitOutcome::Failed(ReconcileError::terminal(Reason::Abandoned, message).into())
        }
        Some((Reason::Orphaned, message)) => WaitOutcome::Done(format!("deleted; {message}")),
        Some((_, message)) => WaitOutcome::Done(message),
        None => WaitOutcome::Done("deleted".into()),
    }
}

pub(super) async fn prune_outcome(
    session: &Session,
    resource: &ManagedResource,
    requested: &[Retained],
    remaining: &[Retained],
) -> WaitOutcome {
    if !requested.iter().any(|object| remaining.contains(object)) {
        let deleted: Vec<_> = requested.iter().map(Retained::to_string).collect();
        return WaitOutcome::Done(format!("deleted {}", deleted.join(", ")));
    }
    let event = last_event(session, resource, &[Reason::PruneRefused]).await;
    let message = event.map_or_else(|| "not all was deleted".into(), |(_, message)| message);
    let hint = format!("`{}` shows what is still retained", session.command("status", &resource.address));
    WaitOutcome::Failed(Error::new(ErrorKind::Failed, message).hint(hint))
}

pub(super) async fn refused_rollback(session: &Session, resource: &ManagedResource) -> WaitOutcome {
    let event = last_event(session, resource, &[Reason::RollbackRefused]).await;
    let message = event.map_or_else(|| "the rollback was refused".into(), |(_, message)| message);
    let hint = format!("`{}` shows the revisions", session.command("history", &resource.address));
    WaitOutcome::Failed(Error::new(ErrorKind::Failed, message).hint(hint))
}

/// The reason and message of the newest Event that has one of `reasons`, if the user may read Events.
async fn last_event(
    session: &Session,
    resource: &ManagedResource,
    reasons: &[Reason],
) -> Option<(Reason, String)> {
    let mut events = session.events(resource).await.ok()?.into_iter().rev();
    events.find_map(|event| {
        let reason = event.reason.parse().ok().filter(|reason| reasons.contains(reason))?;
        Some((reason, event.message))
    })
}
