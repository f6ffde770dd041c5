//! Whether two stored releases were made from the same chart, when only its name and version are known to agree.

use std::collections::BTreeMap;

use serde_json::Value;
use windlass_cluster::Object;

use super::{StoredRelease, as_helm_reads};

impl StoredRelease {
    /// Names a part of the chart that differs from that of `ours`. Subcharts are not stored, and so are not compared.
    pub(crate) fn chart_difference(&self, ours: &Self) -> Option<&'static str> {
        chart_difference(&self.chart, &ours.chart)
    }
}

/// The same, given the `chart` field of each stored release.
pub(super) fn chart_difference(stored: &Value, ours: &Value) -> Option<&'static str> {
    let charts = [stored, ours];
    let [theirs, own] = charts.map(|chart| as_helm_reads(&chart["values"]));
    // Helm stores the defaults after it has merged in those of the subcharts.
    let has_subcharts = !ours.items("/metadata/dependencies").is_empty();
    let differ = |list| files(charts[0], list) != files(charts[1], list);
    let is_current = |used: &Value| {
        let mut declared = ours.items("/metadata/dependencies").iter();
        declared.any(|dependency| dependency["version"] == used["version"])
    };
    [
        ("templates", differ("/templates")),
        ("files", differ("/files")),
        ("default values", !is_within(&own, &theirs) || !(has_subcharts || is_within(&theirs, &own))),
        ("dependencies", !stored.items("/metadata/dependencies").iter().all(is_current)),
    ]
    .into_iter()
    .find_map(|(part, differs)| differs.then_some(part))
}

fn files<'a>(chart: &'a Value, list: &str) -> BTreeMap<&'a str, &'a str> {
    chart.items(list).iter().map(|file| (file.text("/name"), file.text("/data"))).collect()
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, field)| is_within(field, &whole[key])),
        _ => part == whole,
    }
}
