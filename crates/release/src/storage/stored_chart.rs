//! The chart in a stored release. It is most of the release, so the releases that are in memory share one copy.

use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gzip;

static IN_USE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct StoredChart(Arc<Shared>);

#[derive(Default, Serialize)]
#[serde(transparent)]
struct Shared {
    chart: Value,
    #[serde(skip)]
    prefix: OnceLock<gzip::CompressedPrefix>,
}

impl StoredChart {
    pub(super) fn is_absent(&self) -> bool {
        self.is_null()
    }

    /// A stored release's JSON up to the end of its first field, which is this chart.
    pub(super) fn prefix(&self) -> &gzip::CompressedPrefix {
        self.0
            .prefix
            .get_or_init(|| gzip::CompressedPrefix::of(format!(r#"{{"chart":{}"#, self.0.chart).as_bytes()))
    }
}

impl From<Value> for StoredChart {
    fn from(chart: Value) -> Self {
        let mut in_use = IN_USE.lock();
        in_use.retain(|other| other.strong_count() > 0);
        // Metadata tells most charts apart, and is short.
        let is_same =
            |other: &Arc<Shared>| other.chart["metadata"] == chart["metadata"] && other.chart == chart;
        if let Some(same) = in_use.iter().filter_map(Weak::upgrade).find(is_same) {
            return Self(same);
        }
        let first = Arc::new(Shared { chart, prefix: OnceLock::new() });
        in_use.push(Arc::downgrade(&first));
        Self(first)
    }
}

impl Deref for StoredChart {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.chart
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_charts_that_are_alike_throughout_share_a_copy() {
        let chart = |template| json!({"metadata": {"name": "shared"}, "templates": [template]});
        let rendered = StoredChart::from(chart("a"));

        let [read, other] = ["a", "b"].map(|template| StoredChart::deserialize(chart(template)).unwrap());

        assert!(Arc::ptr_eq(&rendered.0, &read.0));
        assert_eq!(json!(other), chart("b"));
    }
}
