//! `Repository`: keep this chart repository's catalogue current.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{DNS_SUBDOMAIN, is_default};
use crate::{Conditions, Duration, Identity, Reason};

/// Where the repository is, how to log in to it, and how often to look.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Repository",
    doc = "Keeps the catalogue of a chart repository current.",
    namespaced,
    category = "windlass",
    shortname = "repo",
    status = "RepositoryStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "URL", type_ = "string", json_path = ".status.catalogue.url"),
    printcolumn(name = "Charts", type_ = "integer", json_path = ".status.catalogue.charts"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Last sync", type_ = "date", json_path = ".status.history[0].time"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct RepositorySpec {
    /// `https://HOST/PATH` or `http://HOST/PATH`, where `index.yaml` is; `oci://HOST/PATH`, which is a chart or
    /// has charts directly below it; or `s3://HOST/BUCKET/PREFIX`.
    #[schemars(length(max = 2048))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^\\\\s*(?i:https?|oci|s3)://.')",
        "message": "must start with https://, http://, oci:// or s3://"
    }]))]
    pub url: String,
    /// The time between syncs, raised to the operator's floor (3m by default). Without it, or at `0s`, the
    /// repository is synced once, and then only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// A Secret in this namespace, with any of: `username` and `password`; `token`; `.dockerconfigjson`;
    /// `tls.crt` and `tls.key`; `ca.crt`; `accessKeyID`, `secretAccessKey` and `sessionToken`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// The service account that reads the Secret. By default the requester does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,
    /// For `oci://`: the charts to list. Without it they come from the registry's catalogue, if it has one,
    /// and from what Releases ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(min = 1, max = 253)))]
    pub charts: Vec<String>,
    /// For `s3://`: the region. By default it is read from an AWS host name, or is `us-east-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub region: Option<String>,
    /// For `oci://` and `s3://`: use HTTP without TLS.
    #[serde(default, rename = "plainHTTP", skip_serializing_if = "is_default")]
    pub plain_http: bool,
    /// Accept any server certificate.
    #[serde(default, rename = "insecureSkipTLSVerify", skip_serializing_if = "is_default")]
    pub insecure_skip_tls_verify: bool,
    /// Send the credentials to the host in a chart's own URL too, not only to the repository's. They never follow a
    /// redirect to another host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_credentials: bool,
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
}

/// How syncing has gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryStatus {
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true while the last sync succeeded.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// What the last successful sync found. A failed one leaves it as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalogue: Option<Catalogue>,
    /// What the last sync started from. A difference from the present forces another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempt: Option<SyncInputs>,
    /// The last ten syncs, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<SyncResult>,
}

/// A summary of an index. The index itself is in the operator's store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Catalogue {
    /// Where it came from, without credentials or query.
    pub url: String,
    /// The generation of the spec that it was synced for.
    pub generation: i64,
    /// The digest of its stored form.
    pub digest: String,
    /// How many charts it has.
    pub charts: usize,
    /// How many versions they have in all.
    pub versions: usize,
    /// How many entries were left out as invalid.
    pub skipped: usize,
    /// The server's `ETag`, for the next request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    /// The server's `Last-Modified`, for the next request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified: Option<String>,
    /// Whether the Chart objects have caught up with it. Releases do not wait for that.
    pub listed: bool,
}

/// All that forces a sync by changing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncInputs {
    /// The generation of the spec.
    pub generation: i64,
    /// The value of the annotation `windlass.dev/sync`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request: String,
    /// The resource version of the Secret.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub secret_version: String,
}

/// One sync.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncResult {
    /// When it ended.
    pub time: MicroTime,
    /// `Synced`, or why it failed.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What it found, or what went wrong, cut to 512 characters.
    pub message: String,
}

impl Repository {
    /// Who reads its Secret.
    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&self.metadata, self.spec.service_account_name.as_deref())
    }
}
