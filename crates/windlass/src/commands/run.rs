//! `windlass run`: the operator, in the foreground.

use std::io::IsTerminal;

use clap::Args;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use windlass_api::Duration;
use windlass_cluster::LeaseSettings;
use windlass_operator::Settings;

use super::store::StoreFlags;
use super::target::Target;

#[derive(Args)]
pub(super) struct Run {
    /// Serve only the resources in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    watch_namespace: Option<String>,
    /// The namespace of the Lease, which counts as the operator's own
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", default_value = LeaseSettings::NAMESPACE)]
    lease_namespace: String,
    /// How long other operators wait for a silent leader [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = at_least_a_second)]
    lease_duration: Option<std::time::Duration>,
    /// How many releases are worked on at once; one that waits is not counted [default: 32]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    workers: Option<u16>,
    /// How many upgrades may be under way at once [default: no limit]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    max_upgrades: Option<u16>,
    /// The longest pause between attempts after a passing fault [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = at_least_a_second)]
    max_backoff: Option<std::time::Duration>,
    /// The age at which a revision that Helm left pending counts as abandoned [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = at_least_a_second)]
    stale_after: Option<std::time::Duration>,
    /// The shortest interval between syncs of a repository; below 3m, other waits shrink with it [default: 3m]
    #[arg(long, value_name = "DURATION", value_parser = at_least_a_second)]
    min_sync_interval: Option<std::time::Duration>,
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "WINDLASS_LOG", default_value = "info")]
    log_level: LevelFilter,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    target: Target,
}

impl Run {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        // Libraries log requests and their errors unmasked, so only our own crates are heard.
        let log = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false);
        tracing_subscriber::registry()
            .with(log)
            .with(Targets::new().with_target("windlass", self.log_level))
            .init();

        let stop = super::interrupted()?;
        Ok(windlass_operator::run(&self.target.connect().await?, self.settings()?, stop).await?)
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let mut lease = LeaseSettings::new(&self.lease_namespace);
        lease.duration = self.lease_duration.unwrap_or(lease.duration);
        let mut settings = Settings::new(lease);
        settings.watch_namespace.clone_from(&self.watch_namespace);
        settings.workers = self.workers.unwrap_or(settings.workers);
        settings.max_upgrades = self.max_upgrades.map(usize::from);
        settings.max_backoff = self.max_backoff.unwrap_or(settings.max_backoff);
        settings.stale_after = self.stale_after.unwrap_or(settings.stale_after);
        settings.pace.floor = self.min_sync_interval.unwrap_or(settings.pace.floor);
        settings.bucket = self.store.bucket()?.map(std::sync::Arc::new);
        Ok(settings)
    }
}

fn at_least_a_second(text: &str) -> anyhow::Result<std::time::Duration> {
    let Duration(duration) = text.parse()?;
    anyhow::ensure!(duration.as_secs() >= 1, "it must be at least 1s");
    Ok(duration)
}
