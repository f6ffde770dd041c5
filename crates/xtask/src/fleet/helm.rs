//! Helm's run: a process for each release, from a local archive, with no waiting.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, anyhow};
use windlass_testkit::tools;

use super::workload::{FleetRelease, Phase, Workload};
use super::{PhaseCost, Stopwatch, fresh_sandbox};
use crate::admin::Admin;
use crate::measure::{self, Cost};
use crate::operator::Operator;

const USER: &str = "helm";

/// How many processes at once install soonest on this machine.
pub(super) async fn best_parallelism(program: &Path) -> anyhow::Result<u32> {
    let workload = Workload::podinfo(64)?;
    let helm_command = helm_command(program, &workload).await?;
    let cores = u32::try_from(std::thread::available_parallelism()?.get())?;
    let mut best = (f64::INFINITY, cores);
    for parallelism in [cores, 2 * cores, 4 * cores, 8 * cores] {
        let seconds = measure_phase(&helm_command, &workload, Phase::Install, parallelism)?.seconds;
        measure_phase(&helm_command, &workload, Phase::Uninstall, parallelism)?;
        if seconds < best.0 {
            best = (seconds, parallelism);
        }
    }
    Ok(best.1)
}

pub(super) async fn run(
    program: &Path,
    workload: &Workload,
    phases: &[Phase],
    parallelism: u32,
) -> anyhow::Result<Vec<PhaseCost>> {
    let helm_command = helm_command(program, workload).await?;
    phases.iter().map(|&phase| measure_phase(&helm_command, workload, phase, parallelism)).collect()
}

async fn helm_command(program: &Path, workload: &Workload) -> anyhow::Result<Operator> {
    let helm_command = Operator::idle(program, fresh_sandbox()?)?;
    workload.make_namespaces(&Admin::connect(helm_command.sandbox.config())?).await?;
    Ok(helm_command)
}

/// Its memory is that of the largest process, times the number that run at once.
fn measure_phase(
    helm_command: &Operator,
    workload: &Workload,
    phase: Phase,
    parallelism: u32,
) -> anyhow::Result<PhaseCost> {
    let helm = tools::helm4()?;
    let folder = helm_command.sandbox.folder();
    let kubeconfig = helm_command.sandbox.kubeconfig_for(USER, &["system:masters"])?;
    std::fs::write(folder.join("values.json"), workload.values(phase.revision()).to_string())?;
    let command = |FleetRelease { namespace, name }| {
        let mut command = Command::new(&helm);
        command.args([&format!("{phase:?}").to_lowercase(), &name, "-n", &namespace]);
        if phase != Phase::Uninstall {
            command.arg(&workload.archive).arg("--values=values.json");
        }
        command.env("KUBECONFIG", &kubeconfig).env("HOME", folder).current_dir(folder);
        command
    };
    let queue = Mutex::new(workload.fleet_releases().map(command).collect::<Vec<_>>());
    let work = || {
        let next = || queue.lock().ok()?.pop();
        let run =
            |mut command: Command| measure::run(&mut command)?.with_context(|| format!("{command:?} failed"));
        std::iter::from_fn(next).map(run).collect::<anyhow::Result<Vec<Cost>>>()
    };

    let stopwatch = Stopwatch::start(&helm_command.sandbox, USER)?;
    let mut costs = Vec::new();
    std::thread::scope(|scope| {
        for worker in (0..parallelism).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            costs.extend(worker.join().map_err(|_| anyhow!("a worker panicked"))??);
        }
        anyhow::Ok(())
    })?;
    let largest = costs.iter().map(|cost| cost.peak_mib).fold(0.0, f64::max);
    stopwatch.stop(costs.iter().map(|cost| cost.cpu_seconds).sum(), Some(largest * f64::from(parallelism)))
}
