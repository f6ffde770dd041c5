//! The files of one import, which the caller opens.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use windlass_template::yaml;

use super::Remark;
use super::node::Node;

/// The most bytes in one file that people write.
pub const LARGEST_FILE: usize = 4 << 20;
/// The most bytes in a file of Kubernetes objects, such as all those of a cluster. A caller need read no more than
/// one byte past this.
pub const LARGEST_LISTING: usize = MOST_BYTES;
/// Files can name each other any number of times.
const MOST_READS: usize = 2000;
const MOST_BYTES: usize = 32 << 20;

/// Gives a file's content.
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

    pub(super) fn documents(&self, path: &Path) -> Result<Vec<Node>, Remark> {
        Node::documents(&path.to_string_lossy(), &self.text(path)?)
    }

    pub(super) fn text(&self, path: &Path) -> Result<String, Remark> {
        self.text_if_present(path)?
            .ok_or_else(|| Remark::about(&path.to_string_lossy(), "there is no such file"))
    }

    /// With plain line feeds, however it was saved.
    pub(super) fn text_if_present(&self, path: &Path) -> Result<Option<String>, Remark> {
        let file = path.to_string_lossy();
        let bytes = match (self.read)(path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Remark::about(&file, format!("cannot read it: {error}"))),
        };
        let largest =
            if holds_objects(&String::from_utf8_lossy(&bytes)) { LARGEST_LISTING } else { LARGEST_FILE };
        if bytes.len() > largest {
            return Err(Remark::about(&file, format!("it is larger than {} MiB", largest >> 20)));
        }
        self.reads.update(|reads| reads + 1);
        self.bytes.update(|sum| sum + bytes.len());
        if self.reads.get() > MOST_READS || self.bytes.get() > MOST_BYTES {
            let limit = format!("an import may read {MOST_READS} files, and {} MiB in all", MOST_BYTES >> 20);
            return Err(Remark::about(&file, limit));
        }
        let text = yaml::decode(&bytes).map_err(|error| Remark {
            message: format!("{}\nhint: save the file as UTF-8", error.problem()),
            ..Remark::yaml(&file, &error)
        })?;
        Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
    }
}

/// Whether a text has the keys of a Kubernetes object at its top, as YAML or as `kubectl` indents JSON.
pub(super) fn holds_objects(text: &str) -> bool {
    let lines = || text.trim_start_matches('\u{feff}').lines();
    let has = |key: &str| {
        let in_yaml = format!("{key}:");
        let in_json = format!("    \"{key}\":");
        lines().any(|line| line.starts_with(&in_yaml) || line.starts_with(&in_json))
    };
    has("apiVersion") && has("kind")
}

/// A path as the file that names it means it.
pub(super) fn beside(file: impl AsRef<Path>, path: &str) -> PathBuf {
    file.as_ref().parent().unwrap_or(Path::new("")).join(path).components().collect()
}
