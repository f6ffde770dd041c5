//! The crate's one error type.

use std::fmt::Display;

/// Why a sandbox, one of its servers or one of its tools could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The tool has no build for this machine. Nothing was downloaded.
    #[error("{tool} cannot be installed on {system}: it needs {supported}")]
    Unsupported {
        /// The tool that was asked for.
        tool: &'static str,
        /// This machine's operating system and processor.
        system: String,
        /// The systems that have a build.
        supported: String,
    },
    /// There is nothing on this machine to install tools with.
    #[error("cannot install {0}: none of micromamba, mamba, conda and python3 is on the PATH")]
    NoInstaller(&'static str),
    /// A part of the control plane ended, or did not come up in time.
    #[error("{problem}; its log ends with:\n{log}")]
    ControlPlane {
        /// The program, and what it did.
        problem: String,
        /// The last lines that it wrote.
        log: String,
    },
    /// Any other step failed.
    #[error("cannot {step}")]
    Step {
        /// What was being done.
        step: String,
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

/// Names the step that an error came from.
pub trait During<T> {
    /// Wraps the error in [`Error::Step`], which reads "cannot `step`".
    fn during(self, step: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> Result<T, Error> {
        self.map_err(|source| Error::Step { step: step.to_string(), source: source.into() })
    }
}
