//! From a MemberCluster's Secret to a login.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use windlass_api::{MemberCluster, Reason, ReconcileError};
use windlass_cluster::{Login, Resource, Scope, Subscription};
use windlass_terms::member::kubeconfig;

use crate::Context;

/// What is kept of a member between checks.
pub(super) struct Session {
    secret: Subscription<()>,
    /// The last login, with what it was made from.
    login: Option<(Login, Source)>,
}

#[derive(PartialEq)]
struct Source {
    kubeconfig: String,
    context: Option<String>,
}

impl Session {
    pub(super) fn new(secret: Subscription<()>) -> Self {
        Self { secret, login: None }
    }

    /// Has the next login made anew, which runs a kubeconfig's command again.
    pub(super) fn forget_login(&mut self) {
        self.login = None;
    }

    /// The Secret is read each time, so that taking away the right to it ends the login too.
    pub(super) async fn login(
        &mut self,
        context: &Context,
        member: &MemberCluster,
    ) -> Result<Login, ReconcileError> {
        context.guard.in_force()?;
        let nobody = "nobody is named to read its Secret as: set spec.serviceAccountName";
        let identity =
            member.identity().ok_or_else(|| ReconcileError::terminal(Reason::NoIdentity, nobody))?;
        let reference = member.kubeconfig();
        let address = Resource::of::<Secret>().at(&member.namespace().unwrap_or_default(), &reference.name);
        self.secret.follow(&address, Scope::Metadata);
        self.secret.retain(|followed, _| *followed == address);

        let invalid =
            |problem: String| ReconcileError::terminal(Reason::InvalidCredentials, problem).within(&address);
        let secret = context.cluster.acting_as(&identity).get(&address).await?;
        let secret = secret
            .ok_or_else(|| ReconcileError { transient: true, ..invalid("it does not exist".into()) })?;
        let source = Source {
            kubeconfig: kubeconfig(&secret, reference.key.as_deref()).map_err(invalid)?,
            context: member.spec.context.clone(),
        };
        if let Some((login, _)) = self.login.as_ref().filter(|(_, earlier)| *earlier == source) {
            return Ok(login.clone());
        }
        let login =
            Login::new(&source.kubeconfig, source.context.as_deref(), context.settings.trust_kubeconfigs);
        let silent = |_| ReconcileError {
            transient: true,
            ..invalid("its command did not end within a minute".into())
        };
        let login = tokio::time::timeout(Duration::from_mins(1), login).await.map_err(silent)?;
        let login = login.map_err(|error| invalid(error.to_string()))?;
        self.login = Some((login.clone(), source));
        Ok(login)
    }
}
