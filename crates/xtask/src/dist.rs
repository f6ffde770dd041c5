//! `cargo xtask dist`: the files of a release.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::workspace::{self, Binary};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Args)]
pub(crate) struct Dist {
    /// Where to write the archives and their checksums
    #[arg(long, value_name = "FOLDER", default_value = "target/dist")]
    output: PathBuf,
    #[command(flatten)]
    binary: Binary,
}

impl Dist {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let binary = self.binary.path()?;
        fs::create_dir_all(&self.output).with_context(|| format!("cannot make {}", self.output.display()))?;
        let name = format!("windlass-{VERSION}-{OS}-{ARCH}");
        let archive = format!("{name}.tar.gz");
        let chart = format!("windlass-{VERSION}.tgz");

        pack(&binary, &name, File::create(self.output.join(&archive))?)?;
        workspace::output(
            Command::new(&binary).args(["manifests", "--chart"]).arg(self.output.join(&chart)),
        )?;

        for file in [archive, chart] {
            let digest = hex::encode(Sha256::digest(fs::read(self.output.join(&file))?));
            fs::write(self.output.join(format!("{file}.sha256")), format!("{digest}  {file}\n"))?;
            eprintln!("wrote {}", self.output.join(file).display());
        }
        Ok(())
    }
}

/// The same files give the same bytes.
fn pack(binary: &Path, folder: &str, to: File) -> anyhow::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_path_with_name(binary, format!("{folder}/windlass"))?;
    for file in ["LICENSE", "README.md"] {
        archive.append_path_with_name(workspace::root().join(file), format!("{folder}/{file}"))?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}
