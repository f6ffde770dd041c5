//! Groups are checked and rendered with no cluster.

#![expect(clippy::unwrap_used, reason = "a failed step should fail its test")]

mod check;
mod render;

use serde_json::Value;
use windlass_api::service_group::Application;

fn application(yaml: &str) -> Application {
    let tree: Value = windlass_template::yaml::parse(yaml).unwrap().root().to_json();
    serde_json::from_value(tree).unwrap()
}
