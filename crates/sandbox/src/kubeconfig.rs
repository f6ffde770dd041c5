//! Self-contained kubeconfigs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::Certificate;
use crate::error::{During, Error};

pub(crate) enum Credentials<'a> {
    Anonymous,
    Certificate(&'a Certificate),
    Token(&'a str),
}

/// The text of a kubeconfig with one context, `sandbox`.
pub(crate) fn text(server: &str, authority_pem: &str, credentials: &Credentials) -> String {
    let encode = |pem: &str| Value::from(BASE64_STANDARD.encode(pem));
    let user = match credentials {
        Credentials::Anonymous => json!({}),
        Credentials::Certificate(Certificate { pem, key_pem }) => {
            json!({"client-certificate-data": encode(pem), "client-key-data": encode(key_pem)})
        }
        Credentials::Token(token) => json!({"token": token}),
    };
    let cluster = json!({"server": server, "certificate-authority-data": encode(authority_pem)});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "current-context": "sandbox",
    });
    format!("{kubeconfig:#}\n")
}

/// A client's configuration from the text of a kubeconfig. It ignores the environment's proxy settings.
pub fn config(text: &str) -> Result<kube::Config, Error> {
    const STEP: &str = "load a kubeconfig";
    let kubeconfig = Kubeconfig::from_yaml(text).during(STEP)?;
    // With everything inline there is nothing for the loader to wait for.
    let loaded =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).now_or_never();
    let mut config = loaded.ok_or("the loader had to wait").during(STEP)?.during(STEP)?;
    config.proxy_url = None;
    Ok(config)
}
