//! How the values of a user, a chart and its subcharts combine.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use windlass_chart::Dialect;

use super::{Case, generate, mix, pick};
use crate::{DIALECTS, Files};

const DUMP: &str = "values: {{ toJson .Values }}\ndependencies: {{ toJson .Chart.Dependencies }}";
/// The names that a subchart can go by, at each level.
const NAMES: [[&str; 3]; 2] = [["db", "cache", "replica"], ["disk", "probe", "spare"]];

/// Few keys, so that the layers collide.
fn tree(rng: &mut Rng, depth: usize) -> Value {
    let value = |rng: &mut Rng| match rng.u8(..if depth == 0 { 5 } else { 10 }) {
        0 | 1 => Value::Null,
        2 => rng.bool().into(),
        3 => rng.u8(..).into(),
        4 => json!([rng.u8(..), {"a": null}]),
        _ => tree(rng, depth - 1),
    };
    (0..rng.u8(..5)).map(|_| (pick(rng, &["a", "b", "c"]), value(rng))).collect()
}

/// Values for a chart at `level`, with sections for those below it.
fn values(rng: &mut Rng, level: usize) -> Value {
    let mut values = tree(rng, 2);
    if rng.bool() {
        values["global"] = tree(rng, 2);
    }
    match rng.u8(..12) {
        0 | 1 => values["enabled"] = (rng.u8(..3) > 0).into(),
        2 => values["tags"] = json!({pick(rng, &["front", "back"]): rng.bool()}),
        3 | 4 => values["exports"] = json!({"shared": tree(rng, 1)}),
        _ => {}
    }
    for name in NAMES.get(level).into_iter().flatten() {
        if rng.bool() {
            values[name] = if rng.u8(..60) == 0 { Value::Null } else { self::values(rng, level + 1) };
        }
    }
    values
}

fn dependency(rng: &mut Rng, name: &str, alias: Option<&str>) -> Value {
    let mut entry = json!({"name": name, "version": "1.x"});
    if let Some(alias) = alias {
        entry["alias"] = alias.into();
    }
    if rng.bool() {
        entry["condition"] =
            format!("{}.enabled{}", alias.unwrap_or(name), pick(rng, &["", ",a.b", ",global.c"])).into();
    }
    if rng.u8(..3) == 0 {
        entry["tags"] = json!(["front", "back"][..rng.usize(1..3)]);
    }
    match rng.u8(..6) {
        0 => entry["import-values"] = json!(["shared"]),
        1 => {
            entry["import-values"] =
                json!([{"child": pick(rng, &["a", "b.a"]), "parent": pick(rng, &["b", "c.a", "."])}]);
        }
        _ => {}
    }
    entry
}

fn chart_tree(rng: &mut Rng, name: &str, level: usize) -> Files {
    let mut dependencies = Vec::new();
    let mut subcharts = Vec::new();
    if let Some([first, second, alias]) = NAMES.get(level) {
        for &name in &[first, second][..rng.usize(..=2).max(1 - level)] {
            subcharts.push((name, chart_tree(rng, name, level + 1)));
            if rng.u8(..5) > 0 {
                dependencies.push(dependency(rng, name, None));
            }
        }
        if !subcharts.is_empty() && rng.u8(..3) == 0 {
            dependencies.push(dependency(rng, first, Some(alias)));
        }
    }
    let listed = if dependencies.is_empty() {
        String::new()
    } else {
        format!("dependencies: {}", json!(dependencies))
    };
    let chart = Files::named(name, &listed).with("values.yaml", values(rng, level).to_string());
    let chart = chart.with("templates/dump.yaml", DUMP);
    subcharts.into_iter().fold(chart, |chart, (name, subchart)| chart.with_subchart(name, subchart))
}

/// Compares the cases, of which a good part must render.
fn compare(dialect: Dialect, cases: &[Case]) {
    let rendered = cases.iter().filter(|case| case.assert_same(dialect)).count();
    assert!(rendered > cases.len() / 3, "only {rendered} of {} cases render", cases.len());
}

#[test]
fn the_values_of_a_chart_and_its_subcharts_combine_as_in_helm() {
    let case = |rng: &mut Rng| {
        let values_files = (0..rng.u8(..3)).map(|_| values(rng, 0).to_string()).collect();
        Case { values_files, ..Case::new(chart_tree(rng, "app", 0)) }
    };
    for dialect in DIALECTS {
        compare(dialect, &generate(dialect, 40, case));
    }
}

fn assignment(rng: &mut Rng, flag: &str) -> String {
    let path = pick(rng, &["a", "b", "c", "d", "e", "f"]).to_owned()
        + &mix(rng, &[".a", ".b", "[0]", "[2]", "\\.x"], 3);
    #[rustfmt::skip]
    let value = match flag {
        "--set-json" => pick(rng, &["1", "null", "\"a,b\"", "[1, {\"a\": null}]", "{\"b\": 2.5}", " true ", ""]),
        _ => pick(rng, &[
            "x", "", "1", "-1", "+1", "01", "0", "1.5", "21600000", "99999999999999999999", "true", "FALSE", "null",
            "Null", "a\\,b", "a=b", "a\\\\", " é ", "{}", "{1,x,null}", "{a\\,b,}", "[]",
        ]),
    };
    format!("{path}={value}")
}

#[test]
fn the_set_flags_assign_as_in_helm() {
    let template = "values: {{ toJson .Values }}\ntypes: {{ printf \"%#v\" .Values.AsMap | quote }}";
    let case = |rng: &mut Rng| {
        let mut sets = Vec::new();
        for flag in ["--set-json", "--set", "--set-string", "--set-literal"] {
            if rng.bool() {
                let assignments: Vec<_> = (0..rng.u8(1..3)).map(|_| assignment(rng, flag)).collect();
                sets.push((flag, assignments.join(",")));
            }
        }
        let given = if rng.u8(..4) == 0 { tree(rng, 2) } else { Map::new().into() };
        let files = Files::template(template).with("values.yaml", tree(rng, 2).to_string());
        Case { files, values_files: vec![given.to_string()], sets }
    };
    for dialect in DIALECTS {
        compare(dialect, &generate(dialect, 25, case));
    }
}
