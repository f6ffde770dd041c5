//! How a command ended.

use std::fmt;
use std::process::Command;

/// A command's exit status and all that it printed. It is displayed in the form that the snapshots have.
pub(crate) struct CommandOutput {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) error: String,
}

impl CommandOutput {
    pub(crate) fn by(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap(), out, error }
    }

    /// The standard output of a command that must have succeeded.
    pub(crate) fn success(self) -> String {
        assert_eq!(self.status, 0, "{self}");
        self.out
    }
}

impl fmt::Display for CommandOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.out)?;
        if !self.error.is_empty() {
            write!(f, "--- standard error\n{}", self.error)?;
        }
        writeln!(f, "--- exit status {}", self.status)
    }
}
