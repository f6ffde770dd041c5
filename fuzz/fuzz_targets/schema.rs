//! A `values.schema.json`, then the values to check.

#![no_main]

use windlass_chart::{Chart, UserValues};
use windlass_fuzz::{dialect, parts, render_chart};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [schema, values] = parts(input);
    let chart = Chart::from_files([
        ("values.schema.json", schema),
        ("values.yaml", values),
        ("Chart.yaml", b"{apiVersion: v2, name: a, version: 1.0.0}"),
    ]);
    if let Ok(chart) = chart {
        render_chart(&chart, &UserValues::default(), dialect(input));
    }
});
