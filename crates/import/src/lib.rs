//! Converts Compose, `dice.yml`, Flux and KubeSphere files to Windlass resources. Nothing here does I/O.
//!
//! ```text
//! bytes ─► Node ─► Format ─┬─ compose: variables, include, extends ─┬─► Application ─► check ─► a ServiceGroup
//!                          ├─ dice: the workspace's values, overlay ┘
//!                          └─ objects: Flux's, KubeSphere's ─► Repositories, Releases, and the cut-over
//! ```
//!
//! A converter reads the document through a `Field`, which marks each node that it visits. Every unmarked node gets
//! a warning at the end, so a key that no converter knows is never dropped silently.

mod common;
mod compose;
mod dice;
mod field;
mod files;
mod node;
mod objects;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use windlass_api::service_group::{Application, Placement, ServiceGroup, ServiceGroupSpec};
use windlass_services::syntax::{is_domain, is_label};
use windlass_services::{Group, Problems};
use windlass_template::yaml;

pub use self::dice::Workspace;
use self::field::Warnings;
use self::files::Files;
pub use self::files::{MAX_FILE_BYTES, MAX_LISTING_BYTES, Read};
use self::node::Node;
pub use self::objects::CutOverStep;

/// A derived group name is kept short, because it becomes part of the names of the group's namespace and objects.
const MAX_DERIVED_NAME_LENGTH: usize = 32;

/// A kind of file that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Docker Compose.
    Compose,
    /// Erda's `dice.yml`.
    Dice,
}

/// The settings of an import. This type does not implement `Debug`, because `environment` may hold secrets.
#[derive(Clone, Default)]
pub struct Options {
    /// The file's format. By default it is detected.
    pub format: Option<Format>,
    /// The group's name, instead of the one that is derived from the file.
    pub name: Option<String>,
    /// The group's namespace, or that of objects that have none.
    pub namespace: Option<String>,
    /// Whether the group shares a namespace with other groups, instead of getting its own.
    pub shared: bool,
    /// Images by service name, which override those in the file.
    pub images: BTreeMap<String, String>,
    /// For Compose, the shell's environment variables, which take precedence over those in files.
    pub environment: BTreeMap<String, String>,
    /// For Compose, the files of variables to use instead of `.env`. Later files take precedence.
    pub env_files: Vec<PathBuf>,
    /// For Compose, the profiles to enable.
    pub profiles: Vec<String>,
    /// For `dice.yml`, the workspace whose values and overlay apply.
    pub workspace: Workspace,
    /// For Flux and KubeSphere, the service account for resources that name none.
    pub service_account: Option<String>,
    /// For Flux, the major version of Helm that its controller uses. By default it is guessed from the API version.
    pub helm: Option<u8>,
}

/// The result of an import.
#[derive(Debug)]
pub struct Imported {
    /// The resources, ready to apply.
    pub resources: Vec<Value>,
    /// Warnings about what was left out or changed, in the file's order.
    pub warnings: Vec<Diagnostic>,
    /// The steps that safely migrate the releases that another tool is managing.
    pub cut_over: Vec<CutOverStep>,
}

/// A warning or an error about a location in a file. It may quote keys, but never a value that could be a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub struct Diagnostic {
    /// The file.
    pub file: String,
    /// The line number, starting at 1.
    pub line: Option<usize>,
    /// The path of the field, such as `services.web.ports[0]`.
    pub path: String,
    /// The text of the warning or error.
    pub message: String,
}

/// Why a file cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is not valid in its own format.
    #[error(transparent)]
    Unreadable(#[from] Diagnostic),
    /// The file converts to a ServiceGroup that fails validation.
    #[error("it does not make a valid ServiceGroup:\n{0}")]
    Invalid(Problems),
}

/// The state that all converters of one import share.
struct ImportContext<'a> {
    options: &'a Options,
    files: Files<'a>,
    warnings: Warnings,
}

/// Converts the file at `path`. `read` opens that file and every file that it refers to.
pub fn import(path: &Path, options: &Options, read: Read) -> Result<Imported, Error> {
    let context = ImportContext { options, files: Files::new(read), warnings: Warnings::default() };
    let file = path.to_string_lossy();
    let text = context.files.text(path)?;
    let is_detected = options.format.is_none();
    if is_detected && files::holds_objects(&text) {
        return convert_objects(context, &[(path, text)]);
    }
    let documents = Node::documents(&file, &text)?;
    if is_detected
        && documents
            .iter()
            .any(|document| document.get("apiVersion").is_some() && document.get("kind").is_some())
    {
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
    let context = ImportContext { options, files: Files::new(read), warnings: Warnings::default() };
    let texts = paths.iter().map(|path| Ok((&**path, context.files.text(path)?)));
    let texts = texts.collect::<Result<Vec<_>, Diagnostic>>()?;
    convert_objects(context, &texts)
}

fn convert_objects(context: ImportContext<'_>, texts: &[(&Path, String)]) -> Result<Imported, Error> {
    let Options { namespace, service_account, .. } = context.options;
    if !namespace.as_deref().is_none_or(is_label) {
        return Err(
            Diagnostic::about("--namespace", "expected lower-case letters, digits and hyphens").into()
        );
    }
    if !service_account.as_deref().is_none_or(is_domain) {
        return Err(Diagnostic::about("--service-account", "expected the name of a service account").into());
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
    fn of(path: &Path, documents: &[Node]) -> Result<Self, Diagnostic> {
        let has = |key| documents.iter().any(|document| document.get(key).is_some());
        let unknown = |why| Err(Diagnostic::about(&path.to_string_lossy(), why));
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

/// The project's name, or else the file's name. For a standard file name such as `compose.yaml`, the directory's
/// name is used instead.
fn group_name(own_name: Option<String>, path: &Path) -> String {
    const STANDARD_NAMES: [&str; 4] = ["compose", "docker-compose", "dice", "erda"];
    let text = |name: Option<&std::ffi::OsStr>| name.map(|name| name.to_string_lossy().into_owned());
    let stem = text(path.file_prefix()).filter(|stem| !STANDARD_NAMES.contains(&stem.as_str()));
    let folder = || text(std::path::absolute(path).ok()?.parent()?.file_name());
    let name = common::dns_label(&own_name.or(stem).or_else(folder).unwrap_or_default());
    match name[..name.len().min(MAX_DERIVED_NAME_LENGTH)].trim_end_matches('-') {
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

impl Diagnostic {
    fn about(file: &str, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: None, path: String::new(), message: message.into() }
    }

    fn yaml(file: &str, error: &yaml::Error) -> Self {
        Self { line: Some(error.line()), ..Self::about(file, error.problem()) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let colon = if self.path.is_empty() { "" } else { ": " };
        let text = format!("{}{line}: {}{colon}{}", self.file, self.path, self.message);
        f.write_str(&text.replace(|c: char| c.is_control() && c != '\n', " "))
    }
}
