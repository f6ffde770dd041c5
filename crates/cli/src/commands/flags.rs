//! The flags that many commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::Args;
use windlass_client::Session;
use windlass_client::files::{self, Document};
use windlass_cluster::Object;

use super::target::Target;
use crate::terminal::{self, shell_word};

/// The exit status for changes that were found.
const CHANGES_FOUND: u8 = 3;

/// The flags that choose a namespace of a cluster.
#[derive(Args)]
pub(super) struct Place {
    #[command(flatten)]
    pub(super) target: Target,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAMESPACE", value_parser = namespace)]
    pub(super) namespace: Option<String>,
}

impl Place {
    pub(super) async fn enter(&self) -> anyhow::Result<Session> {
        let Target { kubeconfig, context } = &self.target;
        let flags = [
            ("--kubeconfig", kubeconfig.as_ref().map(|it| it.display().to_string())),
            ("--context", context.clone()),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", bare_or_quoted(value?))));
        let session =
            Session::new(self.target.connect().await?).reached_by(flags.collect::<Vec<_>>().join(" "));
        Ok(self
            .namespace
            .as_ref()
            .map_or_else(|| session.clone(), |namespace| session.in_namespace(namespace)))
    }
}

/// A [`Place`], or all the namespaces of its cluster.
#[derive(Args)]
pub(super) struct Scope {
    #[command(flatten)]
    pub(super) place: Place,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub(super) all_namespaces: bool,
}

impl Scope {
    /// Empty for all.
    pub(super) fn namespace<'a>(&self, session: &'a Session) -> &'a str {
        if self.all_namespaces { "" } else { session.namespace() }
    }
}

/// A [`Place`], and a way to the member cluster that a release there may be on.
#[derive(Args)]
pub(super) struct Reach {
    #[command(flatten)]
    pub(super) place: Place,
    /// For a release on a member cluster: the kubeconfig's context that leads there
    #[arg(long, value_name = "NAME")]
    member_context: Option<String>,
}

impl Reach {
    pub(super) async fn enter(&self) -> anyhow::Result<Session> {
        let session = self.place.enter().await?;
        let Some(context) = &self.member_context else { return Ok(session) };
        let member =
            Target { kubeconfig: self.place.target.kubeconfig.clone(), context: Some(context.clone()) };
        Ok(session.with_member(member.connect().await?))
    }
}

/// The flags of a command that shows changes.
#[derive(Args, Clone, Copy)]
pub(super) struct ChangeFlags {
    /// Exit with status 3 if anything would change
    #[arg(long)]
    exit_code: bool,
    /// Name the objects, and leave out their fields
    #[arg(long)]
    brief: bool,
}

impl ChangeFlags {
    pub(super) fn with_fields(self) -> bool {
        !self.brief
    }

    pub(super) fn exit_status(self, has_changes: bool) -> ExitCode {
        if has_changes && self.exit_code { CHANGES_FOUND.into() } else { ExitCode::SUCCESS }
    }
}

/// How much of a folder `-f` reads.
#[derive(Args, Clone, Copy)]
pub(super) struct Depth {
    /// Read the folders within a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
}

/// The objects in some files. As with `kubectl`, one that names a namespace must agree with `-n`.
pub(super) fn documents(
    paths: &[PathBuf],
    depth: Depth,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Document>> {
    let mut passed_over = None;
    let documents = files::read_where(paths, |given, file| {
        let is_wanted = depth.recursive || file == given || file.parent() == Some(given);
        if !is_wanted {
            passed_over.get_or_insert_with(|| file.to_owned());
        }
        is_wanted
    })?;
    if let Some(file) = passed_over {
        terminal::warn(format_args!(
            "files in deeper folders, such as {}, are read only with -R",
            file.display()
        ));
    }
    ensure!(
        !documents.is_empty(),
        "there are no resources in what -f names\nhint: a folder gives its .yaml, .yml and .json files"
    );
    for Document { source, object } in &documents {
        if let Some(chosen) = namespace.filter(|chosen| !["", chosen].contains(&object.namespace())) {
            bail!(
                "{source}: {} {} is for namespace {}, and -n says {chosen}\nhint: leave out -n, or the namespace in the file",
                object.kind(),
                object.name(),
                object.namespace()
            );
        }
    }
    Ok(documents)
}

pub(super) fn namespace(name: &str) -> anyhow::Result<String> {
    let is_label =
        name.trim_matches('-') == name && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    ensure!(
        is_label && (1..=63).contains(&name.len()),
        "use 1 to 63 lower-case letters, digits and inner hyphens"
    );
    Ok(name.to_owned())
}

fn bare_or_quoted(word: String) -> String {
    let is_bare =
        !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:@".contains(it));
    if is_bare { word } else { shell_word(&word) }
}

/// Moves the flags that choose a cluster from before the command to after it, so that `windlass -n shop list` works
/// as it does with `kubectl`.
pub(super) fn after_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    const COMMON: [&str; 5] = ["-n", "--namespace", "--context", "--kube-context", "--kubeconfig"];
    let mut command = 1;
    while let Some(word) = arguments.get(command).and_then(|it| it.to_str()) {
        match word.split_once('=') {
            None if COMMON.contains(&word) => command += 2,
            Some((flag, _)) if COMMON.contains(&flag) => command += 1,
            _ => break,
        }
    }
    let end = arguments.iter().position(|it| it == "--").unwrap_or(arguments.len());
    if command < end {
        arguments[1..end].rotate_left(command - 1);
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_flags_may_come_before_the_command() {
        let moved =
            |line: &str| after_command(line.split(' ').map(OsString::from).collect()).join(" ".as_ref());

        assert_eq!(
            moved("w -n shop --context=prod show values x -- y"),
            "w show values x -n shop --context=prod -- y"
        );
        for line in ["w", "w -n", "w -n shop", "w list -n shop", "w --help"] {
            assert_eq!(moved(line), line);
        }
    }
}
