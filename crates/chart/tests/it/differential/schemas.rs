//! `values.schema.json`. Each probe is a subchart, and both sides say which subcharts fail.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Case, generate, pick};
use crate::{DIALECTS, Files};

const DRAFTS: [&str; 4] = [
    "http://json-schema.org/draft-06/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
];
const KEYS: [&str; 3] = ["a", "b", "ab"];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
#[rustfmt::skip]
const FORMATS: [&str; 16] = [
    "date", "date-time", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uri-reference", "uuid",
    "regex", "json-pointer", "semver", "uri-template", "unheard-of",
];
#[rustfmt::skip]
const TEXTS: [&str; 24] = [
    "", "a", "ab", "é1", "2024-02-29", "2023-02-29", "2024-01-02T03:04:05+01:00", "03:04:05Z", "P1DT2H", "a@b.c",
    "a..b@c", "a-.b", "10.0.0.1", "10.0.0.01", "::1", "https://a/b?c#d", "http://a b/", "a:b%zz", "/a~1", "(", "1.2.3-a",
    "{a}/b", "123e4567-e89b-12d3-a456-426614174000", "http://a:port/",
];

fn value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 10 }) {
        0 => rng.bool().into(),
        1 | 2 => json!([0, 1, 2, 3, 0.3, 1.5, -1])[rng.usize(..7)].clone(),
        3 | 4 => pick(rng, &TEXTS).into(),
        5 | 6 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (pick(rng, &KEYS), value(rng, depth - 1))).collect(),
    }
}

fn schema(rng: &mut Rng, depth: usize) -> Value {
    if rng.u8(..10) == 0 {
        return rng.bool().into();
    }
    (0..rng.u8(1..4))
        .map(|_| if depth > 0 && rng.bool() { applicator(rng, depth - 1) } else { assertion(rng) })
        .collect()
}

fn assertion(rng: &mut Rng) -> (&'static str, Value) {
    #[rustfmt::skip]
    let counts = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"];
    match rng.u8(..12) {
        0 => ("type", pick(rng, &TYPES).into()),
        1 => ("type", json!(TYPES[rng.usize(..4)..rng.usize(5..8)])),
        2 => ("enum", json!([value(rng, 1), null])),
        3 => ("const", value(rng, 0)),
        4 => (pick(rng, &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]), rng.u8(..3).into()),
        5 => ("multipleOf", json!([0.1, 0.5, 2])[rng.usize(..3)].clone()),
        6 => (pick(rng, &counts), rng.u8(..3).into()),
        7 => ("pattern", pick(rng, &["^a", "\\d$", "^\\pL+$"]).into()),
        8 => ("uniqueItems", true.into()),
        9 => ("required", json!([pick(rng, &KEYS)])),
        10 => (pick(rng, &["dependencies", "dependentRequired"]), json!({"a": ["b"]})),
        _ => ("format", pick(rng, &FORMATS).into()),
    }
}

fn applicator(rng: &mut Rng, depth: usize) -> (&'static str, Value) {
    #[rustfmt::skip]
    let single = [
        "not", "if", "if", "then", "else", "items", "contains", "additionalProperties", "propertyNames",
        "unevaluatedProperties", "unevaluatedItems",
    ];
    match rng.u8(..8) {
        0..3 => (pick(rng, &single), schema(rng, depth)),
        3 | 4 => (
            pick(rng, &["allOf", "anyOf", "oneOf", "prefixItems"]),
            json!([schema(rng, depth), schema(rng, depth)]),
        ),
        5 => ("$ref", "#/definitions/shared".into()),
        _ => {
            let keyword = pick(rng, &["properties", "patternProperties", "dependentSchemas", "dependencies"]);
            (keyword, json!({pick(rng, &KEYS): schema(rng, depth)}))
        }
    }
}

/// A schema and the values to check against it.
fn probe(rng: &mut Rng) -> [Value; 2] {
    let (rule, value) = match rng.u8(..3) {
        0 => (json!({"format": pick(rng, &FORMATS)}), pick(rng, &TEXTS).into()),
        _ => (schema(rng, 2), value(rng, 2)),
    };
    let shared: Value = [assertion(rng)].into_iter().collect();
    let schema =
        json!({"$schema": pick(rng, &DRAFTS), "properties": {"it": rule}, "definitions": {"shared": shared}});
    [schema, json!({"it": value})]
}

/// The numbers of the probes that a refusal names, each at the start of a line.
fn failed(outcome: Result<String, String>) -> BTreeSet<usize> {
    let number =
        |line: &str| line.trim_start().strip_prefix("probe")?.split([':', '.', ' ']).next()?.parse().ok();
    outcome.unwrap_err().lines().filter_map(number).collect()
}

#[test]
fn schemas_accept_and_refuse_what_they_do_in_helm() {
    for dialect in DIALECTS {
        for probes in generate(dialect, 1000, probe).chunks(500) {
            let files = probes.iter().enumerate().fold(
                Files::named("app", ""),
                |chart, (number, [schema, values])| {
                    let name = format!("probe{number}");
                    let subchart = Files::named(&name, "").with("values.schema.json", schema.to_string());
                    chart.with_subchart(&name, subchart.with("values.yaml", values.to_string()))
                },
            );
            let case = Case::new(files);
            let helms = failed(case.helms(dialect));
            let ours = failed(case.ours(dialect));

            let describe = |&number: &usize| {
                let [schema, values] = &probes[number];
                let who = if ours.contains(&number) { "we" } else { "Helm" };
                format!("only {who} refused {values} under {schema}")
            };
            let differences: Vec<_> = helms.symmetric_difference(&ours).map(describe).collect();
            assert!(differences.is_empty(), "{dialect:?}:\n{}", differences.join("\n"));
            assert!(
                (probes.len() / 10..probes.len() * 9 / 10).contains(&ours.len()),
                "{} refused",
                ours.len()
            );
        }
    }
}
