//! Whether the user may store a Release, and what its identity may then do.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authorization::v1::{LocalSubjectAccessReview, SubjectAccessReview};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service, ServiceAccount};
use serde_json::{Value, json};
use windlass_api::release::ReleaseSpec;
use windlass_api::{Identity, Release};
use windlass_cluster::{Client, Object, Resource};
use windlass_install::Installation;

use super::operator::NAME;
use super::{CheckResult, Checkup};
use crate::requester::whoami;
use crate::{Error, ErrorKind, MANAGER, Session, nearest};

const ON_RELEASE_SECRETS: &[&str] = &["get", "list", "create", "update", "patch", "delete"];
const ON_OBJECTS: &[&str] = &["get", "create", "patch", "delete"];

/// A way to learn what an identity may do.
enum AccessChecker<'a> {
    /// Asks as that identity.
    Itself(Client),
    /// Asks about that identity, with an access review.
    Review(&'a Session, &'a Identity),
}

/// The verbs that are refused on each resource that lacks any.
type Refused = Vec<(String, Vec<&'static str>)>;

impl Checkup {
    pub(super) fn identity(&self, namespace: &str, user: &Identity) -> Identity {
        self.service_account
            .as_ref()
            .map_or_else(|| user.clone(), |name| Identity::service_account(namespace, name))
    }

    /// Gives the identity all that the built-in role `edit` has.
    fn grant(&self, namespace: &str, identity: &Identity) -> String {
        let subject = match &self.service_account {
            Some(name) => format!("--serviceaccount={namespace}:{name}"),
            None => format!("--user='{}'", identity.user.replace('\'', r"'\''")),
        };
        let name = windlass_source::names::label(self.service_account.as_ref().unwrap_or(&identity.user));
        format!(
            "have an administrator run `kubectl create rolebinding -n {namespace} {name}-edit --clusterrole=edit {subject}`"
        )
    }
}

impl Session {
    /// Tries to store a Release, which puts RBAC and every admission policy to the test.
    pub(super) async fn check_admission(
        &self,
        checkup: &Checkup,
        identity: &Identity,
    ) -> Result<CheckResult, Error> {
        let service_account_name = checkup.service_account.clone();
        let spec =
            ReleaseSpec { manifests: Some(String::new()), service_account_name, ..ReleaseSpec::default() };
        let address = Resource::of::<Release>().at(self.namespace(), "doctor-probe");
        let Err(refusal) = self.write(&address, &json!(Release::new(&address.name, spec)), true).await else {
            return Ok(CheckResult::ok(format!("you may store a Release that acts as {identity}")));
        };
        let says = |text| refusal.message.contains(text);
        Ok(if !self.client().may("create", &address).await? || !self.client().may("patch", &address).await? {
            let hint = Checkup::default().grant(self.namespace(), self.user().await?);
            CheckResult::problem(format!("you may not store Releases in {}", self.namespace()), hint)
        } else if says("acts only as service accounts") {
            let hint = "set spec.serviceAccountName, and check that account with --service-account";
            CheckResult::warning("Windlass acts only as service accounts in this cluster", hint)
        } else if says("impersonate that service account") {
            let hint =
                "have an administrator give you the verb `impersonate` on it, which the role `edit` has";
            CheckResult::problem(format!("you may not have a Release act as {identity}"), hint)
        } else {
            CheckResult::problem(refusal.message, refusal.hint.unwrap_or_default())
        })
    }

    /// Whether the operator's own service account may act as the identity.
    pub(super) async fn check_impersonation(
        &self,
        installation: &Installation,
        checkup: &Checkup,
        identity: &Identity,
    ) -> Result<CheckResult, Error> {
        let operator = Identity::service_account(&installation.namespace, NAME);
        let may = async |resource: &str, namespace: &str| {
            let attributes = json!({"verb": "impersonate", "resource": resource, "namespace": namespace});
            let address = Resource::of::<SubjectAccessReview>().at("", "");
            let answer = self.client().create(&address, &review(&operator, &attributes), MANAGER).await?;
            Ok::<_, Error>(answer["status"]["allowed"] == true)
        };
        let is_account = checkup.service_account.is_some() || account_namespace(identity).is_some();
        Ok(if !may("serviceaccounts", self.namespace()).await? {
            CheckResult::problem(
                "the operator may impersonate no service account here",
                "run `windlass install` again, to restore its role",
            )
        } else if is_account || (may("users", "").await? && may("groups", "").await?) {
            CheckResult::ok(format!("the operator may act as {identity}"))
        } else {
            CheckResult::warning(
                format!("the operator may not act as {identity}, or any other user"),
                "set spec.serviceAccountName",
            )
        })
    }

    pub(super) async fn check_rights(
        &self,
        checkup: &Checkup,
        identity: &Identity,
    ) -> Result<CheckResult, Error> {
        let namespace = self.namespace();
        if let Some(name) = &checkup.service_account
            && let Ok(all) = self.objects(&Resource::of::<ServiceAccount>(), namespace).await
            && !all.iter().any(|account| account.name() == name)
        {
            let create = format!("run `kubectl create serviceaccount -n {namespace} {name}`");
            let hint = nearest(name, all.iter().map(Object::name))
                .map_or(create, |meant| format!("did you mean {meant:?}?"));
            return Ok(CheckResult::problem(
                format!("there is no service account {name} in {namespace}"),
                hint,
            ));
        }
        let impersonator = self.cluster.acting_as(identity);
        let checker = if whoami(&impersonator).await.is_ok() {
            AccessChecker::Itself(impersonator)
        } else {
            AccessChecker::Review(self, identity)
        };
        let own = AccessChecker::Itself(self.client().clone()).refused(namespace).await?;
        let (refused, how) = match checker.refused(namespace).await {
            Err(error) if error.kind == ErrorKind::Forbidden && checkup.service_account.is_none() => {
                (own.clone(), "by your own credentials, since you may not try impersonation")
            }
            refused => (refused?, "when impersonated"),
        };
        let is_lost = checkup.service_account.is_none() && refused != own;
        Ok(rights_result(
            &format!("{identity} ({how})"),
            &refused,
            is_lost,
            checkup.grant(namespace, identity),
        ))
    }
}

/// `is_lost` says that the user's own credentials have rights that their name and groups do not.
fn rights_result(who: &str, refused: &Refused, is_lost: bool, grant: String) -> CheckResult {
    if refused.is_empty() {
        return CheckResult::ok(format!("{who} may store release Secrets, and write the usual kinds"));
    }
    let lacking = refused.chunk_by(|a, b| a.1 == b.1).map(|alike| {
        let plurals: Vec<_> = alike.iter().map(|(plural, _)| plural.as_str()).collect();
        format!("{} {}", alike[0].1.join("/"), plurals.join(", "))
    });
    let lacking: Vec<_> = lacking.collect();
    let cause = if is_lost {
        ". Your credentials have rights from outside RBAC, which impersonation loses"
    } else {
        ""
    };
    let message = format!("{who} may not {}{cause}", lacking.join(", or "));
    // Every release stores its revisions in Secrets, and only some have each of the other kinds.
    if refused.iter().any(|(plural, _)| plural == "secrets") {
        CheckResult::problem(message, grant)
    } else {
        CheckResult::warning(message, grant)
    }
}

impl AccessChecker<'_> {
    async fn refused(&self, namespace: &str) -> Result<Refused, Error> {
        let needs = [
            (Resource::of::<Secret>(), ON_RELEASE_SECRETS),
            (Resource::of::<ConfigMap>(), ON_OBJECTS),
            (Resource::of::<Service>(), ON_OBJECTS),
            (Resource::of::<Deployment>(), ON_OBJECTS),
        ];
        let mut refused = Vec::new();
        for (resource, verbs) in needs {
            let answers = try_join_all(verbs.iter().map(|verb| self.may(verb, &resource, namespace))).await?;
            let verbs: Vec<_> =
                verbs.iter().zip(answers).filter(|(_, may)| !may).map(|(verb, _)| *verb).collect();
            refused.extend((!verbs.is_empty()).then(|| (resource.plural.clone(), verbs)));
        }
        Ok(refused)
    }

    async fn may(&self, verb: &str, resource: &Arc<Resource>, namespace: &str) -> Result<bool, Error> {
        match self {
            Self::Itself(client) => Ok(client.may(verb, &resource.at(namespace, "")).await?),
            Self::Review(session, identity) => {
                let attributes = json!({"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace});
                let address = Resource::of::<LocalSubjectAccessReview>().at(namespace, "");
                Ok(
                    session.client().create(&address, &review(identity, &attributes), MANAGER).await?["status"]
                        ["allowed"]
                        == true,
                )
            }
        }
    }
}

/// Asks about an identity with the groups that the API server would add to it.
fn review(identity: &Identity, attributes: &Value) -> Value {
    let mut groups = identity.groups.clone();
    if let Some(namespace) = account_namespace(identity).filter(|_| groups.is_empty()) {
        groups = [
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ]
        .into();
    }
    let mut extra = BTreeMap::<_, Vec<_>>::new();
    identity.extra.iter().for_each(|(key, value)| extra.entry(key).or_default().push(value));
    json!({"spec": {"user": identity.user, "groups": groups, "extra": extra, "resourceAttributes": attributes}})
}

fn account_namespace(identity: &Identity) -> Option<&str> {
    Some(identity.user.strip_prefix("system:serviceaccount:")?.split_once(':')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Health;

    /// A cluster with RBAC alone cannot show this.
    #[test]
    fn rights_that_only_the_credentials_have_are_named_as_the_cause() {
        let refused = vec![("secrets".to_owned(), vec!["get", "list"])];

        let CheckResult(health, message, _) = rights_result("ada", &refused, true, String::new());

        assert_eq!(health, Health::Problem);
        assert!(
            message
                .starts_with("ada may not get/list secrets. Your credentials have rights from outside RBAC")
        );
    }
}
