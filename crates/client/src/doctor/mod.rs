//! Checking that Windlass can work for this user in this namespace. Nothing is written.

mod api;
mod operator;
mod resources;
mod rights;

use std::time::Duration;

use serde::Serialize;

use crate::{Error, ErrorKind, Session};

/// What to check besides the user and their namespace.
#[derive(Clone, Debug, Default)]
pub struct Checkup {
    /// Check this service account's rights, in place of the user's.
    pub service_account: Option<String>,
    /// The namespace of the operator's Lease, if the operator runs outside the cluster.
    pub operator_namespace: Option<String>,
}

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What was checked.
    pub check: &'static str,
    /// The result.
    pub health: Health,
    /// What was found.
    pub message: String,
    /// How to fix it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// The result of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// All is well.
    Ok,
    /// The user may not see what the check needs.
    Unknown,
    /// Some things will not work.
    Warning,
    /// Releases will not work.
    Problem,
}

/// A finding without the name of its check.
struct CheckResult(Health, String, Option<String>);

impl CheckResult {
    fn ok(message: impl Into<String>) -> Self {
        Self(Health::Ok, message.into(), None)
    }

    fn warning(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Health::Warning, message.into(), Some(hint.into()))
    }

    fn problem(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Health::Problem, message.into(), Some(hint.into()))
    }
}

impl Finding {
    fn of(check: &'static str, result: Result<CheckResult, Error>) -> Self {
        let CheckResult(health, message, hint) = result.unwrap_or_else(|error| match error.kind {
            ErrorKind::Forbidden => {
                let hint = "have an administrator run `windlass doctor`".to_owned();
                CheckResult(Health::Unknown, "you may not read what would show this".into(), Some(hint))
            }
            _ => CheckResult(Health::Problem, error.message, error.hint),
        });
        Self { check, health, message, hint }
    }
}

impl Session {
    /// Makes every check that makes sense after those before it. It fails only if the cluster cannot be reached.
    pub async fn examine(&self, checkup: &Checkup) -> Result<Vec<Finding>, Error> {
        let user = self.user().await?;
        let apis = self.cluster.discovery().no_older_than(Duration::ZERO).await?;
        let mut findings = vec![Finding::of("cluster", Ok(api::check_version(&apis, &user.user)))];
        findings.push(Finding::of("resources", self.check_definitions(&apis).await));
        if !api::is_served(&apis) {
            return Ok(findings);
        }
        findings.push(Finding::of("guard", self.check_validating_policy().await));
        findings.push(Finding::of("recorder", self.check_mutating_policy(&apis).await));
        let location = self.locate_operator(checkup).await;
        findings.push(Finding::of("operator", async { self.check_operator(&location.clone()?).await }.await));
        if let Ok(location) = &location {
            findings
                .extend(self.check_watches(location).await.map(|result| Finding::of("watches", Ok(result))));
        }
        let namespace = Finding::of("namespace", self.check_namespace(location.as_ref().ok()).await);
        let is_missing = namespace.health == Health::Problem;
        findings.push(namespace);
        if is_missing {
            return Ok(findings);
        }
        findings.extend(self.check_decoding().await.map(|result| Finding::of("decoding", Ok(result))));
        let identity = checkup.identity(self.namespace(), user);
        findings.push(Finding::of("admission", self.check_admission(checkup, &identity).await));
        if let Some(installation) = location.ok().and_then(|location| location.installation) {
            findings.push(Finding::of(
                "impersonation",
                self.check_impersonation(&installation, checkup, &identity).await,
            ));
        }
        findings.push(Finding::of("rights", self.check_rights(checkup, &identity).await));
        Ok(findings)
    }
}
