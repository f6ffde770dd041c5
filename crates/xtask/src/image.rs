//! The operator's image, put together without Docker.

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use crate::workspace::Binary;

#[derive(Args)]
pub(crate) struct Image {
    /// The image's name
    #[arg(long, default_value = concat!("localhost/windlass:", env!("CARGO_PKG_VERSION")))]
    tag: String,
    /// The archive to write, for `docker load`, `ctr images import` or `skopeo copy`
    #[arg(long, value_name = "FILE", default_value = "target/windlass-image.tar")]
    output: PathBuf,
    /// Write only the image's files, into this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["tag", "output"])]
    unpack: Option<PathBuf>,
    #[command(flatten)]
    binary: Binary,
}

impl Image {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let binary = self.binary.path()?;
        let image = windlass_testkit::Image::of_windlass(&self.tag, &binary)?;
        if let Some(folder) = self.unpack {
            return Ok(image.unpack(&folder)?);
        }
        let file =
            File::create(&self.output).with_context(|| format!("cannot write {}", self.output.display()))?;
        image.save(file)?;
        eprintln!("wrote {} to {}", self.tag, self.output.display());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_dockerfile_runs_the_files_as_our_own_image_does() {
        let image = windlass_testkit::Image::of_windlass("any:1", &std::env::current_exe().unwrap()).unwrap();
        let config = image.config();

        let expected = format!(
            "FROM scratch\nCOPY --from=build /image /\nENV {}\nUSER {}\nENTRYPOINT {}\n",
            config["Env"][0].as_str().unwrap(),
            config["User"].as_str().unwrap(),
            config["Entrypoint"],
        );

        assert!(include_str!("../../../Dockerfile").ends_with(&expected), "{expected}");
    }
}
