//! Converts a Repo, or a HelmRepo of KubeSphere 3, to a Repository and a Secret with its credentials.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use windlass_api::Repository;
use windlass_api::repository::{RepositorySpec, SecretRef};

use crate::Diagnostic;
use crate::field::Field;
use crate::objects::{Conversion, SourceObject, repository_url};

/// The keys of KubeSphere's credentials, which a Repository's Secret uses too.
const CREDENTIALS: [&str; 4] = ["username", "password", "accessKeyID", "secretAccessKey"];
const MIN_SYNC_PERIOD: u32 = 180;

pub(in crate::objects) fn repository(
    conversion: &mut Conversion,
    object: &SourceObject,
) -> Result<(), Diagnostic> {
    let source = object.spec()?;
    let metadata = object.metadata()?;
    let url = repository_url(&source.require("url")?)?;
    let period = source.read("syncPeriod", Field::number::<u32>)?.filter(|seconds| *seconds > 0);
    let mut spec = RepositorySpec {
        interval: period
            .map(|seconds| windlass_api::Duration(Duration::from_secs(seconds.max(MIN_SYNC_PERIOD).into()))),
        // KubeSphere uses TLS for S3 only if the host name looks like Amazon's.
        plain_http: url.starts_with("s3://") && !url.starts_with("s3://s3."),
        url,
        ..RepositorySpec::default()
    };
    let credential = source.read("credential", |field| field.mapping().cloned())?;
    match credential
        .as_ref()
        .map(|field| field.read("insecureSkipTLSVerify", Field::boolean))
        .transpose()?
        .flatten()
    {
        Some(skips) => spec.insecure_skip_tls_verify = skips,
        None if spec.plain_http || spec.url.starts_with("http://") => {}
        None => source
            .require("url")?
            .warn("its certificate is now checked, which KubeSphere does only when told to"),
    }
    if let Some(credential) = credential {
        let name = format!("{}-login", object.name);
        let mut data = BTreeMap::new();
        for key in CREDENTIALS {
            data.extend(credential.text_at(key)?.map(|text| (key.to_owned(), ByteString(text.into()))));
        }
        for (key, ours) in [("certFile", "tls.crt"), ("keyFile", "tls.key"), ("caFile", "ca.crt")] {
            let why = format!(
                "it is a file of KubeSphere's controller: put it in the Repository's Secret as {ours}"
            );
            credential.given(key).inspect(|file| file.warn_unsupported(why));
        }
        if !data.is_empty() {
            conversion.add_secret(&name, object.namespace, data, &credential)?;
            spec.secret_ref = Some(SecretRef { name });
            spec.service_account_name.clone_from(&conversion.options.service_account);
        }
    }
    // This key needs no warning, because increasing it only forces a sync.
    source.get("version");
    source.report_unread(|key| {
        matches!(key, "name" | "description").then_some("a Repository has only its own name")
    });
    conversion.add(&Repository { metadata, spec, status: None }, &object.root)
}
