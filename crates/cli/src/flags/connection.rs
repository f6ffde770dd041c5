//! The flags that choose a namespace, and open the user's session there.

use anyhow::ensure;
use clap::Args;
use windlass_client::Session;

use super::ClusterFlags;
use crate::terminal::shell_quote;

/// The flags that choose a namespace of a cluster.
#[derive(Args)]
pub(crate) struct NamespaceFlags {
    #[command(flatten)]
    pub(crate) cluster: ClusterFlags,
    /// The namespace to use [default: the namespace of the kubeconfig context]
    #[arg(short, long, value_name = "NAMESPACE", value_parser = namespace)]
    pub(crate) namespace: Option<String>,
}

impl NamespaceFlags {
    pub(crate) async fn session(&self) -> anyhow::Result<Session> {
        let ClusterFlags { kubeconfig, context } = &self.cluster;
        let flags = [
            ("--kubeconfig", kubeconfig.as_ref().map(|path| path.display().to_string())),
            ("--context", context.clone()),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", quote_if_needed(value?))));
        let session = Session::new(self.cluster.connect().await?)
            .with_command_flags(flags.collect::<Vec<_>>().join(" "));
        Ok(self
            .namespace
            .as_ref()
            .map_or_else(|| session.clone(), |namespace| session.in_namespace(namespace)))
    }
}

/// The flags that choose one namespace of a cluster, or all of them.
#[derive(Args)]
pub(crate) struct AllNamespacesFlags {
    #[command(flatten)]
    pub(crate) connection: NamespaceFlags,
    /// Look in all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub(crate) all_namespaces: bool,
}

impl AllNamespacesFlags {
    /// Returns the chosen namespace, or an empty string for all namespaces.
    pub(crate) fn namespace<'a>(&self, session: &'a Session) -> &'a str {
        if self.all_namespaces { "" } else { session.namespace() }
    }
}

/// The flags that choose a resource's namespace, and how to reach the member cluster that its release may be on.
#[derive(Args)]
pub(crate) struct MemberFlags {
    #[command(flatten)]
    pub(crate) hub: NamespaceFlags,
    /// The kubeconfig context with which to reach the member cluster, if the release is on one
    #[arg(long, value_name = "NAME")]
    member_context: Option<String>,
}

impl MemberFlags {
    pub(crate) async fn session(&self) -> anyhow::Result<Session> {
        let session = self.hub.session().await?;
        let Some(context) = &self.member_context else { return Ok(session) };
        let member =
            ClusterFlags { kubeconfig: self.hub.cluster.kubeconfig.clone(), context: Some(context.clone()) };
        Ok(session.with_member(member.connect().await?))
    }
}

/// Parses the value of a flag that names a namespace.
pub(crate) fn namespace(name: &str) -> anyhow::Result<String> {
    let is_label = name.trim_matches('-') == name
        && name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-'));
    ensure!(
        is_label && (1..=63).contains(&name.len()),
        "use 1 to 63 lower-case letters, digits and inner hyphens"
    );
    Ok(name.to_owned())
}

fn quote_if_needed(word: String) -> String {
    let is_bare = !word.is_empty()
        && word.chars().all(|character| character.is_ascii_alphanumeric() || "-_./:@".contains(character));
    if is_bare { word } else { shell_quote(&word) }
}
