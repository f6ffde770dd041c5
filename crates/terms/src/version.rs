//! The versions that a Release with no `version` may move to by itself.

use windlass_api::Release;
use windlass_api::release::{ChartRef, Origin};
use windlass_template::semver::Version;

/// Whether a Release leaves the choice of its chart's version to the operator.
pub fn is_open(release: &Release) -> bool {
    release.spec.chart.as_ref().is_some_and(is_unpinned)
}

/// What a Release's status says that it runs, or is about to.
pub fn in_status(release: &Release) -> Option<&Origin> {
    let status = release.status.as_ref()?;
    // A rollback that was asked for holds while the inputs stay the same, and the chosen version is among those.
    let history = &status.state.history;
    if history.last().is_some_and(|entry| entry.request.is_some())
        && let Some(specified) = history.iter().rfind(|entry| entry.restores.is_none())
    {
        return Some(&specified.origin);
    }
    let pending = status.state.pending().map(|entry| &entry.origin);
    pending.or(status.deployed.as_ref().map(|deployed| &deployed.origin))
}

/// The range that stands in for a missing `version`: the major version that is `installed`.
pub fn implied_range(chart: &ChartRef, installed: Option<&Origin>) -> Option<String> {
    let installed = installed.filter(|installed| is_unpinned(chart) && installed.chart == chart.name)?;
    let version = Version::parse(&installed.version).ok()?;
    // A range admits no pre-release, and one may be what is installed.
    Some(format!("{}.x || {}", version.major(), installed.version))
}

fn is_unpinned(chart: &ChartRef) -> bool {
    chart.version.as_deref().is_none_or(|version| version.trim().is_empty()) && chart.digest.is_none()
}
