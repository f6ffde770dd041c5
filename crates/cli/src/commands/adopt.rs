//! `windlass adopt`: the Releases that take over what Helm has installed.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use windlass_api::Repository;
use windlass_client::files::{self, Document};
use windlass_client::{Adoption, AdoptionTerms, Session};
use windlass_cluster::{Object, Resource};

use super::apply;
use super::flags::Scope;
use super::follow::Waiting;
use crate::terminal;

/// How long the operator may take to store a Package.
const UPLOAD_PATIENCE: Duration = Duration::from_mins(2);

#[derive(Args)]
pub(super) struct Adopt {
    /// Helm's names for the releases [default: all that Windlass does not look after]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Store the Releases and what they need, and wait for the take-over
    #[arg(long)]
    apply: bool,
    /// Store the Secrets and Packages that the Releases need, and only print the Releases
    #[arg(long, conflicts_with = "apply")]
    prepare: bool,
    /// Put the values, passwords included, in each Release rather than in a Secret
    #[arg(long)]
    print_values: bool,
    /// A Repository to look in before those of the release's namespace; may be repeated
    #[arg(long = "repository", value_name = "[NAMESPACE/]NAME")]
    repositories: Vec<String>,
    /// A chart's folder or archive, to upload for the releases that were made from it; may be repeated
    #[arg(long = "chart", value_name = "PATH")]
    charts: Vec<PathBuf>,
    /// The service account for the Releases to act as [default: whoever applies them]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    scope: Scope,
}

impl Adopt {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.scope.place.enter().await?;
        let adoptions = self.survey(&session).await?;
        for adoption in &adoptions {
            if self.apply || self.prepare {
                session.prepare(adoption, UPLOAD_PATIENCE).await?;
            }
            self.describe(adoption);
        }
        let releases: Vec<_> = adoptions.iter().map(|adoption| adoption.release.clone()).collect();
        if self.apply {
            let documents: Vec<_> =
                releases.into_iter().map(|object| Document { source: "adopt".into(), object }).collect();
            let applied = apply::store(&session, &documents).await?;
            return self.waiting.follow(&session, session.errands_after(&applied).await?).await;
        }
        if !self.prepare && adoptions.iter().any(|it| it.secret.is_some() || it.upload.is_some()) {
            terminal::say(
                "Nothing was stored. --prepare stores what these Releases need, and --apply the Releases too.",
            );
        }
        self.waiting.output.print_objects(&releases)
    }

    /// A release that was named must be fit to adopt. Of the rest, one that is not stops no other.
    async fn survey(&self, session: &Session) -> anyhow::Result<Vec<Adoption>> {
        let repository = |text: &String| {
            let (namespace, name) = text.split_once('/').unwrap_or((session.namespace(), text));
            Resource::of::<Repository>().at(namespace, name)
        };
        let terms = AdoptionTerms {
            charts: self.charts.iter().map(|path| files::chart(path)).collect::<Result<_, _>>()?,
            repositories: self.repositories.iter().map(repository).collect(),
            inline_values: self.print_values,
            service_account: self.service_account.clone(),
        };
        let mut adoptions = Vec::new();
        let mut refusals = Vec::new();
        for answer in session.adoptions(self.scope.namespace(session), &self.names, &terms).await? {
            match answer {
                Ok(adoption) => adoptions.push(adoption),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if self.names.is_empty() && !adoptions.is_empty() {
            refusals.iter().for_each(terminal::warn);
        } else if !refusals.is_empty() {
            terminal::fail_with(refusals)?;
        } else if adoptions.is_empty() {
            let place = if self.scope.all_namespaces { "the cluster" } else { session.namespace() };
            terminal::say(format_args!("Helm has no release in {place} that is left to adopt."));
        }
        Ok(adoptions)
    }

    fn describe(&self, Adoption { release, revision, chart, secret, upload, warnings }: &Adoption) {
        let name = format!("{}/{}", release.namespace(), release.name());
        let source = if let Some(upload) = upload {
            format!("the Package {}", upload.name)
        } else {
            let home = release["spec"]["chart"]["namespace"].as_str().unwrap_or(release.namespace());
            format!("the Repository {home}/{}", release.text("/spec/chart/repository"))
        };
        let values = secret
            .as_ref()
            .map(|it| format!(", with its values in the Secret {}", it.name()))
            .unwrap_or_default();
        let verb = if self.apply { "Taking over" } else { "Can take over" };
        terminal::say(format_args!("{verb} {name} at revision {revision}: {chart} from {source}{values}"));
        for warning in warnings {
            terminal::warn(format_args!("{name}: {warning}"));
        }
    }
}
