//! New inputs end a render that is under way.

use serde_json::json;
use windlass_release::OutcomeKind;
use windlass_testkit::ProxyAction;
use windlass_testkit::objects::*;

use crate::harness::{Lab, writes};

#[tokio::test]
async fn a_superseded_render_ends_with_no_failure_and_no_write() {
    let (lab, proxy) = Lab::behind_proxy().await;
    lab.publish("any", "1.0.0", &ANY);
    let mut web = lab.release("web");
    let spec = |value| from_chart("any", json!({"objects": [config_map("a", value)]}));
    web.deploy(spec("1")).await;
    let state = web.state();
    let before = writes(&proxy).len();
    // This render never ends by itself, since its lookup gets no answer.
    proxy.set_rule(|request| {
        if request.path.ends_with("/configmaps/slow") { ProxyAction::Hold } else { ProxyAction::Forward }
    });
    web.apply(spec("{{ lookup `v1` `ConfigMap` .Release.Namespace `slow` | len }}"));
    let new_inputs = web.new_inputs();

    let (outcome, ()) = tokio::join!(web.reconcile(), async {
        proxy.stalled().await;
        new_inputs.notify_one();
    });

    assert_eq!(outcome.kind, OutcomeKind::Superseded);
    assert_eq!(web.state(), state);
    assert_eq!(writes(&proxy).len(), before);
    web.deploy(spec("2")).await;
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}
