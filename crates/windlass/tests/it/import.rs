//! `windlass import`, on real files.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use windlass_bundle::Document;
use windlass_cluster::Object;
use windlass_template::yaml;
use windlass_testkit::testing;

/// The group and the warnings, or the error.
fn import(folder: &Path, arguments: &[&str]) -> Result<(Value, String), String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    let output = command
        .current_dir(folder)
        .env_clear()
        .env("TAG", "2")
        .arg("import")
        .args(arguments)
        .output()
        .unwrap();
    let [text, remarks] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() {
        return Ok((Document::new("", &text).unwrap().objects().unwrap().remove(0), remarks));
    }
    assert_eq!((output.status.code(), &*text), (Some(1), ""), "{remarks}");
    Err(remarks)
}

#[test]
fn every_public_file_imports_and_each_key_of_a_service_is_carried_over_or_named() {
    let Some(shared) = testing::shared() else { return };
    let counterparts = [
        ("image", "image"),
        ("command", "args"),
        ("cmd", "command"),
        ("environment", "env"),
        ("envs", "env"),
        ("ports", "ports"),
        ("expose", "ports"),
        ("volumes", "volumes"),
        ("depends_on", "dependsOn"),
        ("healthcheck", "healthCheck"),
        ("health_check", "healthCheck"),
        ("deploy", "resources"),
        ("resources", "resources"),
        ("deployments", "replicas"),
        ("labels", "labels"),
        ("hosts", "hostAliases"),
        ("cap_add", "securityContext"),
    ];
    let files: Vec<_> =
        shared.join("compose").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let (group, warnings) = import(&shared, &[file.to_str().unwrap()]).unwrap();

        let original = yaml::parse(&std::fs::read_to_string(&file).unwrap()).unwrap().root().to_json();
        for (name, source) in original["services"].as_object().unwrap() {
            let service =
                group.items("/spec/services").iter().find(|service| service["name"] == **name).unwrap();
            for (key, value) in source.as_object().unwrap() {
                let is_carried = counterparts.iter().any(|(from, to)| from == key && !service[to].is_null());
                let is_usual = key == "restart" && (value == "always" || value == "unless-stopped");
                let is_named = warnings.contains(&format!("services.{name}.{key}"));
                assert!(is_carried || is_usual || is_named, "{}: {name}.{key}", file.display());
            }
        }
    }
}

#[test]
fn the_command_reads_the_shell_and_the_files_beside_the_project() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("shop");
    std::fs::create_dir(&folder).unwrap();
    let compose = "services:\n  web: {image: '$NAME:$TAG', environment: {DEBUG: no}}\n  api: {build: .}\n";
    std::fs::write(folder.join("compose.yaml"), compose).unwrap();
    std::fs::write(folder.join(".env"), "NAME=web\nTAG=1\n").unwrap();

    let (group, warnings) =
        import(&folder, &["compose.yaml", "--image", "api=api:3", "-n", "team", "--shared"]).unwrap();

    assert_eq!((group.kind(), group.name(), group.namespace()), ("ServiceGroup", "shop", "team"));
    assert_eq!(
        (group.text("/spec/services/0/image"), group.text("/spec/services/1/image")),
        ("web:2", "api:3")
    );
    assert_eq!((group.text("/spec/services/0/env/0/value"), group.text("/spec/placement")), ("no", ""));
    assert_eq!(
        warnings,
        "warning: compose.yaml:3: services.api.build: not carried over: images are not built here\n"
    );
    assert_eq!(import(&folder, &["absent.yaml"]).unwrap_err(), "error: absent.yaml: there is no such file\n");
}
