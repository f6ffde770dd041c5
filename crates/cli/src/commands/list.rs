//! `windlass list`: one line for each resource.

use clap::Args;
use windlass_client::{Kind, Standing, Subject, Summary};
use windlass_cluster::Object;

use super::flags::Scope;
use super::output::Output;
use crate::terminal::{self, Styled, Tone, tree};

const COLUMNS: [&str; 10] =
    ["NAMESPACE", "NAME", "KIND", "CLUSTER", "CHART", "REVISION", "STATE", "UPDATED", "REASON", "MESSAGE"];

#[derive(Args)]
pub(super) struct List {
    /// A kind, such as repositories or members, or all [default: releases and service groups]
    kind: Option<String>,
    /// Leave out what is ready
    #[arg(long)]
    not_ready: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    scope: Scope,
}

impl List {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.scope.place.enter().await?;
        let namespace = self.scope.namespace(&session);
        let (what, (mut summaries, refusals)) = match self.kind.as_deref() {
            None => ("releases".into(), session.list(Kind::RELEASES, namespace).await?),
            Some("all") => ("resources".into(), session.list(Kind::OURS, namespace).await?),
            Some(word) => {
                let resource = session.resource(word).await?;
                let objects = session.objects(&resource, namespace).await?;
                if let Some(object) = objects.first().cloned() {
                    session
                        .check_is_ours(&Subject {
                            address: resource.at(object.namespace(), object.name()),
                            object,
                        })
                        .await?;
                }
                (resource.plural.clone(), (objects.iter().map(Summary::of).collect(), Vec::new()))
            }
        };
        for refusal in refusals {
            terminal::warn(refusal.message);
        }
        summaries.retain(|it| !self.not_ready || it.standing != Standing::Ready);
        if summaries.is_empty() && self.output.is_for_people() {
            let which = if self.not_ready { " that are not ready" } else { "" };
            terminal::say(match namespace {
                "" => format!("There are no {what}{which} in any namespace."),
                _ => format!(
                    "There are no {what}{which} in namespace {namespace}. With -A, every namespace is listed."
                ),
            });
            return Ok(());
        }
        self.output.print(&summaries, || self.table(&summaries).fitted())
    }

    /// A column that says nothing is left out.
    fn table(&self, summaries: &[Summary]) -> Styled {
        let is_mixed = self.kind.as_ref().is_none_or(|it| it == "all")
            && summaries.iter().any(|it| it.kind != "Release");
        let rows: Vec<_> =
            summaries.iter().map(|it| cells(it, self.scope.all_namespaces, is_mixed)).collect();
        let used: Vec<_> =
            (0..COLUMNS.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
        let header: Vec<_> = used.iter().map(|column| COLUMNS[*column]).collect();
        terminal::table(
            &header,
            rows.iter().map(|row| used.iter().map(|column| row[*column].clone()).collect()).collect(),
        )
    }
}

fn cells(summary: &Summary, with_namespace: bool, with_kind: bool) -> [Styled; COLUMNS.len()] {
    let Summary {
        kind, namespace, name, cluster, chart, version, revision, standing, reason, message, ..
    } = summary;
    let plain = |text: Option<&String>| Styled::of(Tone::Plain, text.map_or("", String::as_str));
    let chart = [chart, version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    let mut state = Styled::of(tree::sign(*standing).1, format_args!("{standing:?}"));
    if summary.drifted {
        state.add(Tone::Warning, ", drifted");
    }
    // The other columns have said how a release that is in order stands.
    let is_news = revision.is_none() && *standing == Standing::Ready
        || !matches!(standing, Standing::Ready | Standing::Suspended);
    [
        plain(with_namespace.then_some(namespace)),
        plain(Some(name)),
        plain(with_kind.then_some(kind)),
        plain(cluster.as_ref()),
        plain(Some(&chart)),
        plain(revision.map(|it| it.to_string()).as_ref()),
        state,
        plain(summary.updated.map(terminal::when).as_ref()),
        plain(matches!(standing, Standing::Failed | Standing::Progressing).then_some(reason)),
        plain(is_news.then(|| terminal::brief(message).to_owned()).as_ref()),
    ]
}
