//! Reads the files of one import through the caller's function, and limits their number and size.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use windlass_template::yaml;

use super::Diagnostic;
use super::node::Node;

/// The size limit for a hand-written file, such as a Compose file.
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// The size limit for a file of Kubernetes objects, which may list a whole cluster. A caller needs to read at most
/// one byte more than this.
pub const MAX_LISTING_BYTES: usize = MAX_TOTAL_BYTES;
/// Files can include each other any number of times, so the total is limited too.
const MAX_READS: usize = 2000;
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// A function that returns a file's content.
pub type Read<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

pub(super) struct Files<'a> {
    read: Read<'a>,
    reads: Cell<usize>,
    bytes: Cell<usize>,
}

impl<'a> Files<'a> {
    pub(super) fn new(read: Read<'a>) -> Self {
        Self { read, reads: Cell::new(0), bytes: Cell::new(0) }
    }

    pub(super) fn documents(&self, path: &Path) -> Result<Vec<Node>, Diagnostic> {
        Node::documents(&path.to_string_lossy(), &self.text(path)?)
    }

    pub(super) fn text(&self, path: &Path) -> Result<String, Diagnostic> {
        self.text_if_present(path)?
            .ok_or_else(|| Diagnostic::about(&path.to_string_lossy(), "there is no such file"))
    }

    /// Reads a file, if it exists, and converts its line endings to line feeds.
    pub(super) fn text_if_present(&self, path: &Path) -> Result<Option<String>, Diagnostic> {
        let file = path.to_string_lossy();
        let bytes = match (self.read)(path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Diagnostic::about(&file, format!("cannot read it: {error}"))),
        };
        let largest =
            if holds_objects(&String::from_utf8_lossy(&bytes)) { MAX_LISTING_BYTES } else { MAX_FILE_BYTES };
        if bytes.len() > largest {
            return Err(Diagnostic::about(&file, format!("it is larger than {} MiB", largest >> 20)));
        }
        self.reads.update(|reads| reads + 1);
        self.bytes.update(|sum| sum + bytes.len());
        if self.reads.get() > MAX_READS || self.bytes.get() > MAX_TOTAL_BYTES {
            let limit =
                format!("an import may read {MAX_READS} files, and {} MiB in all", MAX_TOTAL_BYTES >> 20);
            return Err(Diagnostic::about(&file, limit));
        }
        let text = yaml::decode(&bytes).map_err(|error| Diagnostic {
            message: format!("{}\nhint: save the file as UTF-8", error.problem()),
            ..Diagnostic::yaml(&file, &error)
        })?;
        Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
    }
}

/// Whether the text has top-level `apiVersion` and `kind` keys, in YAML or in JSON as `kubectl` indents it.
pub(super) fn holds_objects(text: &str) -> bool {
    let lines = || text.trim_start_matches('\u{feff}').lines();
    let has = |key: &str| {
        let in_yaml = format!("{key}:");
        let in_json = format!("    \"{key}\":");
        lines().any(|line| line.starts_with(&in_yaml) || line.starts_with(&in_json))
    };
    has("apiVersion") && has("kind")
}

/// Resolves a path relative to the directory of the file that refers to it.
pub(super) fn relative_to(file: impl AsRef<Path>, path: &str) -> PathBuf {
    file.as_ref().parent().unwrap_or(Path::new("")).join(path).components().collect()
}
