//! The MemberCluster controller: logs in to each member, checks that it answers, and keeps its [`ClusterConnection`].
//!
//! Checks are not limited in number, since members that are down would use up the workers.

mod link;
mod links;
mod login;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde_json::json;
use windlass_api::annotations::{PAUSE, SUSPEND, is_on};
use windlass_api::member_cluster::MemberClusterStatus;
use windlass_api::{Conditions, MemberCluster, Progress, Reason, ReconcileError};
use windlass_cluster::{ApiError, ClusterInfo, Login, Severity, Watches};

pub(crate) use self::link::{ClusterConnection, MEMBER_WORKERS};
pub(crate) use self::links::ClusterConnections;
use self::login::Session;
use crate::Context;
use crate::controller::{Handle, Kind, Reconciler, typed, write_status};

const USUAL_INTERVAL: Duration = Duration::from_secs(15);
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const SECOND: Duration = Duration::from_secs(1);

pub(crate) type Key = ObjectRef<MemberCluster>;

pub(crate) struct Members {
    context: Arc<Context>,
    handle: Handle<MemberCluster>,
    secrets: Arc<Watches<()>>,
    /// A member's entry is taken out for the length of its pass.
    sessions: Mutex<HashMap<Key, Session>>,
}

impl Reconciler for Members {
    type Kind = MemberCluster;

    async fn reconcile(&self, member: Arc<MemberCluster>) -> Option<Duration> {
        let key = Key::from_obj(&member);
        let session = self.sessions.lock().remove(&key);
        let mut session =
            session.unwrap_or_else(|| Session::new(self.secrets.follower(self.handle.waker(key.clone()))));
        let checked = self.check(&member, &mut session).await;
        let mut sessions = self.sessions.lock();
        if self.handle.cache.get(&key).is_some() {
            sessions.insert(key, session);
        } else {
            self.context.links.forget(&key);
        }
        let interval = member.spec.interval.map_or(USUAL_INTERVAL, |it| it.0.max(SECOND));
        Some(if checked.is_ok() { interval } else { SECOND })
    }

    fn changed(&self, old: Option<&MemberCluster>, new: Option<&MemberCluster>) {
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.uid() != old.uid())) {
            let key = Key::from_obj(old);
            self.sessions.lock().remove(&key);
            self.context.links.forget(&key);
        }
    }

    fn stop_work(&self, member: &MemberCluster) {
        self.sessions.lock().remove(&Key::from_obj(member));
        self.context
            .links
            .close(member, &ReconcileError::terminal(Reason::InvalidSpec, "it cannot be decoded"));
    }

    fn conditions(member: &MemberCluster) -> Option<&Conditions> {
        member.status.as_ref().map(|status| &status.conditions)
    }
}

impl Members {
    pub(crate) fn new(context: &Arc<Context>, handle: Handle<MemberCluster>) -> Arc<Self> {
        let secrets = Watches::new(&context.cluster, |_| ());
        Arc::new(Self { context: Arc::clone(context), handle, secrets, sessions: Mutex::default() })
    }

    /// Fails only on trouble with the hub, which says nothing about the member: that stands as it did.
    async fn check(&self, cached: &MemberCluster, session: &mut Session) -> Result<(), ReconcileError> {
        // The cache may not have the pin yet that the last pass wrote.
        let Some(live) = self.context.cluster.own().get(&cached.address()).await? else { return Ok(()) };
        let member: MemberCluster = typed(live)?;
        let mut status = member.status.clone().unwrap_or_default();
        match self.reach(&member, session).await {
            Ok((login, ClusterInfo { id, version })) => {
                let message = format!("Kubernetes {version} answers");
                (status.cluster_id, status.version) = (Some(id.clone()), Some(version));
                // Pinned before it is used.
                self.report(&member, status, Progress::Ready, Reason::Reachable, &message).await?;
                self.context.links.open(&self.context, &member, &id, login);
                Ok(())
            }
            Err(fault) if fault.reason == Reason::ApiUnavailable => Err(fault),
            Err(fault) => {
                self.context.links.close(&member, &fault);
                let progress = if fault.transient { Progress::Reconciling } else { Progress::Stalled };
                self.report(&member, status, progress, fault.reason, &fault.message).await
            }
        }
    }

    async fn reach(
        &self,
        member: &MemberCluster,
        session: &mut Session,
    ) -> Result<(Login, ClusterInfo), ReconcileError> {
        if let Some(switch) = [PAUSE, SUSPEND].into_iter().find(|switch| is_on(member.annotations(), switch))
        {
            return Err(ReconcileError::terminal(Reason::Paused, format!("the annotation {switch} is set")));
        }
        let timeout =
            member.spec.timeout.map_or(USUAL_TIMEOUT, |it| it.0.clamp(SECOND, Duration::from_mins(1)));
        let mut login = session.login(&self.context, member).await?;
        let mut greeting = greet(&login, timeout).await;
        if greeting.as_ref().is_err_and(|fault| fault.reason == Reason::Unauthorized) {
            // A certificate from a command, or a token with no expiry, is not renewed by the client itself.
            session.forget_login();
            login = session.login(&self.context, member).await?;
            greeting = greet(&login, timeout).await;
        }
        let greeting = greeting?;
        let pinned =
            member.spec.cluster_id.as_ref().or(member.status.as_ref().and_then(|it| it.cluster_id.as_ref()));
        match pinned.filter(|pinned| **pinned != greeting.id) {
            Some(pinned) => Err(another_cluster(pinned, &greeting.id)),
            None => Ok((login, greeting)),
        }
    }

    async fn report(
        &self,
        member: &MemberCluster,
        mut status: MemberClusterStatus,
        progress: Progress,
        reason: Reason,
        message: &str,
    ) -> Result<(), ReconcileError> {
        let is_news = status.conditions.get("Ready").is_none_or(|ready| ready.reason != reason.to_string());
        status.observed_generation = member.metadata.generation;
        status.conditions.report(progress, reason, message, member.metadata.generation);
        let own = self.context.cluster.own();
        if json!(status) != json!(member.status) {
            write_status(&own, member, &status).await?;
        }
        if is_news {
            let is_fine = matches!(reason, Reason::Reachable | Reason::Paused);
            let severity = if is_fine { Severity::Normal } else { Severity::Warning };
            own.record_event(&member.address(), &member.uid().unwrap_or_default(), severity, reason, message)
                .await;
        }
        Ok(())
    }
}

async fn greet(login: &Login, timeout: Duration) -> Result<ClusterInfo, ReconcileError> {
    // A pooled connection may have been closed, so one failure means little.
    let greeting = tokio::time::timeout(timeout, async {
        match login.greet().await {
            Err(ApiError::NoAnswer(_)) => login.greet().await,
            answered => answered,
        }
    });
    let silent = |_| {
        let message = format!("its API server did not answer within {}", windlass_api::Duration(timeout));
        ReconcileError::transient(Reason::ClusterUnreachable, message)
    };
    greeting.await.map_err(silent)?.map_err(|error| refusal(&error))
}

/// A kubeconfig can name any server, so nothing that it answers is quoted.
fn refusal(error: &ApiError) -> ReconcileError {
    match error.code() {
        Some(401) => {
            ReconcileError::transient(Reason::Unauthorized, "its API server does not accept the credentials")
        }
        Some(403) => ReconcileError::transient(
            Reason::Forbidden,
            "the credentials may not get the Namespace kube-system",
        ),
        Some(code) => ReconcileError::transient(
            Reason::ClusterUnreachable,
            format!("its API server answered with {code}"),
        ),
        None => ReconcileError::transient(Reason::ClusterUnreachable, error.to_string()),
    }
}

fn another_cluster(pinned: &str, found: &str) -> ReconcileError {
    let message = format!(
        "the kubeconfig leads to the cluster {found}, and not to {pinned}\n\
         hint: if that is meant, set spec.clusterID to {found}"
    );
    ReconcileError::terminal(Reason::ClusterChanged, message)
}
