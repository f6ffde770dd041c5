//! Rebuilding a chart from a release Secret, for a version that no repository has.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use windlass_chart::Chart;
use windlass_cluster::Object;
use windlass_release::StoredContents;
use windlass_template::yaml;

/// Rebuilds the chart from the release Secret. The error says why the Secret does not hold the whole chart.
pub(crate) fn rebuild_chart(contents: &StoredContents) -> Result<Chart, String> {
    let stored = &contents.stored_chart;
    let is_of_subchart =
        |line: &str| line.starts_with("# Source: ") && line.split('/').nth(1) == Some("charts");
    let dependencies = ["/metadata/dependencies", "/lock/dependencies"];
    if dependencies.iter().any(|list| !stored.items(list).is_empty())
        || contents.manifest.lines().any(is_of_subchart)
    {
        return Err("the release Secret leaves out its subcharts".into());
    }
    if stored.items("/templates").is_empty() {
        return Err("its release Secret has no templates".into());
    }
    let decoded = |data: &Value| BASE64_STANDARD.decode(data.as_str().unwrap_or_default());
    let mut files = vec![("Chart.yaml", Ok(yaml::json_to_string(&stored["metadata"]).into_bytes()))];
    files.extend(
        stored["values"]
            .is_object()
            .then(|| ("values.yaml", Ok(yaml::json_to_string(&stored["values"]).into()))),
    );
    files.extend(stored["schema"].is_string().then(|| ("values.schema.json", decoded(&stored["schema"]))));
    let listed = stored.items("/templates").iter().chain(stored.items("/files"));
    files.extend(listed.map(|file| (file.text("/name"), decoded(&file["data"]))));
    let files = files.into_iter().map(|(path, data)| Ok((path, data?)));
    let files = files
        .collect::<Result<Vec<_>, base64::DecodeError>>()
        .map_err(|_| "its release Secret is damaged")?;
    Chart::from_files(files)
        .map_err(|error| format!("the one in its release Secret cannot be loaded: {error}"))
}
