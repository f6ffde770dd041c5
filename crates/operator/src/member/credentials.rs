//! Loading a member cluster's credentials from its Secret.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use windlass_api::{MemberCluster, Reason, ReconcileError};
use windlass_cluster::{MemberClient, Resource, Scope, Subscription};
use windlass_convert::member::kubeconfig;

use super::health_check::CheckError;
use crate::Context;

/// The credentials of one member, kept between its health checks.
pub(crate) struct CredentialsCache {
    secret: Subscription<()>,
    /// The last credentials, with what they were loaded from.
    credentials: Option<(MemberClient, KubeconfigSource)>,
}

#[derive(PartialEq)]
struct KubeconfigSource {
    kubeconfig: String,
    context: Option<String>,
}

impl CredentialsCache {
    pub(super) fn new(secret: Subscription<()>) -> Self {
        Self { secret, credentials: None }
    }

    /// Makes the next load start afresh, which runs a kubeconfig's command again.
    pub(super) fn invalidate(&mut self) {
        self.credentials = None;
    }

    /// The Secret is read each time, so that revoking the right to read it also ends the connection.
    pub(super) async fn load(
        &mut self,
        context: &Context,
        member: &MemberCluster,
    ) -> Result<MemberClient, CheckError> {
        context.admission_policy.in_force()?;
        let message = "it has no identity to read its Secret with: set spec.serviceAccountName";
        let identity =
            member.identity().ok_or_else(|| ReconcileError::terminal(Reason::NoIdentity, message))?;
        let reference = member.kubeconfig();
        let address = Resource::of::<Secret>().at(&member.namespace().unwrap_or_default(), &reference.name);
        self.secret.add(&address, Scope::Metadata);
        self.secret.retain(|followed, _| *followed == address);

        let invalid =
            |problem: String| ReconcileError::terminal(Reason::InvalidCredentials, problem).within(&address);
        let secret = context.cluster.acting_as(&identity).get(&address).await;
        let secret = secret.map_err(|error| {
            if error.is_unavailable() { CheckError::Hub(error) } else { CheckError::Failed(error.into()) }
        })?;
        let secret = secret
            .ok_or_else(|| ReconcileError { transient: true, ..invalid("it does not exist".into()) })?;
        let source = KubeconfigSource {
            kubeconfig: kubeconfig(&secret, reference.key.as_deref()).map_err(invalid)?,
            context: member.spec.context.clone(),
        };
        if let Some((credentials, _)) = self.credentials.as_ref().filter(|(_, earlier)| *earlier == source) {
            return Ok(credentials.clone());
        }
        let credentials = MemberClient::new(
            &source.kubeconfig,
            source.context.as_deref(),
            context.settings.trust_kubeconfigs,
        );
        let timed_out = |_| ReconcileError {
            transient: true,
            ..invalid("its command did not end within a minute".into())
        };
        let credentials =
            tokio::time::timeout(Duration::from_mins(1), credentials).await.map_err(timed_out)?;
        let credentials = credentials.map_err(|error| invalid(error.to_string()))?;
        self.credentials = Some((credentials.clone(), source));
        Ok(credentials)
    }
}
