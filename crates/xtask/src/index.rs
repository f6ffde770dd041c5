//! `cargo xtask bench index`.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::Args;
use kube::api::PostParams;
use kube::runtime::wait::await_condition;
use kube::{Api, Client};
use windlass_api::repository::{Catalogue, Repository, RepositorySpec};
use windlass_testkit::{ChartServer, WebResponse, WebServer, tools};

use crate::measure::{self, Cost, median};
use crate::operator::Operator;
use crate::workspace::{self, Binary, output};

const TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Args)]
pub(crate) struct Index {
    /// The sizes of index to measure, in MiB
    #[arg(default_values_t = [10, 25, 50, 100])]
    sizes: Vec<u16>,
    /// How often to measure each
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    #[command(flatten)]
    binary: Binary,
}

/// One sync, by an operator that has done nothing else. Times count from the creation of the Repository.
struct Measurement {
    catalogue: Catalogue,
    /// Until the Repository is ready, and Releases can choose from it.
    ready_seconds: f64,
    /// Until every Chart object is written, and `windlass search` finds them all.
    listed_seconds: f64,
    peak_mib: f64,
}

impl Index {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let make_index = workspace::shared("tools/make-index")?;
        let windlass = self.binary.path()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        println!(
            "| Index | Charts | Versions | Helm | Ready | Speed-up | All Charts written | Speed-up \
             | Helm's memory | Operator's memory |\n|{}",
            "--:|".repeat(10)
        );
        for size in self.sizes {
            let index = Bytes::from(output(Command::new("python3").arg(&make_index).arg(size.to_string()))?);
            let server = WebServer::start(move |_| WebResponse::ok(index.clone()))?;
            let mut adds = Vec::new();
            let mut syncs = Vec::new();
            for _ in 0..self.runs {
                adds.push(helm_repo_add(&server.url())?);
                syncs.push(runtime.block_on(sync(&windlass, &server.url()))?);
            }
            let helm = Cost::median(&adds);
            let ready = median(syncs.iter().map(|sync| sync.ready_seconds));
            let listed = median(syncs.iter().map(|sync| sync.listed_seconds));
            println!(
                "| {size} MiB | {} | {} | {:.2} s | {ready:.2} s | {:.1}× | {listed:.2} s | {:.1}× | {:.0} MiB | {:.0} MiB |",
                syncs[0].catalogue.charts,
                syncs[0].catalogue.versions,
                helm.seconds,
                helm.seconds / ready,
                helm.seconds / listed,
                helm.peak_mib,
                syncs.iter().map(|sync| sync.peak_mib).fold(0.0, f64::max),
            );
        }
        Ok(())
    }
}

fn helm_repo_add(url: &str) -> anyhow::Result<Cost> {
    let home = tempfile::tempdir()?;
    let mut helm = Command::new(tools::helm4()?);
    helm.args(["repo", "add", "big", url]).env_clear().env("HOME", home.path());
    measure::run(&mut helm)?.context("helm repo add failed")
}

/// Each sync has a sandbox of its own, so that none meets the objects of another.
async fn sync(windlass: &Path, url: &str) -> anyhow::Result<Measurement> {
    let operator = Operator::start(windlass)?;
    let api = Api::<Repository>::default_namespaced(Client::try_from(operator.sandbox.config())?);
    // Once an empty repository is synced, the operator and the API server have finished starting.
    measure_sync(&api, "empty", &ChartServer::start()?.url()).await?;

    let (catalogue, [ready_seconds, listed_seconds]) = measure_sync(&api, "big", url).await?;

    let found: Vec<serde_json::Value> = serde_json::from_slice(&operator.windlass(&["search", "-ojson"])?)?;
    ensure!(
        found.len() == catalogue.charts,
        "the search finds {} of {} charts",
        found.len(),
        catalogue.charts
    );
    Ok(Measurement { catalogue, ready_seconds, listed_seconds, peak_mib: operator.usage()?.peak_mib })
}

/// Makes a Repository. Returns its catalogue, and the seconds until it is ready and until it is listed.
async fn measure_sync(api: &Api<Repository>, name: &str, url: &str) -> anyhow::Result<(Catalogue, [f64; 2])> {
    let repository =
        Repository::new(name, RepositorySpec { url: url.to_owned(), ..RepositorySpec::default() });
    let catalogue = |repository: &Repository| repository.status.as_ref()?.catalogue.clone();
    let started = Instant::now();
    let until = async |reached: fn(Catalogue) -> bool| {
        let wait = await_condition(api.clone(), name, |repository: Option<&_>| {
            repository.and_then(catalogue).is_some_and(reached)
        });
        let synced = tokio::time::timeout(TIMEOUT, wait).await.context("the sync did not end")??;
        anyhow::Ok((synced.as_ref().and_then(catalogue).unwrap_or_default(), started.elapsed().as_secs_f64()))
    };
    api.create(&PostParams::default(), &repository).await?;
    let (_, ready) = until(|_| true).await?;
    let (catalogue, listed) = until(|catalogue| catalogue.listed).await?;
    Ok((catalogue, [ready, listed]))
}
