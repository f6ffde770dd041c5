//! `cargo xtask soak`: random edits, mistakes and deletions, while the operator is killed and the API server restarted.
//!
//! A phase with failures is followed by a steady phase with edits only, in which one process's memory is watched.
//! Throughout, no claim and no generated password may change unless the soak asked for that.

mod application;
mod chart;
mod convergence;
mod data;
mod edits;
mod journal;
mod model;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Args;
use windlass_testkit::{ChartServer, Sandbox};

use self::model::Model;
use crate::admin::{Admin, eventually};
use crate::measure::median;
use crate::operator::Operator;
use crate::workspace::Binary;

const NAMESPACE: &str = "default";
/// Longer than the API server takes to come back.
const TIMEOUT: Duration = Duration::from_mins(1);
/// The Lease and the back-off are short, so that there is time for many failures.
const FLAGS: [&str; 2] = ["--lease-duration=6s", "--max-backoff=2s"];
/// The steady phase needs one process throughout, so its Lease is too long for a busy machine to lose.
const STEADY_FLAGS: [&str; 2] = ["--lease-duration=2m", "--max-backoff=2s"];
const LONGEST: Duration = Duration::from_mins(10);
const BETWEEN_EDITS: Duration = Duration::from_millis(100);
/// The claims and passwords are checked after this many edits.
const EDITS_PER_CHECK: u32 = 10;
const TO_CONVERGE: Duration = Duration::from_secs(90);
/// By how much memory may grow from the middle third of the steady phase to the last.
const MOST_GROWTH: f64 = 1.05;
/// The first third of the steady phase must be long enough for the operator to get the Lease and read every release.
const MIN_STEADY_PHASE: Duration = Duration::from_mins(1);

#[derive(Args)]
pub(crate) struct Soak {
    /// Decides the edits, the mistakes, the failures and their order
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For how many seconds to edit. Memory is judged from 150 on. A run that lasts ten minutes fails
    #[arg(long, default_value_t = 360, value_parser = clap::value_parser!(u64).range(30..=420))]
    seconds: u64,
    #[command(flatten)]
    binary: Binary,
}

struct SoakRun {
    operator: Operator,
    admin: Admin,
    model: Model,
    random: fastrand::Rng,
    edits: u32,
}

impl Soak {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let mut operator = Operator::idle(&self.binary.path()?, Sandbox::start()?)?;
        operator.restart(&FLAGS)?;
        let charts = ChartServer::start()?;
        let length = Duration::from_secs(self.seconds);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let soak = async {
            let admin = Admin::connect(operator.sandbox.config())?;
            chart::publish(&admin, &charts).await?;
            let model = Model::new();
            let mut run =
                SoakRun { operator, admin, model, random: fastrand::Rng::with_seed(self.seed), edits: 0 };
            let result = run.run_phases(length).await;
            run.summarize();
            result
        };
        let bounded = async { tokio::time::timeout(LONGEST, soak).await.context("it took ten minutes")? };
        runtime.block_on(bounded).with_context(|| format!("the soak failed with --seed={}", self.seed))
    }
}

impl SoakRun {
    async fn run_phases(&mut self, length: Duration) -> anyhow::Result<()> {
        self.edit_with_failures(length * 3 / 5).await?;
        self.converge().await?;
        let steady = length * 2 / 5;
        let growth = self.edit_without_failures(steady).await?;
        self.converge().await?;
        if steady < MIN_STEADY_PHASE {
            println!("memory is not judged: in so short a run the operator is still starting");
        } else {
            ensure!(growth <= MOST_GROWTH, "memory has grown");
        }
        Ok(())
    }

    fn summarize(&self) {
        let Model { journal, data, .. } = &self.model;
        println!("mistakes: {}", journal.mistakes());
        println!(
            "data: {} claims and passwords followed, of which {} were deleted on request",
            data.followed, data.lost_on_request
        );
    }

    async fn edit_with_failures(&mut self, length: Duration) -> anyhow::Result<()> {
        let started = Instant::now();
        let mut kills = 0;
        let mut restarts = 0;
        while started.elapsed() < length {
            let restarts_api_server = self.random.u32(..3) == 0;
            // On a busy machine, a whole round of edits can take minutes.
            for _ in (0..self.random.u32(80..200)).take_while(|_| started.elapsed() < length) {
                self.edit().await?;
            }
            if restarts_api_server {
                self.operator.sandbox.restart_api_server()?;
                self.model.journal.note(None, "the API server was restarted");
                restarts += 1;
            } else {
                self.operator.restart(&FLAGS)?;
                self.model.journal.note(None, "the operator was killed");
                kills += 1;
            }
        }
        println!(
            "with failures: {} edits, {kills} operators killed, {restarts} restarts of the API server",
            self.edits
        );
        Ok(())
    }

    /// Returns the factor by which the operator's memory grew.
    async fn edit_without_failures(&mut self, length: Duration) -> anyhow::Result<f64> {
        self.operator.restart(&STEADY_FLAGS)?;
        self.model.journal.note(None, "the operator was killed");
        let started = Instant::now();
        let mut resident = Vec::new();
        while started.elapsed() < length {
            ensure!(self.operator.is_running(), "the operator ended by itself");
            self.edit().await?;
            resident.push(self.operator.usage()?.resident_mib);
        }
        let third = resident.len() / 3;
        let [middle, last] = [1, 2].map(|part| median(resident[part * third..][..third].iter().copied()));
        println!(
            "steady: {} edits, {middle:.1} MiB in the middle third, {last:.1} MiB in the last",
            resident.len()
        );
        Ok(last / middle)
    }

    async fn edit(&mut self) -> anyhow::Result<()> {
        self.restart_if_ended()?;
        self.edits += 1;
        // An edit has a generator of its own, so that its timing cannot change what the seed gives the later ones.
        edits::make_random(&mut self.model, &self.admin, self.random.fork()).await?;
        if self.edits.is_multiple_of(EDITS_PER_CHECK) {
            self.model.check_data(&self.admin).await?;
        }
        tokio::time::sleep(BETWEEN_EDITS).await;
        Ok(())
    }

    async fn converge(&mut self) -> anyhow::Result<()> {
        let started = Instant::now();
        let check = async || {
            self.restart_if_ended()?;
            edits::correct_mistakes(&mut self.model, &self.admin).await?;
            convergence::check(&self.model, &self.admin).await
        };
        let converged = eventually(TO_CONVERGE, check).await;
        // Lost data may be why the cluster has not converged, so it is reported first.
        self.model.check_data(&self.admin).await?;
        let (resources, objects) = converged?;
        println!(
            "converged in {:.1} s: {resources} resources are ready, with their {objects} objects and no others",
            started.elapsed().as_secs_f64()
        );
        Ok(())
    }

    /// An operator that loses its Lease ends, and a kubelet would start another.
    fn restart_if_ended(&mut self) -> anyhow::Result<()> {
        if self.operator.is_running() {
            return Ok(());
        }
        self.model.journal.note(None, "the operator had ended, and was started again");
        self.operator.restart(&FLAGS)
    }
}
