//! Bundles from plain YAML and rendered files, and their manifest text.

use serde_json::json;
use windlass_bundle::{Bundle, DeletePolicy, Document, HookEvent, uninstall_rank};
use windlass_template::Dialect;

fn kinds(documents: &[Document]) -> Vec<&str> {
    documents.iter().map(|document| document.kind.as_str()).collect()
}

#[test]
fn plain_yaml_is_sorted_and_its_hooks_are_split_out() {
    let text = "\u{feff}# only a comment\n---\napiVersion: v1\nkind: Widget\n--- # next\napiVersion: v1\nkind: List\n\
        items:\n- {apiVersion: v1, kind: Service}\n- {apiVersion: v1, kind: Secret}\n---\napiVersion: batch/v1\n\
        kind: Job\nmetadata:\n  name: migrate\n  annotations:\n    helm.sh/hook: Pre-Install, test-success\n    \
        helm.sh/hook-weight: -5\n    helm.sh/hook-delete-policy: hook-failed,never\n";

    let bundle = Bundle::from_yaml("manifests", &text.replace('\n', "\r\n")).unwrap();

    assert_eq!(kinds(&bundle.manifest), ["Secret", "Service", "Widget"]);
    let hook = &bundle.hooks[0];
    assert_eq!((hook.name.as_str(), hook.weight), ("migrate", -5));
    assert_eq!(hook.events, [HookEvent::PreInstall, HookEvent::Test]);
    assert_eq!(hook.delete_policies, [DeletePolicy::HookFailed, DeletePolicy::Other("never".into())]);
}

#[test]
fn errors_give_the_line_in_the_users_text() {
    let error =
        |rest: &str| Bundle::from_yaml("app", &format!("apiVersion: v1\nkind: A\n---\n{rest}")).unwrap_err();

    assert_eq!(
        error("kind: B\na: b: c").to_string(),
        "app: line 5: mapping values are not allowed in this context"
    );
    assert_eq!(error("\nkind: B").to_string(), "app: line 5: the object has no apiVersion");
    assert_eq!(error("just words").to_string(), "app: line 4: expected a mapping, found a string");
}

#[test]
fn json_is_accepted_with_its_own_escapes() {
    let text = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"A\", \"url\": \"a\\/b\\ud83d\\ude00\"\n}";

    let objects = Bundle::from_yaml("app", text).unwrap().manifest[0].objects().unwrap();

    assert_eq!(objects, [json!({"apiVersion": "v1", "kind": "A", "url": "a/b😀"})]);
}

#[test]
fn a_manifest_parses_back_to_its_documents() {
    let files =
        [("c/templates/a.yaml", "kind: Pod\n---\n---\nkind: Secret\n\n"), ("c/templates/b.yaml", "# empty")];
    for dialect in [Dialect::Helm3, Dialect::Helm4] {
        let bundle = Bundle::from_rendered(files, dialect, |_| {}).unwrap();

        assert_eq!(kinds(&bundle.manifest), ["Secret", "Pod", ""]);
        assert_eq!(Bundle::parse_manifest(&bundle.manifest_text()).unwrap(), bundle.manifest);
    }
}

#[test]
fn an_object_survives_being_written_as_a_document() {
    let object = json!({"apiVersion": "v1", "kind": "A", "n": 10_000_000, "s": "1e3", "z": "a\n---\nb\n\n"});

    assert_eq!(Document::from_object("a.yaml", &object).objects().unwrap(), [object]);
}

#[test]
fn uninstall_removes_services_before_workloads_and_unlisted_kinds_last() {
    let mut kinds = ["Widget", "Namespace", "CronJob", "Service", "Gadget", "IngressClass", "Ingress"];

    kinds.sort_by_key(|kind| uninstall_rank(kind));

    assert_eq!(kinds, ["Ingress", "IngressClass", "Service", "CronJob", "Namespace", "Gadget", "Widget"]);
}
