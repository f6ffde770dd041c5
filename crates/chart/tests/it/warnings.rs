//! Where Helm's result surprises, ours is the same and comes with a warning.

use serde_json::json;
use windlass_chart::{Dialect, SetAs, UserValues};

use crate::differential::Case;
use crate::{DIALECTS, Files, objects};

/// `app` over `web` over `probe`, whose default is an HTTP check. `defaults` are those of `app`.
fn nested_probe(defaults: &str, listed: bool) -> Files {
    let needs = |name| {
        if listed { format!("dependencies: [{{name: {name}, version: 1.0.0}}]") } else { String::new() }
    };
    let checked = |chart: Files| {
        chart
            .with("values.yaml", "check: {httpGet: {port: 80}}")
            .with("templates/check.yaml", "{{ toJson .Values.check }}")
    };
    let web = checked(Files::named("web", &needs("probe")))
        .with_subchart("probe", checked(Files::named("probe", "")));
    Files::named("app", &needs("web")).with("values.yaml", defaults).with_subchart("web", web)
}

#[test]
fn a_null_clears_a_subcharts_default_as_in_helm_or_else_warns() {
    let check = json!({"httpGet": null, "exec": "ping"});
    let values = json!({"web": {"check": check, "probe": {"check": check}}});
    let flags =
        "web.check.httpGet=null,web.check.exec=ping,web.probe.check.httpGet=null,web.probe.check.exec=ping";
    for (dialect, listed) in DIALECTS.into_iter().flat_map(|dialect| [(dialect, true), (dialect, false)]) {
        let plain = || Case::new(nested_probe("", listed));
        for case in [
            Case::new(nested_probe(&values.to_string(), listed)),
            Case { values_files: vec![values.to_string()], ..plain() },
            Case { sets: vec![("--set", flags.into())], ..plain() },
        ] {
            assert!(case.assert_same(dialect));

            let rendered = case.render(dialect).unwrap();
            let uncleared =
                objects(&rendered).iter().filter(|check| **check != json!({"exec": "ping"})).count();
            let warnings = rendered.warnings.iter().filter(|text| text.contains("check.httpGet")).count();
            assert_eq!(
                warnings,
                uncleared,
                "{dialect:?}: {:?} for {:?}",
                rendered.warnings,
                objects(&rendered)
            );
        }
    }
}

#[test]
fn values_from_a_resource_render_as_the_same_text_does() {
    let values = json!({"web": {"check": {"httpGet": null, "period": 21_600_000}}});
    let chart =
        nested_probe("", true).with("templates/type.yaml", "a: {{ typeOf .Values.web.check.period }}");

    let from_json = chart.render_with(&UserValues::from_json(&values).unwrap(), |_| {}).unwrap();

    assert_eq!(from_json.bundle, chart.render(&values.to_string()).unwrap().bundle);
    assert_eq!(UserValues::from_json(&values).unwrap().to_json(), values);
}

#[test]
fn a_null_with_nothing_to_clear_is_named() {
    let chart = Files::template("{{ toJson .Values }}").with("values.yaml", "probe: {httpGet: 80}");

    let rendered = chart.render("probe: {httpget: null}").unwrap();

    assert_eq!(
        rendered.warnings,
        ["the null at probe.httpget has no default to remove and stays as a key, as in Helm"]
    );
    assert_eq!(chart.render("probe: {httpGet: null}").unwrap().warnings, [""; 0]);
}

const NUMBER: &str = "{{ $n := .Values.cache.ttl }}uses: '{{ $n }} {{ quote $n }} {{ toYaml $n }} {{ toJson $n }} {{ kindOf $n }}'";

#[test]
fn a_number_that_prints_with_an_exponent_is_named() {
    let rendered = Files::template(NUMBER).render("cache: {ttl: 21600000}").unwrap();

    assert_eq!(objects(&rendered), [json!({"uses": "2.16e+07 \"2.16e+07\" 21600000 21600000 float64"})]);
    let [warning] = &*rendered.warnings else { panic!("{:?}", rendered.warnings) };
    assert!(warning.contains(".Values.cache.ttl prints with an exponent"), "{warning}");
}

#[test]
fn integers_print_as_digits_on_request_or_from_set() {
    let mut values = UserValues::from_yaml("cache: {ttl: 21600000}", Dialect::Helm4).unwrap();
    let on_request = Files::template(NUMBER).render_with(&values, |request| request.integers = true).unwrap();
    values.set("cache.ttl=21600000", SetAs::Typed).unwrap();
    let from_set = Files::template(NUMBER).render_with(&values, |_| {}).unwrap();

    for (rendered, kind) in [(on_request, "float64"), (from_set, "int64")] {
        assert_eq!(
            objects(&rendered),
            [json!({"uses": format!("21600000 \"21600000\" 21600000 21600000 {kind}")})]
        );
        assert_eq!(rendered.warnings, [""; 0]);
    }
}

#[test]
fn what_helm_passes_over_in_silence_is_mentioned() {
    let db = || Files::named("db", "");
    let conditional =
        Files::named("app", "dependencies: [{name: db, version: 1.0.0, condition: db.enabled}]");
    for (chart, values, warning) in [
        (Files::template("metadata: {annotations: {helm.sh/hook: crd-install}}"), "", "unknown event"),
        (conditional.with_subchart("db", db()), "db: {enabled: 'false'}", "db.enabled is not true or false"),
        (db().with("values.yaml", "image: {tag: 1}"), "image: nginx", "image is not a mapping"),
        (
            db().with("values.schema.json", r#"{"$ref": "http://json-schema.org/draft-07/schema#"}"#),
            "",
            "not followed",
        ),
        (Files::named("app", "deprecated: true"), "", "deprecated"),
    ] {
        let warnings = chart.render(values).unwrap().warnings;

        assert!(matches!(&*warnings, [only] if only.contains(warning)), "{warnings:?}");
    }
}
