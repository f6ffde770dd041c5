//! `windlass uninstall`: removes the operator from a cluster.

use clap::Args;
use windlass_api::Duration;

use crate::flags::ClusterFlags;
use crate::terminal::say;

#[derive(Args)]
pub(super) struct Uninstall {
    /// Also delete the CRDs, which deletes every Windlass resource and the chart store; workloads keep running
    #[arg(long)]
    purge: bool,
    /// How long to wait for the operator to stop
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Uninstall {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let options = windlass_install::Uninstall { purge: self.purge, timeout: self.timeout.0 };
        Ok(windlass_install::uninstall(&self.cluster.connect().await?, &options, &|step| say(step)).await?)
    }
}
