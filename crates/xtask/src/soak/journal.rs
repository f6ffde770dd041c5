//! What the soak has done: how many mistakes of each kind, and the sequence that led to a failure.

use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mistake {
    MistypedKey,
    VanishedSource,
    RenamedRelease,
    RenamedData,
    FailingUpgrade,
    HalfApplied,
}

const MISTAKES: [(Mistake, &str); 6] = [
    (Mistake::MistypedKey, "mistyped keys"),
    (Mistake::VanishedSource, "vanished sources"),
    (Mistake::RenamedRelease, "renamed Releases"),
    (Mistake::RenamedData, "renamed claims and sets"),
    (Mistake::FailingUpgrade, "failing upgrades"),
    (Mistake::HalfApplied, "half-applied files"),
];

pub(super) struct Journal {
    started: Instant,
    /// Each with the installation that it is about, unless it is about all.
    lines: Vec<(Option<u32>, String)>,
    mistakes: BTreeMap<Mistake, u32>,
}

impl Journal {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), lines: Vec::new(), mistakes: BTreeMap::new() }
    }

    pub(super) fn note(&mut self, installation: Option<u32>, text: &str) {
        self.lines.push((installation, format!("{:7.1} s  {text}", self.started.elapsed().as_secs_f64())));
    }

    pub(super) fn count(&mut self, mistake: Mistake) {
        *self.mistakes.entry(mistake).or_default() += 1;
    }

    pub(super) fn mistakes(&self) -> String {
        MISTAKES
            .map(|(mistake, name)| format!("{} {name}", self.mistakes.get(&mistake).unwrap_or(&0)))
            .join(", ")
    }

    /// All that has happened to an installation since it was created.
    pub(super) fn sequence(&self, installation: u32) -> String {
        let since = self.lines.iter().skip_while(|(about, _)| *about != Some(installation));
        let lines = since.filter(|(about, _)| about.is_none_or(|about| about == installation));
        lines.map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n")
    }
}
