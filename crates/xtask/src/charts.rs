//! Checks upgrades and repairs with every public chart.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use futures::{FutureExt, StreamExt};
use windlass_testkit::oracle::{Findings, Oracle};

use crate::operator::Operator;
use crate::workspace::{Binary, shared};

/// A sandbox gets slower with the CRDs that charts leave behind, so each takes only this many charts.
const CHARTS_IN_A_SANDBOX: usize = 25;

#[derive(Args)]
pub(crate) struct Charts {
    /// Check only the charts whose paths contain one of these texts
    filters: Vec<String>,
    /// How many random edits to make to each chart's objects
    #[arg(long, default_value_t = 4)]
    edits: usize,
    /// The seed of those edits
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    binary: Binary,
}

impl Charts {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let windlass = self.binary.path()?;
        let archives = self.archives()?;
        let mut total = Findings::default();
        for archives in archives.chunks(CHARTS_IN_A_SANDBOX) {
            let operator = Operator::start(&windlass)?;
            tokio::runtime::Runtime::new()?.block_on(async {
                let oracle = &Oracle::new(&operator.sandbox).await;
                let check = async |archive: &PathBuf| {
                    let checked =
                        AssertUnwindSafe(oracle.check(archive, self.edits, self.seed)).catch_unwind().await;
                    let faults = vec![format!("{}: its check did not finish", archive.display())];
                    (archive.clone(), checked.unwrap_or_else(|_| Findings { faults, ..Findings::default() }))
                };
                let mut checks = futures::stream::iter(archives).map(&check).buffer_unordered(2);
                while let Some((archive, findings)) = checks.next().await {
                    eprintln!("{}: {findings:?}", archive.display());
                    total += findings;
                }
            });
        }
        let Findings { changes, objects, refusals, edits, faults } = total;
        println!(
            "{} charts: {changes} upgrades, {objects} objects compared, {edits} edits, {} faults; refused: {refusals:?}",
            archives.len(),
            faults.len()
        );
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    }

    fn archives(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut archives = Vec::new();
        for publisher in std::fs::read_dir(shared("charts")?)? {
            let entries = std::fs::read_dir(publisher?.path()).into_iter().flatten().flatten();
            archives.extend(
                entries.map(|entry| entry.path()).filter(|path| path.extension() == Some("tgz".as_ref())),
            );
        }
        let is_chosen =
            |path: &PathBuf| self.filters.iter().any(|filter| path.to_string_lossy().contains(filter));
        archives.retain(|path| self.filters.is_empty() || is_chosen(path));
        archives.sort();
        Ok(archives)
    }
}
