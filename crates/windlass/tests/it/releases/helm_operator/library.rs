//! The controller as a library.

use std::sync::Arc;

use parking_lot::Mutex;
use windlass_cluster::Cluster;
use windlass_operator::helm_operator::{self, Callback, Done, Settings, Step, Watch};
use windlass_testkit::objects::config_map;

use super::{GROUP, Project, app};
use crate::harness::{SANDBOX, eventually};

#[tokio::test]
async fn a_callback_follows_each_step_and_its_error_fails_the_reconcile_until_it_succeeds() {
    let project = Project::new().await;
    let calls = Arc::new(Mutex::new(Vec::new()));
    let is_broken = Arc::new(Mutex::new(true));
    let chart = windlass_chart::Chart::from_dir(project.path("any")).unwrap();
    let mut settings = Settings::new(vec![Watch::new(GROUP, "v1", "App", chart)]);
    settings.namespaces = vec![project.namespace.clone()];
    settings.reconcile_period = std::time::Duration::from_millis(50);
    settings.callback = Some(Callback::new({
        let calls = Arc::clone(&calls);
        let is_broken = Arc::clone(&is_broken);
        move |Done { step, release, .. }| {
            calls.lock().push((step, release.revision));
            std::future::ready(if *is_broken.lock() { Err("the register is down".into()) } else { Ok(()) })
        }
    }));
    let called = async |call, times| {
        let count = || calls.lock().iter().filter(|made| **made == call).count();
        eventually(async || (count() >= times).then_some(()).ok_or(format!("{:?}", calls.lock()))).await;
    };

    let steps = async {
        project.apply(app("web", &[config_map("page", "1")])).await;
        assert!(
            project
                .says("App", "web", "ReleaseFailed", "InstallError")
                .await
                .contains("the register is down")
        );
        called((Step::Install, 1), 3).await;
        *is_broken.lock() = false;
        project.settled("App", "web", 1).await;
        called((Step::Reconcile, 1), 1).await;
        project.apply(app("web", &[config_map("page", "2")])).await;
        called((Step::Reconcile, 2), 1).await;
    };
    helm_operator::run(&Cluster::connect(SANDBOX.config()).unwrap(), settings, steps).await.unwrap();

    calls.lock().dedup();
    assert_eq!(
        *calls.lock(),
        [(Step::Install, 1), (Step::Reconcile, 1), (Step::Upgrade, 2), (Step::Reconcile, 2)]
    );
}
