//! `windlass doctor`: checks the installation and the user's rights, and says how to fix them.

use std::process::ExitCode;

use clap::Args;
use windlass_client::{Checkup, Finding, Health};

use crate::flags::{NamespaceFlags, Output, namespace};
use crate::terminal::{Styled, Tone};

#[derive(Args)]
pub(super) struct Doctor {
    /// Check the rights of this service account, in place of your own
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// The namespace of the operator's Lease, for a `windlass run` outside the cluster
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    lease_namespace: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: NamespaceFlags,
}

impl Doctor {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let checkup =
            Checkup { service_account: self.service_account, operator_namespace: self.lease_namespace };
        let findings = self.connection.session().await?.examine(&checkup).await?;
        self.output.print(&findings, || describe(&findings))?;
        let is_broken = findings.iter().any(|finding| finding.health == Health::Problem);
        Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn describe(findings: &[Finding]) -> Styled {
    let mut text = Styled::new();
    let width = findings.iter().map(|finding| finding.check.len()).max().unwrap_or_default();
    for Finding { check, health, message, hint } in findings {
        let (tone, label) = match health {
            Health::Ok => (Tone::Good, "ok"),
            Health::Unknown => (Tone::Faint, "unknown"),
            Health::Warning => (Tone::Warning, "warning"),
            Health::Problem => (Tone::Bad, "problem"),
        };
        text.strong(tone, format_args!("{label:7}")).plain(format_args!("  {check:width$}  {message}")).end();
        if let Some(hint) = hint {
            text.plain(format_args!("{:7}  {:width$}  ", "", ""))
                .strong(Tone::Busy, "hint:")
                .plain(format_args!(" {hint}"))
                .end();
        }
    }
    text
}
