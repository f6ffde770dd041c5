//! A sample of the public charts as an oracle for upgrades and repairs. `cargo xtask e2e charts` checks them all.

use windlass_testkit::oracle::{Findings, Oracle};
use windlass_testkit::testing;

use crate::harness::TestEnv;

const SAMPLE: [&str; 5] =
    ["stefanprodan/podinfo", "bitnami/redis", "bitnami/nginx", "argoproj/argo-rollouts", "goharbor/harbor"];

#[tokio::test]
async fn upgrades_and_repairs_give_the_objects_of_a_fresh_install() {
    let Some(shared) = testing::shared() else { return };
    let env = TestEnv::shared().await;
    let oracle = Oracle::new(env.sandbox).await;
    let mut findings = Findings::default();

    for (chart, seed) in SAMPLE.into_iter().zip(1..) {
        findings += oracle.check(&shared.join(format!("charts/{chart}.tgz")), 12, seed).await;
    }

    assert!(findings.faults.is_empty() && findings.objects >= 20 && findings.edits >= 30, "{findings:#?}");
}
