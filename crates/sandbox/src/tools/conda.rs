//! Installs packages from conda-forge, with whichever installer the system has.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{install_once, on_path, run, system};
use crate::error::Error;

/// py-rattler is a library without a command line. Arguments: the prefix, then the packages.
const RATTLER: &str = "import asyncio, sys, rattler
async def main():
    found = await rattler.solve(['conda-forge'], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, target_prefix=sys.argv[1])
asyncio.run(main())";

/// Packages that are installed together, in a folder of their own.
pub struct Toolset {
    /// The name of the folder in the cache. A change to the packages needs a new name.
    pub name: &'static str,
    /// The packages, each with its version.
    pub packages: &'static [&'static str],
    /// The systems for which conda-forge has the packages.
    pub systems: &'static [&'static str],
}

impl Toolset {
    /// The folder with the packages' programs, which are installed first if need be.
    pub fn programs(&self) -> Result<PathBuf, Error> {
        self.check_system(&system())?;
        Ok(install_once(self.name, |prefix| self.install(prefix))?.join("bin"))
    }

    pub(super) fn check_system(&self, system: &str) -> Result<(), Error> {
        if self.systems.contains(&system) {
            return Ok(());
        }
        Err(Error::Unsupported {
            tool: self.name,
            system: system.into(),
            supported: self.systems.join(" or "),
        })
    }

    fn install(&self, prefix: &Path) -> Result<(), Error> {
        if let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
            return run(Command::new(conda)
                .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(prefix)
                .args(self.packages));
        }
        let python = on_path("python3").ok_or(Error::NoInstaller(self.name))?;
        let environment = prefix.with_file_name("py-rattler");
        run(Command::new(python).args(["-m", "venv"]).arg(&environment))?;
        let python = environment.join("bin/python");
        run(Command::new(&python).args(["-m", "pip", "install", "--quiet", "py-rattler==0.30.0"]))?;
        run(Command::new(&python).args(["-c", RATTLER]).arg(prefix).args(self.packages))
    }
}
