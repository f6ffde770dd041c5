//! `windlass adopt`: prints or applies the Releases that adopt existing Helm releases.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use windlass_api::decode::readable_part;
use windlass_api::release::ChartRef;
use windlass_api::{Release, Repository};
use windlass_client::files::{self, Document};
use windlass_client::{Adoption, AdoptionOptions, Session};
use windlass_cluster::{Object, Resource};

use super::apply;
use crate::flags::AllNamespacesFlags;
use crate::terminal;
use crate::wait::WaitFlags;

/// How long the operator may take to store a Package.
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Args)]
pub(super) struct Adopt {
    /// The names of the Helm releases to adopt [default: all that Windlass does not manage yet]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Apply the Releases with the Secrets and Packages that they need, and wait until the releases are adopted
    #[arg(long)]
    apply: bool,
    /// Create the Secrets and Packages that the Releases need, but only print the Releases
    #[arg(long, conflicts_with = "apply")]
    prepare: bool,
    /// Put the values, including passwords, in each Release instead of in a Secret
    #[arg(long)]
    print_values: bool,
    /// Look for charts in this Repository before those in the release's namespace; may be repeated
    #[arg(long = "repository", value_name = "[NAMESPACE/]NAME")]
    repositories: Vec<String>,
    /// Upload this chart directory or archive for the releases that were installed from it; may be repeated
    #[arg(long = "chart", value_name = "PATH")]
    charts: Vec<PathBuf>,
    /// The service account that the Releases act as [default: the user who applies them]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    scope: AllNamespacesFlags,
}

impl Adopt {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.scope.connection.session().await?;
        let adoptions = Box::pin(self.find_adoptions(&session)).await?;
        for adoption in &adoptions {
            if self.apply || self.prepare {
                session.prepare(adoption, UPLOAD_TIMEOUT).await?;
            }
            self.describe(adoption);
        }
        let releases: Vec<_> = adoptions.iter().map(|adoption| adoption.release.clone()).collect();
        if self.apply {
            let documents: Vec<_> =
                releases.into_iter().map(|object| Document { source: "adopt".into(), object }).collect();
            let applied = apply::apply_all(&session, &documents).await?;
            return self.wait.until_done(&session, session.waiters_after(&applied).await?).await;
        }
        if !self.prepare
            && adoptions.iter().any(|adoption| adoption.secret.is_some() || adoption.upload.is_some())
        {
            terminal::say(
                "Nothing was changed. --prepare creates the Secrets and Packages, and --apply also creates the Releases.",
            );
        }
        self.wait.output.print_objects(&releases)
    }

    /// Finds the releases that can be adopted. A release that cannot be adopted is an error if the user named it, or if
    /// no other can be adopted. Otherwise it is only a warning.
    async fn find_adoptions(&self, session: &Session) -> anyhow::Result<Vec<Adoption>> {
        let repository = |text: &String| {
            let (namespace, name) = text.split_once('/').unwrap_or((session.namespace(), text));
            Resource::of::<Repository>().at(namespace, name)
        };
        let terms = AdoptionOptions {
            charts: self.charts.iter().map(|path| files::chart(path)).collect::<Result<_, _>>()?,
            repositories: self.repositories.iter().map(repository).collect(),
            inline_values: self.print_values,
            service_account: self.service_account.clone(),
        };
        let mut adoptions = Vec::new();
        let mut errors = Vec::new();
        for result in Box::pin(session.adoptions(self.scope.namespace(session), &self.names, &terms)).await? {
            match result {
                Ok(adoption) => adoptions.push(adoption),
                Err(error) => errors.push(error),
            }
        }
        if self.names.is_empty() && !adoptions.is_empty() {
            errors.iter().for_each(terminal::warn);
        } else if !errors.is_empty() {
            terminal::fail_with(errors)?;
        } else if adoptions.is_empty() {
            let scope = if self.scope.all_namespaces { "the cluster" } else { session.namespace() };
            terminal::say(format_args!("Helm has no release in {scope} that is left to adopt."));
        }
        Ok(adoptions)
    }

    fn describe(&self, Adoption { release, revision, chart, secret, upload, warnings }: &Adoption) {
        let name = format!("{}/{}", release.namespace(), release.name());
        let chart_ref = readable_part::<Release>(release).and_then(|release| release.spec.chart);
        let source = match (upload, chart_ref) {
            (Some(upload), _) => format!(" from the Package {}", upload.name),
            (None, Some(ChartRef { repository, namespace, .. })) => {
                format!(
                    " from the Repository {}/{repository}",
                    namespace.as_deref().unwrap_or(release.namespace())
                )
            }
            (None, None) => String::new(),
        };
        let values = secret
            .as_ref()
            .map(|secret| format!(", with its values in the Secret {}", secret.name()))
            .unwrap_or_default();
        let verb = if self.apply { "Adopting" } else { "Can adopt" };
        terminal::say(format_args!("{verb} {name} at revision {revision}: {chart}{source}{values}"));
        for warning in warnings {
            terminal::warn(format_args!("{name}: {warning}"));
        }
    }
}
