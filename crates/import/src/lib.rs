//! Other tools' files as our resources.
//!
//! ```text
//! bytes ─► Node ─► Format ─┬─ compose: variables, include, extends ─┬─► Application ─► check ─► a ServiceGroup
//!                          ├─ dice: the workspace's values, overlay ┘
//!                          └─ objects: Flux's, KubeSphere's ─► Repositories, Releases, and the cut-over
//! ```
//!
//! A converter reads through a `Field`, which marks what it touches. Whatever is unmarked at the end gets a
//! warning, so a key that no converter knows cannot be dropped in silence.

mod compose;
mod dice;
mod field;
mod files;
mod node;
mod objects;
mod parts;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use windlass_api::service_group::{Application, Placement, ServiceGroup, ServiceGroupSpec};
use windlass_template::yaml;

pub use self::dice::Workspace;
use self::field::Warnings;
use self::files::Files;
pub use self::files::{LARGEST_FILE, LARGEST_LISTING, Read};
use self::node::Node;
pub use self::objects::Step;
use windlass_services::syntax::{is_domain, is_label};
use windlass_services::{Group, Problems};

/// A group's name has to fit in those of its namespace and its objects.
const LONGEST_DERIVED_NAME: usize = 32;

/// A kind of file that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Docker Compose.
    Compose,
    /// Erda's `dice.yml`.
    Dice,
}

/// What the file does not say. It has no `Debug`, since `environment` may hold secrets.
#[derive(Clone, Default)]
pub struct Options {
    /// The format, if it is not to be detected.
    pub format: Option<Format>,
    /// The group's name, in place of the one that the file gives or suggests.
    pub name: Option<String>,
    /// The group's namespace, or that of objects that have none.
    pub namespace: Option<String>,
    /// Run beside other groups, rather than in a namespace of the group's own.
    pub shared: bool,
    /// Images by service, in place of the file's.
    pub images: BTreeMap<String, String>,
    /// Compose: the variables of the shell, which win over those of files.
    pub environment: BTreeMap<String, String>,
    /// Compose: files of variables, in place of `.env`. Later ones win.
    pub env_files: Vec<PathBuf>,
    /// Compose: the profiles whose services are wanted too.
    pub profiles: Vec<String>,
    /// `dice.yml`: whose values and overlay to use.
    pub workspace: Workspace,
    /// Flux and KubeSphere: the service account of resources that name none.
    pub service_account: Option<String>,
    /// Flux: the major version of Helm that its controller has, if its API does not tell.
    pub helm: Option<u8>,
}

/// What a file became.
#[derive(Debug)]
pub struct Imported {
    /// The resources, ready to apply.
    pub resources: Vec<Value>,
    /// What was left out or changed, in the order of the file.
    pub warnings: Vec<Remark>,
    /// The safe order in which to hand over releases that another tool runs.
    pub cut_over: Vec<Step>,
}

/// Something to say about a place in a file. It quotes keys, and no value that could be a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub struct Remark {
    /// The file.
    pub file: String,
    /// The line, from 1.
    pub line: Option<usize>,
    /// The keys that lead there, such as `services.web.ports[0]`.
    pub path: String,
    /// What there is to say.
    pub message: String,
}

/// Why a file cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not valid in its own format.
    #[error(transparent)]
    Unreadable(#[from] Remark),
    /// It describes something that a group cannot be.
    #[error("it does not make a valid ServiceGroup:\n{0}")]
    Invalid(Problems),
}

/// What a converter works with.
struct Context<'a> {
    options: &'a Options,
    files: Files<'a>,
    warnings: Warnings,
}

/// Converts the file at `path`. It and the files that it names are opened with `read`.
pub fn import(path: &Path, options: &Options, read: Read) -> Result<Imported, Error> {
    let context = Context { options, files: Files::new(read), warnings: Warnings::default() };
    let file = path.to_string_lossy();
    let text = context.files.text(path)?;
    let is_detected = options.format.is_none();
    if is_detected && files::holds_objects(&text) {
        return convert_objects(context, &[(path, text)]);
    }
    let documents = Node::documents(&file, &text)?;
    if is_detected && documents.iter().any(|it| it.get("apiVersion").is_some() && it.get("kind").is_some()) {
        return convert_objects(context, &[(path, text)]);
    }
    let format = options.format.map_or_else(|| Format::of(path, &documents), Ok)?;
    let (own_name, mut application) = match format {
        Format::Compose => compose::convert(&context, path, documents)?,
        Format::Dice => (None, dice::convert(&context, documents)?),
    };
    application.placement = if options.shared { Placement::Shared } else { Placement::Dedicated };
    let name = options.name.clone().unwrap_or_else(|| group_name(own_name, path));
    let group = group(&name, options.namespace.as_deref(), application)?;
    Ok(Imported { resources: vec![group], warnings: context.warnings.into_sorted(), cut_over: Vec::new() })
}

/// Converts the Flux and KubeSphere resources of several files, which may refer to each other.
pub fn import_objects(paths: &[PathBuf], options: &Options, read: Read) -> Result<Imported, Error> {
    let context = Context { options, files: Files::new(read), warnings: Warnings::default() };
    let texts = paths.iter().map(|path| Ok((&**path, context.files.text(path)?)));
    let texts = texts.collect::<Result<Vec<_>, Remark>>()?;
    convert_objects(context, &texts)
}

fn convert_objects(context: Context<'_>, texts: &[(&Path, String)]) -> Result<Imported, Error> {
    let Options { namespace, service_account, .. } = context.options;
    if !namespace.as_deref().is_none_or(is_label) {
        return Err(Remark::about("--namespace", "expected lower-case letters, digits and hyphens").into());
    }
    if !service_account.as_deref().is_none_or(is_domain) {
        return Err(Remark::about("--service-account", "expected the name of a service account").into());
    }
    let mut documents = Vec::new();
    let mut files = Vec::new();
    for (path, text) in texts {
        let file = path.to_string_lossy();
        documents.extend(Node::documents_with(&file, text, yaml::MAX_NODES, |tree| tree.root().to_json())?);
        files.push(file);
    }
    Ok(objects::convert(context, &files.join(", "), &documents)?)
}

impl Format {
    fn of(path: &Path, documents: &[Node]) -> Result<Self, Remark> {
        let has = |key| documents.iter().any(|document| document.get(key).is_some());
        let unknown = |why| Err(Remark::about(&path.to_string_lossy(), why));
        if documents.is_empty() {
            unknown("it is empty")
        } else if dice::is_recognised(path, documents) {
            Ok(Self::Dice)
        } else if has("services") || has("include") {
            Ok(Self::Compose)
        } else {
            unknown("it is neither a Compose file nor a dice.yml, since it has no key `services`")
        }
    }
}

/// A file with one of the usual names is known by its folder.
fn group_name(own_name: Option<String>, path: &Path) -> String {
    const USUAL: [&str; 4] = ["compose", "docker-compose", "dice", "erda"];
    let text = |name: Option<&std::ffi::OsStr>| name.map(|name| name.to_string_lossy().into_owned());
    let stem = text(path.file_prefix()).filter(|stem| !USUAL.contains(&stem.as_str()));
    let folder = || text(std::path::absolute(path).ok()?.parent()?.file_name());
    let name = parts::dns_label(&own_name.or(stem).or_else(folder).unwrap_or_default());
    match name[..name.len().min(LONGEST_DERIVED_NAME)].trim_end_matches('-') {
        "" => "imported".to_owned(),
        name => name.to_owned(),
    }
}

fn group(name: &str, namespace: Option<&str>, application: Application) -> Result<Value, Error> {
    Group::check(name, namespace.unwrap_or("default"), &application).map_err(Error::Invalid)?;
    let mut group = ServiceGroup::new(name, ServiceGroupSpec { application, ..ServiceGroupSpec::default() });
    group.metadata.namespace = namespace.map(str::to_owned);
    Ok(json!(group))
}

impl Remark {
    fn about(file: &str, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: None, path: String::new(), message: message.into() }
    }

    fn yaml(file: &str, error: &yaml::Error) -> Self {
        Self { line: Some(error.line()), ..Self::about(file, error.problem()) }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let colon = if self.path.is_empty() { "" } else { ": " };
        let text = format!("{}{line}: {}{colon}{}", self.file, self.path, self.message);
        f.write_str(&text.replace(|c: char| c.is_control() && c != '\n', " "))
    }
}
