//! A chart's dependencies, its values, its subchart's values and the user's.

#![no_main]

use windlass_chart::{Chart, UserValues};
use windlass_fuzz::{dialect, parts, render_chart};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [dependencies, defaults, inner_defaults, given] = parts(input);
    let description = [b"apiVersion: v2\nname: a\nversion: 1.0.0\n", dependencies].concat();
    let chart = Chart::from_files([
        ("Chart.yaml", &*description),
        ("values.yaml", defaults),
        ("templates/a.yaml", b"# {{ list .Values .Chart | toJson }}"),
        ("charts/b/Chart.yaml", b"{apiVersion: v2, name: b, version: 1.0.0}"),
        ("charts/b/values.yaml", inner_defaults),
    ]);
    if let (Ok(chart), Ok(given)) = (chart, UserValues::from_yaml(given, dialect(input))) {
        render_chart(&chart, &given, dialect(input));
    }
});
