//! Measures whole processes.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Context;
use wait4::Wait4;

/// What a process took.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
}

impl Cost {
    /// The medians of some runs.
    pub(crate) fn median(runs: &[Self]) -> Self {
        Self {
            seconds: median(runs.iter().map(|run| run.seconds)),
            cpu_seconds: median(runs.iter().map(|run| run.cpu_seconds)),
            peak_mib: median(runs.iter().map(|run| run.peak_mib)),
        }
    }
}

/// What a running process has taken so far. The peak that `wait4` gives would count what its parent held.
pub(crate) struct Usage {
    pub(crate) cpu_seconds: f64,
    pub(crate) resident_mib: f64,
    pub(crate) peak_mib: f64,
}

impl Usage {
    pub(crate) fn of(process: u32) -> anyhow::Result<Self> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}"));
        let status = read("status")?;
        let stat = read("stat")?;
        let mib = |field| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
            anyhow::Ok(kib.context("the process has ended")?.parse::<f64>()? / 1024.0)
        };
        // User and system time, counted from the program's name, which may have spaces.
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        let ticks: f64 = times.map(str::parse::<f64>).sum::<Result<_, _>>()?;
        Ok(Self {
            cpu_seconds: ticks / TICKS_PER_SECOND,
            resident_mib: mib("VmRSS:")?,
            peak_mib: mib("VmHWM:")?,
        })
    }
}

/// Runs a command and reads its output, as a pipeline would. A command that fails has no cost.
pub(crate) fn run(command: &mut Command) -> anyhow::Result<Option<Cost>> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let started = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
    std::io::copy(&mut child.stdout.take().context("there is no pipe")?, &mut std::io::sink())?;
    let ended = child.wait4()?;
    let seconds = started.elapsed().as_secs_f64();
    let peak_mib = f64::from(u32::try_from(ended.rusage.maxrss >> 10)?) / 1024.0;
    let cpu_seconds = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
    Ok(ended.status.success().then_some(Cost { seconds, cpu_seconds, peak_mib }))
}

pub(crate) fn median(numbers: impl IntoIterator<Item = f64>) -> f64 {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_by(f64::total_cmp);
    numbers.get(numbers.len() / 2).copied().unwrap_or(f64::NAN)
}
