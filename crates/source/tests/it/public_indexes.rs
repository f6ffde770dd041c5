//! Public indexes, against what real Helm makes of them.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;

use bytes::Bytes;
use serde_json::{Value, json};
use windlass_template::yaml;
use windlass_testkit::{WebResponse, WebServer, testing, tools};

use crate::{remote, sync};

/// Name, version and app version.
type Listed = BTreeSet<[String; 3]>;

fn public_indexes() -> Vec<PathBuf> {
    let Some(shared) = testing::shared() else { return Vec::new() };
    let files = std::fs::read_dir(shared.join("indexes")).unwrap().map(|file| file.unwrap().path());
    let files: Vec<_> = files.collect();
    assert!(!files.is_empty());
    files
}

fn text_of(file: &PathBuf) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn serve(index: impl Into<Bytes>) -> WebServer {
    let index = index.into();
    WebServer::start(move |_| WebResponse::ok(index.clone())).unwrap()
}

async fn listed_by_us(server: &WebServer) -> Listed {
    let index = sync(&remote(json!({"url": server.url()}), &[])).await.unwrap();
    let listed = index.charts().flat_map(|(name, listing)| {
        listing
            .entries()
            .map(move |entry| [format!("r/{name}"), entry.version.into(), entry.app_version.into()])
    });
    listed.collect()
}

fn listed_by_helm(server: &WebServer) -> Listed {
    let home = tempfile::tempdir().unwrap();
    let helm = |arguments: &[&str]| {
        let mut helm = Command::new(tools::helm4().unwrap());
        let output = helm.args(arguments).env_clear().env("HOME", home.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    helm(&["repo", "add", "r", &server.url()]);
    let found: Vec<Value> =
        serde_json::from_slice(&helm(&["search", "repo", "--versions", "--devel", "--output=json"])).unwrap();
    let row =
        |entry: &Value| ["name", "version", "app_version"].map(|key| entry[key].as_str().unwrap().to_owned());
    found.iter().map(row).collect()
}

#[track_caller]
fn assert_same(ours: &Listed, helms: &Listed, what: impl std::fmt::Debug) {
    let (extra, missing): (Vec<_>, Vec<_>) =
        (ours.difference(helms).collect(), helms.difference(ours).collect());
    assert!(extra.is_empty() && missing.is_empty(), "{what:?}: extra {extra:?}, missing {missing:?}");
    assert!(!ours.is_empty());
}

#[tokio::test]
async fn every_public_index_lists_what_helm_lists() {
    for file in public_indexes() {
        let server = serve(text_of(&file));

        assert_same(&listed_by_us(&server).await, &listed_by_helm(&server), file);
    }
}

#[tokio::test]
async fn a_public_index_lists_the_same_in_json_with_a_bom_with_crlf_or_compressed() {
    let Some(shared) = testing::shared() else { return };
    let file = shared.join("indexes/open-telemetry.yaml.gz");
    let text = text_of(&file);
    let json = yaml::parse(&text).unwrap().root().to_json();
    let expected = listed_by_helm(&serve(text.clone()));

    for (form, bytes) in [
        ("JSON", json.to_string().into_bytes()),
        ("JSON with a BOM and CRLF", format!("\u{feff}{json:#}").replace('\n', "\r\n").into_bytes()),
        ("a BOM", format!("\u{feff}{text}").into_bytes()),
        ("CRLF", text.replace('\n', "\r\n").into_bytes()),
        ("UTF-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip", std::fs::read(&file).unwrap()),
    ] {
        assert_same(&listed_by_us(&serve(bytes)).await, &expected, form);
    }
}
