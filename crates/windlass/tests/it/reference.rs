//! The reference pages are made from the code, and must be current.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use windlass_cluster::Object;

use crate::harness::succeed;

const UPDATE: &str = "WINDLASS_UPDATE_REFERENCE";
const REGENERATE: &str = "`WINDLASS_UPDATE_REFERENCE=1 cargo test-fast reference::`";
/// Fields whose types are Kubernetes' own, and are described there.
const BORROWED: [&str; 8] = [
    "conditions",
    "env",
    "envFrom",
    "hostAliases",
    "podSecurityContext",
    "resources",
    "securityContext",
    "tolerations",
];

fn assert_current(page: &str, title: &str, body: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference").join(page);
    let text = format!("# {title}\n\nThis page is made from the code, by {REGENERATE}.\n{body}");
    if std::env::var_os(UPDATE).is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &text).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    let first = stored.lines().zip(text.lines()).find(|(stored, made)| stored != made);
    assert!(stored == text, "docs/reference/{page} is out of date, first at {first:?}: run {REGENERATE}");
}

#[test]
fn the_page_of_resources_is_current() {
    let crds = windlass_api::crds();
    let kinds = crds.iter().map(|crd| crd.text("/spec/names/kind"));
    let links: Vec<_> = kinds.map(|kind| format!("[{kind}](#{})", kind.to_lowercase())).collect();
    let mut page = format!("\n{}\n", links.join(" · "));
    for crd in &crds {
        let version = &crd["spec"]["versions"][0];
        let kind = crd.text("/spec/names/kind");
        let schema = &version["schema"]["openAPIV3Schema"];
        let scope = if crd["spec"]["scope"] == "Cluster" { "cluster-scoped" } else { "namespaced" };
        let api = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
        writeln!(page, "\n## {kind}\n\n`{api}`, {scope}. {}", schema.text("/description")).unwrap();
        page.push_str("\n| Field | Type | |\n|---|---|---|\n");
        describe_fields(&mut page, "", schema);
    }
    assert!(page.contains("`Rollback`, the default"), "an optional enum field has lost its own description");
    assert_current("resources.md", "Resources", &page);
}

fn describe_fields(page: &mut String, prefix: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required =
            if schema.items("/required").contains(&name.as_str().into()) { ", required" } else { "" };
        let description = field.text("/description").replace('|', r"\|");
        writeln!(page, "| `{prefix}{name}` | {}{required} | {description} |", type_of(field)).unwrap();
        if !BORROWED.contains(&name.as_str()) {
            match field.get("items") {
                Some(item) => describe_fields(page, &format!("{prefix}{name}[]."), item),
                None => describe_fields(page, &format!("{prefix}{name}."), field),
            }
        }
    }
}

fn type_of(field: &Value) -> String {
    let choices: Vec<_> =
        field.items("/enum").iter().filter_map(Value::as_str).map(|variant| format!("`{variant}`")).collect();
    match (field.text("/type"), field.get("additionalProperties")) {
        _ if !choices.is_empty() => choices.join(" or "),
        ("array", _) => format!("list of {}", type_of(&field["items"])),
        ("object", Some(entry)) => format!("map of {}", type_of(entry)),
        ("", _) if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        ("", _) => "any".into(),
        (plain, _) => plain.into(),
    }
}

#[test]
fn the_page_of_commands_is_current() {
    let mut page = String::new();
    describe_command(&mut page, &[]);
    assert_current("commands.md", "Commands", &page);
}

fn describe_command(page: &mut String, words: &[&str]) {
    // The help shows the values of the variables that flags fall back on.
    let help = succeed(Command::new(env!("CARGO_BIN_EXE_windlass")).env_clear().args(words).arg("--help"));
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    writeln!(
        page,
        "\n## {}\n\n```text\n{}\n```",
        [&["windlass"], words].concat().join(" "),
        lines.join("\n")
    )
    .unwrap();
    let listed =
        lines.iter().skip_while(|line| **line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        describe_command(page, &[words, &[name]].concat());
    }
}
