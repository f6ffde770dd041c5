//! `windlass execute`: the hidden command that the Job of a release with `executor: Job` runs.

use anyhow::bail;
use clap::Args;

use crate::flags::{ClusterFlags, LogFlags};
use crate::runtime;

#[derive(Args)]
pub(super) struct Execute {
    /// The Job's namespace
    #[arg(long)]
    namespace: String,
    /// The Job's name
    #[arg(long)]
    job: String,
    /// The digest of the work order that the operator wrote for the Job
    #[arg(long)]
    digest: String,
    #[command(flatten)]
    log: LogFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Execute {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        self.log.start();
        let stop = runtime::interrupted()?;
        let cluster = self.cluster.connect().await?;
        tokio::select! {
            done = windlass_operator::execute(&cluster, &self.namespace, &self.job, &self.digest) => Ok(done?),
            () = stop => bail!("stopped before the work was done"),
        }
    }
}
