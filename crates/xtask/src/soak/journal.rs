//! What the soak has done: how many slips of each kind, and the sequence that led to a failure.

use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slip {
    MistypedKey,
    VanishedSource,
    RenamedRelease,
    RenamedData,
    FailingUpgrade,
    HalfApplied,
}

const SLIPS: [(Slip, &str); 6] = [
    (Slip::MistypedKey, "mistyped keys"),
    (Slip::VanishedSource, "vanished sources"),
    (Slip::RenamedRelease, "renamed Releases"),
    (Slip::RenamedData, "renamed claims and sets"),
    (Slip::FailingUpgrade, "failing upgrades"),
    (Slip::HalfApplied, "half-applied files"),
];

pub(super) struct Journal {
    started: Instant,
    /// Each with the installation that it is about, unless it is about all.
    lines: Vec<(Option<u32>, String)>,
    slips: BTreeMap<Slip, u32>,
}

impl Journal {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), lines: Vec::new(), slips: BTreeMap::new() }
    }

    pub(super) fn note(&mut self, installation: Option<u32>, text: &str) {
        self.lines.push((installation, format!("{:7.1} s  {text}", self.started.elapsed().as_secs_f64())));
    }

    pub(super) fn count(&mut self, slip: Slip) {
        *self.slips.entry(slip).or_default() += 1;
    }

    pub(super) fn slips(&self) -> String {
        SLIPS.map(|(slip, name)| format!("{} {name}", self.slips.get(&slip).unwrap_or(&0))).join(", ")
    }

    /// All that has happened to an installation since it was created.
    pub(super) fn sequence(&self, installation: u32) -> String {
        let since = self.lines.iter().skip_while(|(about, _)| *about != Some(installation));
        let lines = since.filter(|(about, _)| about.is_none_or(|about| about == installation));
        lines.map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n")
    }
}
