//! What can be read of a Package without its archive.

use serde::{Deserialize, Serialize};
use windlass_chart::Chart;

/// The files of a chart that `windlass show` prints.
#[derive(Default, Serialize, Deserialize)]
pub struct Preview {
    /// `Chart.yaml`.
    pub chart: Option<String>,
    /// `values.yaml`.
    pub values: Option<String>,
    /// The README.
    pub readme: Option<String>,
}

impl Preview {
    /// Those files of a chart.
    pub fn of(chart: &Chart) -> Self {
        let text = |file: Option<&[u8]>| file.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Self {
            chart: text(chart.file("Chart.yaml")),
            values: text(chart.values_yaml()),
            readme: text(chart.readme()),
        }
    }
}
