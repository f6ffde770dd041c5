//! Requests to the operator. They are annotations, so none changes the identity that a resource acts as.

use jiff::Timestamp;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use serde_json::json;

use windlass_api::annotations::{APPROVE, INPUTS_STORED, PRUNE, RETRY, ROLLBACK, SUSPEND, SYNC, TEST};
use windlass_api::release::{Phase, Revision};
use windlass_cluster::{ApiError, Object};
use windlass_release::Requests;

use crate::history::listed;
use crate::wait::WaitCondition;
use crate::{Error, Kind, Session, Subject, Waiter};

/// This differs from the field manager of files, so that applying a file again keeps these annotations.
const MANAGER: &str = "windlass-request";

/// What a user can ask the operator to do with a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ask {
    /// Try again now.
    Retry,
    /// Act on the inputs now, since all of them are stored. Unlike a retry, this accepts no vanished values.
    Refresh,
    /// Delete what is retained, unless the list has changed since the resource was read.
    Prune,
    /// Restore a revision. The default is the last successful one that differs from the newest.
    Rollback(Option<u32>),
    /// Run the chart's tests.
    Test,
    /// Carry out the plan that awaits approval and has this digest.
    Approve(String),
    /// Stop reconciling the resource.
    Suspend,
    /// Start reconciling the resource again.
    Resume,
    /// Read the Repository's index now.
    Sync,
}

impl Ask {
    /// The kinds that accept this request.
    pub fn kinds(&self) -> &'static [Kind] {
        use Kind::{ChartOperator, ClusterUpgrade, MemberCluster, Other, Release, Repository, ServiceGroup};
        match self {
            Self::Retry => &[Release, ServiceGroup, ClusterUpgrade, Other],
            Self::Rollback(_) => Kind::RELEASES,
            Self::Test | Self::Refresh => &[Release],
            Self::Approve(_) | Self::Prune => &[Release, ServiceGroup, Other],
            Self::Suspend | Self::Resume => {
                &[Release, ServiceGroup, Repository, MemberCluster, ChartOperator, ClusterUpgrade, Other]
            }
            Self::Sync => &[Repository],
        }
    }

    fn participle(&self) -> &'static str {
        match self {
            Self::Retry | Self::Refresh => "retried",
            Self::Prune => "pruned",
            Self::Rollback(_) => "rolled back",
            Self::Test => "tested",
            Self::Approve(_) => "approved",
            Self::Suspend => "suspended",
            Self::Resume => "resumed",
            Self::Sync => "synced",
        }
    }
}

impl Session {
    /// Sends a request to the operator, unless it is clear that it would refuse. The waiter follows the outcome.
    pub async fn ask(&self, subject: &Subject, ask: &Ask) -> Result<Waiter, Error> {
        self.check(subject, ask)?;
        let now = Timestamp::now().to_string();
        let (key, value, condition) = match ask {
            Ask::Retry => (RETRY, Some(now.clone()), WaitCondition::Retried(now)),
            Ask::Refresh => {
                let request = format!("{INPUTS_STORED}{now}");
                (RETRY, Some(request.clone()), WaitCondition::Retried(request))
            }
            Ask::Prune => {
                let retained = subject.state().retained;
                let request = format!("{}@{now}", Requests::prune_of(&retained));
                (PRUNE, Some(request.clone()), WaitCondition::Pruned(request, retained))
            }
            Ask::Test => (TEST, Some(now.clone()), WaitCondition::Tested(now)),
            Ask::Sync => (SYNC, Some(now.clone()), WaitCondition::Synced(now)),
            Ask::Approve(digest) => (APPROVE, Some(digest.clone()), WaitCondition::Approved(digest.clone())),
            Ask::Suspend => (SUSPEND, Some("true".to_owned()), WaitCondition::Suspended),
            Ask::Resume => (SUSPEND, None, WaitCondition::Resumed),
            Ask::Rollback(revision) => {
                let request = format!("{}@{now}", subject.restorable(*revision)?);
                (ROLLBACK, Some(request.clone()), WaitCondition::RolledBack(request))
            }
        };
        // The UID keeps the request from reaching a newer resource of the same name.
        let patch = json!({"metadata": {"uid": subject.object.uid(), "annotations": {key: value}}});
        let patched = self.actor().patch(&subject.address, &patch, MANAGER).await;
        let object = patched.map_err(|error| Error::from(error).within(&subject.address))?;
        let patched_resource = Subject { address: subject.address.clone(), object };
        Ok(Waiter::new(patched_resource, condition).since(subject.settled_revision()))
    }

    /// Fails if it is clear that the operator would refuse.
    pub fn check(&self, subject: &Subject, ask: &Ask) -> Result<(), Error> {
        let address = &subject.address;
        let state = subject.state();
        let status = format!("`{}` shows how it stands", self.command("status", address));
        let refuse = |why: &str| Error::invalid(format!("{address} cannot be {}: {why}", ask.participle()));
        match ask {
            Ask::Retry if subject.kind() == Kind::Repository => {
                Err(refuse("it is a Repository").hint(format!("run `{}`", self.command("sync", address))))
            }
            _ if !ask.kinds().contains(&subject.kind()) => {
                Err(refuse("its kind has no use for that").hint(status))
            }
            Ask::Suspend | Ask::Resume => Ok(()),
            _ if subject.is_suspended() => {
                Err(refuse("it is suspended")
                    .hint(format!("run `{}` first", self.command("resume", address))))
            }
            Ask::Rollback(_) | Ask::Test | Ask::Prune if subject.object.is_terminating() => {
                Err(refuse("it is being deleted").hint(status))
            }
            Ask::Test if state.history.last().is_none_or(|newest| newest.phase != Phase::Deployed) => {
                Err(refuse("its newest revision is not deployed").hint(status))
            }
            Ask::Approve(digest) if state.plan.is_none_or(|plan| plan.digest != *digest) => {
                let hint =
                    format!("`{}` shows the plan that waits, if one does", self.command("approve", address));
                Err(refuse(&format!("no plan with the digest {digest} is held")).hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// Deletes a resource. With `keep`, or if it is suspended, its release's objects stay.
    pub async fn delete(&self, subject: &Subject, keep: bool) -> Result<Waiter, Error> {
        let address = &subject.address;
        if keep && subject.kind() == Kind::ChartOperator {
            let error = Error::invalid(format!("{address} cannot be asked to keep its instances' objects"));
            return Err(error.hint("set its spec.deletionPolicy to Orphan"));
        }
        // Objects are kept by suspending the resource, because setting `deletionPolicy` would change the spec and so
        // the identity. The dry run comes first so that a refused deletion does not leave the resource suspended.
        if keep && matches!(subject.kind(), Kind::Release | Kind::ServiceGroup | Kind::Other) {
            self.check_deletion(address).await?;
            self.ask(subject, &Ask::Suspend).await?;
        }
        let api = address.resource.api::<DynamicObject>(self.actor().client(), &address.namespace);
        let same_uid = Preconditions { uid: Some(subject.object.uid().to_owned()), resource_version: None };
        match api
            .delete(&address.name, &DeleteParams::background().preconditions(same_uid))
            .await
            .map_err(ApiError::from)
        {
            Err(error) if !error.is_not_found() => Err(Error::from(error).within(address)),
            _ => Ok(Waiter::new(subject.clone(), WaitCondition::Gone)),
        }
    }
}

impl Subject {
    /// The revision that a rollback would restore, which is `wanted` or else the previous one.
    fn restorable(&self, wanted: Option<u32>) -> Result<u32, Error> {
        let address = &self.address;
        let state = self.state();
        let newest = state.history.last().map(|entry| entry.revision);
        let earlier = |entry: &Revision| entry.has_succeeded() && Some(entry.revision) < newest;
        let why = match wanted.map(|number| (number, state.revision(number))) {
            Some((number, Some(entry))) if entry.has_succeeded() => return Ok(number),
            Some((number, Some(_))) => format!("revision {number} never succeeded"),
            Some((number, None)) => format!("it has no revision {number}"),
            None => match state.previous() {
                Some(entry) => return Ok(entry.revision),
                None if state.history.iter().any(earlier) => {
                    "every earlier good revision is the same as what runs now".to_owned()
                }
                None => "no earlier revision has succeeded".to_owned(),
            },
        };
        let hint = match listed(&state, earlier) {
            Some(numbers) => format!("the revisions that it can go back to: {numbers}"),
            None => "apply or deploy it with the inputs that it should have".to_owned(),
        };
        Err(Error::invalid(format!("{address} cannot be rolled back: {why}")).hint(hint))
    }
}
