//! Generates small templates, called probes, and compares what we make of each with what Helm does.
//!
//! `WINDLASS_TEST_SEED` chooses other probes, and `WINDLASS_TEST_SCALE` multiplies their number.

mod calls;
mod language;
mod notations;
mod secrets;
mod structures;

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use windlass_template::{Dialect, Options};
use windlass_testkit::tools;

const VALUES: &str = r#"
text: hello world
empty: ""
digits: "42"
count: 3
zero: 0
half: 2.5
big: 10000000
"on": true
"off": false
list: [b, a, 3, null, b, ""]
none: []
rows: [{name: a, port: 80}, {name: b, tags: [x, z]}, {}]
map: {a: 1, b: {c: two, d: [1, 2], e: {}}, f: "", g: false, h: [null]}
other: {a: {z: 1}, b: {c: "", d: [], e: {k: v}, i: 0}, f: [1], g: true, h: text}
blank: {}
"#;

/// Helm stops at the first error, so each probe that we refuse costs a process. This many are checked.
const REFUSALS: usize = 25;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn letter(rng: &mut Rng, choices: &str) -> char {
    rng.choice(choices.chars().collect::<Vec<_>>()).unwrap()
}

/// Up to `most` choices, run together.
fn mix(rng: &mut Rng, choices: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, choices)).collect()
}

/// A Go string literal.
fn literal(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

/// Compares `count` probes from a generator, which is also given the number of each.
fn compare(dialect: Dialect, count: usize, mut generate: impl FnMut(&mut Rng, usize) -> String) {
    let scale = setting("WINDLASS_TEST_SCALE", 1);
    let mut rng = Rng::with_seed(setting("WINDLASS_TEST_SEED", 0) as u64 * 2 + dialect as u64);
    let mut probes: Vec<_> = (0..count * scale).map(|number| generate(&mut rng, number)).collect();
    probes.sort();
    probes.dedup();
    rng.shuffle(&mut probes);

    let mut rendered = Vec::new();
    let mut refused = Vec::new();
    for probe in &probes {
        match crate::render_files(&[("probe", probe)], VALUES, Options { dialect, ..Options::default() }) {
            Ok((text, _)) => rendered.push((probe.as_str(), text)),
            Err(error) => refused.push((probe.as_str(), error)),
        }
    }
    assert!(rendered.len() > probes.len() / 4, "only {} of {} probes render", rendered.len(), probes.len());

    let mut differences: Vec<_> =
        rendered.chunks(2000).flat_map(|batch| differences(dialect, batch.to_vec())).collect();
    // The first of each wording come first, so that rare kinds of refusal are checked too.
    let mut wordings = HashSet::new();
    let wording = |message: &str| message.split('"').next().unwrap().replace(char::is_numeric, "");
    refused.sort_by_cached_key(|(_, error)| !wordings.insert(wording(error.message())));
    for (probe, error) in refused.iter().take(REFUSALS * scale) {
        if let Ok(texts) = helm(dialect, &[probe]) {
            differences
                .push(format!("{probe}\n  helm: {:?}\n  ours: {error}", String::from_utf8_lossy(&texts[0])));
        }
    }
    differences.sort_by_key(String::len);
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
}

/// Where Helm disagrees with what we rendered.
fn differences(dialect: Dialect, mut batch: Vec<(&str, Vec<u8>)>) -> Vec<String> {
    let show = |text: &[u8]| format!("{:?}", String::from_utf8_lossy(text));
    let mut found = Vec::new();
    while found.len() < 10 {
        match helm(dialect, &batch.iter().map(|(probe, _)| *probe).collect::<Vec<_>>()) {
            Ok(texts) => {
                let unequal = batch.iter().zip(&texts).filter(|((_, ours), theirs)| ours != *theirs);
                found.extend(unequal.map(|((probe, ours), theirs)| {
                    format!("{probe}\n  helm: {}\n  ours: {}", show(theirs), show(ours))
                }));
                break;
            }
            Err(complaint) => {
                let culprit =
                    complaint.split("/_").nth(1).and_then(|rest| rest.split('.').next()?.parse().ok());
                let (probe, ours) = batch.remove(culprit.unwrap_or_else(|| panic!("{complaint}")));
                found.push(format!(
                    "{probe}\n  helm: {}\n  ours: {}",
                    complaint.trim().lines().last().unwrap(),
                    show(&ours)
                ));
            }
        }
    }
    found
}

/// Runs the probes as one chart, each with a copy of the values.
fn helm(dialect: Dialect, probes: &[&str]) -> Result<Vec<Vec<u8>>, String> {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: probes, version: 1.0.0}");
    write("values.yaml", VALUES);
    let mut driver = String::new();
    for (number, probe) in probes.iter().enumerate() {
        write(&format!("templates/_{number}.tpl"), probe);
        let call = format!(r#"include "probes/templates/_{number}.tpl" (dict "Values" (deepCopy .Values))"#);
        writeln!(driver, r#"#={{{{ {call} | replace "<no value>" "" | b64enc }}}}"#).unwrap();
    }
    write("templates/driver.yaml", &(driver + "kind: Probes\n"));

    let binary = if dialect == Dialect::Helm3 { tools::helm3() } else { tools::helm4() }.unwrap();
    let output = Command::new(binary)
        .arg("template")
        .arg(chart.path())
        .env("TZ", "UTC")
        .env("KUBECONFIG", "/dev/null")
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr)
            .replace("Use --debug flag to render out invalid YAML", ""));
    }
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    let texts: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("#="))
        .map(|text| BASE64_STANDARD.decode(text).unwrap())
        .collect();
    assert_eq!(texts.len(), probes.len());
    Ok(texts)
}
