//! Hooks: documents that an annotation takes out of the manifest, to be run at an event.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, value};
use serde::{Deserialize, Serialize};
use windlass_template::yaml;

use crate::Document;

/// A document with the annotation `helm.sh/hook`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// The object to create.
    pub document: Document,
    /// Its `metadata.name`.
    pub name: String,
    /// When it runs.
    pub events: Vec<HookEvent>,
    /// The hooks of an event run by ascending weight.
    pub weight: i64,
    /// When it is deleted. Empty stands for [`DeletePolicy::BeforeHookCreation`].
    pub delete_policies: Vec<DeletePolicy>,
    /// When its logs are shown.
    pub output_log_policies: Vec<OutputLogPolicy>,
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the variants are Helm's own words")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    #[serde(alias = "test-success")]
    Test,
}

impl std::fmt::Display for HookEvent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// When a hook's object is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeletePolicy {
    /// Before the hook next runs.
    BeforeHookCreation,
    /// Once all the hooks of the event have succeeded.
    HookSucceeded,
    /// If it fails.
    HookFailed,
    /// A value that Helm does not know. It has no effect, except that the default policy no longer applies.
    #[serde(untagged)]
    Other(String),
}

/// When a hook's logs are shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputLogPolicy {
    /// If it succeeds.
    HookSucceeded,
    /// If it fails.
    HookFailed,
    /// A value that Helm does not know.
    #[serde(untagged)]
    Other(String),
}

/// Whether a document is a hook or a part of the manifest.
pub(crate) enum DocumentRole {
    Resource(Document),
    Hook(Hook),
    UnknownHook(yaml::Error),
}

impl DocumentRole {
    /// Reads the fields that Helm reads before it sorts a document, and fails where it would.
    pub(crate) fn of(source: &str, text: &str) -> Result<Self, yaml::Error> {
        let tree = yaml::parse(text)?;
        let root = tree.root();
        root.field("apiVersion")?.text()?;
        let kind = root.field("kind")?.text()?.into_owned();
        let metadata = root.field("metadata")?;
        let name = metadata.field("name")?.text()?;
        let annotations_node = metadata.field("annotations")?;
        let annotations = annotations_node.text_map()?;
        let document = Document { source: source.to_owned(), text: text.to_owned(), kind };

        let Some(events) = annotations.get("helm.sh/hook") else { return Ok(Self::Resource(document)) };
        let Some(events) = words(events) else {
            let problem = format!("helm.sh/hook has an unknown event in {events:?}");
            return Ok(Self::UnknownHook(annotations_node.error(problem)));
        };
        let annotation = |name: &str| annotations.get(name).map(|text| &**text);
        Ok(Self::Hook(Hook {
            document,
            name: name.into_owned(),
            events,
            weight: annotation("helm.sh/hook-weight").and_then(|weight| weight.parse().ok()).unwrap_or(0),
            delete_policies: annotation("helm.sh/hook-delete-policy").and_then(words).unwrap_or_default(),
            output_log_policies: annotation("helm.sh/hook-output-log-policy")
                .and_then(words)
                .unwrap_or_default(),
        }))
    }
}

/// Reads a list separated by commas, whatever its case and spacing.
fn words<T: DeserializeOwned>(list: &str) -> Option<Vec<T>> {
    let word = |word: &str| T::deserialize(StrDeserializer::<value::Error>::new(word.trim())).ok();
    list.to_lowercase().split(',').map(word).collect()
}
