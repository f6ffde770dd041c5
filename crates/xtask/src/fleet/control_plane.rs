//! The CPU time of a sandbox's own programs, which share the machine with the contender.

use windlass_testkit::Sandbox;

use crate::measure::Usage;

pub(super) struct ControlPlane {
    processes: Vec<u32>,
    before: f64,
}

impl ControlPlane {
    pub(super) fn from_now(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let mut plane = Self { processes: sandbox.process_ids(), before: 0.0 };
        plane.before = plane.cpu_seconds()?;
        Ok(plane)
    }

    pub(super) fn cpu_seconds(&self) -> anyhow::Result<f64> {
        let each = self.processes.iter().map(|process| Ok(Usage::of(*process)?.cpu_seconds));
        Ok(each.sum::<anyhow::Result<f64>>()? - self.before)
    }
}
