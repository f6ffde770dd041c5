//! The chart in a record. It is most of the record, so those that are in memory at once share one copy.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

static IN_USE: Mutex<Vec<Weak<Value>>> = Mutex::new(Vec::new());

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct StoredChart(Arc<Value>);

impl From<Value> for StoredChart {
    fn from(chart: Value) -> Self {
        let mut in_use = IN_USE.lock();
        in_use.retain(|other| other.strong_count() > 0);
        // Metadata tells most charts apart, and is short.
        let is_same = |other: &Arc<Value>| other["metadata"] == chart["metadata"] && **other == chart;
        if let Some(same) = in_use.iter().filter_map(Weak::upgrade).find(is_same) {
            return Self(same);
        }
        let first = Arc::new(chart);
        in_use.push(Arc::downgrade(&first));
        Self(first)
    }
}

impl Deref for StoredChart {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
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

        let [read, other] = ["a", "b"].map(|it| StoredChart::deserialize(chart(it)).unwrap());

        assert!(Arc::ptr_eq(&rendered.0, &read.0));
        assert_eq!(json!(other), chart("b"));
    }
}
