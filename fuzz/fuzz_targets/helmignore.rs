//! The `.helmignore` of a small chart.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;

static CHART: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().expect("a temporary folder");
    fs::create_dir(folder.path().join("templates")).expect("a folder");
    for name in ["Chart.yaml", "templates/a.yaml", "é[1].txt"] {
        fs::write(folder.path().join(name), "{apiVersion: v2, name: a, version: 1.0.0}").expect("a file");
    }
    folder
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fs::write(CHART.path().join(".helmignore"), input).expect("a file");
    let _ = windlass_chart::Chart::from_dir(CHART.path());
});
