//! `windlass install`: installs or upgrades the operator in a cluster.

use clap::Args;
use windlass_api::Duration;
use windlass_install::Installation;

use crate::flags::{ClusterFlags, OperatorFlags, ValueFlags};
use crate::runtime;
use crate::terminal::say;

#[derive(Args)]
pub(super) struct Install {
    /// Drop the values of the previous install; by default the given flags are merged into them
    #[arg(long)]
    reset_values: bool,
    /// Install even over a newer version; resources lose the fields that this version does not know
    #[arg(long)]
    allow_downgrade: bool,
    /// Do not wait for the operator to be ready
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for the operator to be ready; an upgrade that takes longer is rolled back
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    operator: OperatorFlags,
    #[command(flatten)]
    values: ValueFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Install {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let values = self.operator.merged_over(&self.values)?;
        runtime::block_on(async {
            let cluster = self.cluster.connect().await?;
            let installation =
                Installation::choose(&cluster.own(), self.operator.namespace.as_deref()).await?;
            let namespace = installation.namespace.clone();
            let install = windlass_install::Install {
                installation,
                values,
                reset_values: self.reset_values,
                allow_downgrade: self.allow_downgrade,
                wait: !self.no_wait,
                timeout: self.timeout.0,
            };
            let stop = runtime::interrupted()?;
            let revision =
                Box::pin(windlass_install::install(&cluster, install, &|step| say(step), stop)).await?;
            let version = env!("CARGO_PKG_VERSION");
            say(format_args!(
                "Windlass {version} is installed in the namespace {namespace}, as revision {revision}"
            ));
            Ok(())
        })
    }
}
