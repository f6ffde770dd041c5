//! What real Helm printed for a chart, kept in the cache folder. Running Helm is most of the cost of the comparison,
//! and its answers depend only on its version and its inputs.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use windlass_testkit::tools;

/// The outputs of one or more runs of a command, or its error. They differ where a chart is random.
pub(super) type Renders = Result<Vec<String>, String>;

/// The cache entry of one command line.
pub(super) struct CachedRenders(PathBuf);

impl CachedRenders {
    /// The key covers the program's path, which names its version, its arguments, and the files that they name.
    pub(super) fn of(helm: &Command) -> Self {
        let mut key = Sha256::new();
        key.update(format!("{helm:?}"));
        for content in helm.get_args().filter_map(|argument| fs::read(argument).ok()) {
            key.update(Sha256::digest(content));
        }
        Self(tools::cache_folder().unwrap().join("helm-renders").join(hex::encode(key.finalize())))
    }

    pub(super) fn load(&self) -> Option<Renders> {
        let mut json = String::new();
        GzDecoder::new(File::open(&self.0).ok()?).read_to_string(&mut json).ok()?;
        serde_json::from_str(&json).ok()
    }

    /// Renames a complete file into place, because another test run may be reading the entry.
    pub(super) fn save(&self, renders: &Renders) {
        let folder = self.0.parent().unwrap();
        fs::create_dir_all(folder).unwrap();
        let mut gzip = GzEncoder::new(tempfile::NamedTempFile::new_in(folder).unwrap(), Compression::fast());
        gzip.write_all(&serde_json::to_vec(renders).unwrap()).unwrap();
        gzip.finish().unwrap().persist(&self.0).unwrap();
    }
}
