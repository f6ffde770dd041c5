//! `windlass plan --offline`: what sets resource files apart from those of a base, with no cluster.

use std::path::PathBuf;

use clap::Args;
use windlass_client::offline::{self, Assumptions, Difference, Side};
use windlass_client::{Changes, Verb};

use super::output::Output;
use crate::terminal::{self, Styled, Tone};

const LIMITS: &str = "Offline, nothing was tried on an API server: its validation, rights, admission, and how the \
                      cluster differs from the base are not known.";

#[derive(Args)]
#[command(next_help_heading = "Without a cluster")]
pub(super) struct Offline {
    /// Compare the files with those of --base, and ask no cluster
    #[arg(long = "offline", id = "offline", requires = "base")]
    pub(super) is_wanted: bool,
    /// The same files as they were, such as in a checkout of the main branch; may be repeated
    #[arg(long, value_name = "DIR", requires = "offline")]
    base: Vec<PathBuf>,
    /// A chart, or a folder of them, for Packages whose charts are not among the files; may be repeated
    #[arg(long = "chart", value_name = "PATH", requires = "offline")]
    charts: Vec<PathBuf>,
    /// The same for the base; may be repeated
    #[arg(long = "base-chart", value_name = "PATH", requires = "offline")]
    base_charts: Vec<PathBuf>,
    /// The Kubernetes version that charts are told of
    #[arg(long, value_name = "VERSION", requires = "offline")]
    kube_version: Option<String>,
    /// More APIs that charts are told of, such as monitoring.coreos.com/v1
    #[arg(short, long, value_name = "API", value_delimiter = ',', requires = "offline")]
    api_versions: Vec<String>,
}

impl Offline {
    /// Prints the differences, and says whether there are any.
    pub(super) async fn show(
        self,
        files: &[PathBuf],
        namespace: &str,
        output: Output,
        with_fields: bool,
    ) -> anyhow::Result<bool> {
        let base = Side::read(&self.base, &self.base_charts, namespace)?;
        let new = Side::read(files, &self.charts, namespace)?;
        let assumptions = Assumptions { kube_version: self.kube_version, api_versions: self.api_versions };
        let differences = offline::compare(&base, &new, &assumptions).await?;
        output.print(&differences, || {
            let mut text = Styled::new();
            for difference in &differences {
                text.append(&describe(difference, with_fields)).end();
            }
            text.plain(if differences.is_empty() { "Nothing differs from the base." } else { LIMITS }).end();
            text
        })?;
        Ok(!differences.is_empty())
    }
}

fn describe(difference: &Difference, with_fields: bool) -> Styled {
    let Difference { kind, namespace, name, resource, charts, changes, unknowns, warnings } = difference;
    let own = terminal::changes(
        &Changes { objects: resource.iter().cloned().collect(), hooks: Vec::new() },
        with_fields,
    );
    if changes.is_none() && unknowns.is_empty() && warnings.is_empty() {
        return own;
    }
    let verb = resource.as_ref().map_or(Verb::Change, |change| change.verb);
    let action = match verb {
        Verb::Create => "install",
        Verb::Delete => "remove",
        _ if changes.is_none() => "change",
        Verb::Change | Verb::Replace | Verb::Retain => "upgrade",
    };
    let chart = match charts {
        [Some(old), Some(new)] if old != new => format!(" from {old} to {new}"),
        [_, Some(chart)] => format!(" {chart}"),
        [_, None] => String::new(),
    };
    let mut text = Styled::new();
    let slash = if namespace.is_empty() { "" } else { "/" };
    text.strong(Tone::Plain, format_args!("{kind} {namespace}{slash}{name}"))
        .plain(format_args!(": {action}{chart}"))
        .end();
    // That a release comes or goes with its resource goes without saying, unless there is no more to show.
    if verb == Verb::Change || changes.is_none() {
        text.append(&own);
    }
    if let Some(changes) = changes {
        text.append(&terminal::changes(changes, with_fields));
        text.strong(Tone::Plain, "Plan: ").plain(changes.summary()).end();
    }
    for (label, notes) in [("note", warnings), ("not known", unknowns)] {
        for note in notes {
            text.append(&terminal::labelled(Tone::Warning, label, note));
        }
    }
    text
}
