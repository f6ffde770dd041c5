//! The flags of the commands that show a plan or a diff.

use std::process::ExitCode;

use clap::Args;

/// The exit status for changes that were found.
const CHANGES_FOUND: u8 = 3;

/// The flags of a command that shows changes.
#[derive(Args, Clone, Copy)]
pub(crate) struct ChangeFlags {
    /// Exit with status 3 if anything would change
    #[arg(long)]
    exit_code: bool,
    /// List the objects that change, without their fields
    #[arg(long)]
    brief: bool,
}

impl ChangeFlags {
    pub(crate) fn with_fields(self) -> bool {
        !self.brief
    }

    pub(crate) fn exit_status(self, has_changes: bool) -> ExitCode {
        if has_changes && self.exit_code { CHANGES_FOUND.into() } else { ExitCode::SUCCESS }
    }
}
