//! `lookup`, with a cluster and without.

use serde_json::{Value, json};
use windlass_chart::{Capabilities, Dialect, Error, ErrorKind, Lookup, RenderRequest, Rendered, UserValues};

use crate::{Files, objects, release};

struct OneSecret;

impl Lookup for OneSecret {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, String> {
        match [api_version, kind, namespace, name] {
            ["v1", "Secret", "default", "db"] => Ok(Some(json!({"metadata": {"generation": 21_600_000}}))),
            [_, _, "default", _] => Ok(None),
            _ => Err("forbidden".into()),
        }
    }
}

fn render(arguments: &str, lookup: Option<&dyn Lookup>) -> Result<Rendered, Error> {
    let template = format!(
        r#"found: '{{{{ lookup "v1" "Secret" {arguments} | dig "metadata" "generation" "nothing" }}}}'"#
    );
    let values = UserValues::default();
    let capabilities = Capabilities::offline(Dialect::Helm4, None, &[])?;
    Files::template(&template)
        .load()?
        .render(&RenderRequest { lookup, ..RenderRequest::new(release(), &values, &capabilities) })
}

#[test]
fn an_object_is_found_with_its_integers_and_a_missing_one_is_empty() {
    for (arguments, found) in [(r#""default" "db""#, "21600000"), (r#""default" "other""#, "nothing")] {
        let rendered = render(arguments, Some(&OneSecret)).unwrap();

        assert_eq!((objects(&rendered), rendered.warnings), (vec![json!({"found": found})], vec![]));
    }
}

#[test]
fn a_refusal_fails_the_render() {
    let error = render(r#""kube-system" "db""#, Some(&OneSecret)).unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Lookup);
    assert!(error.to_string().contains("forbidden"), "{error}");
}

#[test]
fn without_a_cluster_nothing_is_found_and_a_warning_says_so() {
    let rendered = render(r#""default" "db""#, None).unwrap();

    assert_eq!(objects(&rendered), [json!({"found": "nothing"})]);
    assert_eq!(rendered.warnings, ["the chart calls lookup, which finds nothing without a cluster"]);
}
