//! Repo, and the HelmRepo of KubeSphere 3, as a Repository and the Secret that it logs in with.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use windlass_api::Repository;
use windlass_api::repository::{RepositorySpec, SecretRef};

use crate::Remark;
use crate::field::Field;
use crate::objects::{Conversion, Original, repository_url};

/// A Repository's Secret has the same keys.
const CREDENTIALS: [&str; 4] = ["username", "password", "accessKeyID", "secretAccessKey"];
const SHORTEST_PERIOD: u32 = 180;

pub(in crate::objects) fn repository(conversion: &mut Conversion, original: &Original) -> Result<(), Remark> {
    let source = original.spec()?;
    let metadata = original.metadata()?;
    let url = repository_url(&source.require("url")?)?;
    let period = source.read("syncPeriod", Field::number::<u32>)?.filter(|seconds| *seconds > 0);
    let mut spec = RepositorySpec {
        interval: period
            .map(|it| windlass_api::Duration(Duration::from_secs(it.max(SHORTEST_PERIOD).into()))),
        // KubeSphere uses TLS only for hosts that look like Amazon's.
        plain_http: url.starts_with("s3://") && !url.starts_with("s3://s3."),
        url,
        ..RepositorySpec::default()
    };
    let credential = source.read("credential", |it| it.mapping().cloned())?;
    match credential.as_ref().map(|it| it.read("insecureSkipTLSVerify", Field::switch)).transpose()?.flatten()
    {
        Some(skips) => spec.insecure_skip_tls_verify = skips,
        None if spec.plain_http || spec.url.starts_with("http://") => {}
        None => source
            .require("url")?
            .warn("its certificate is now checked, which KubeSphere does only when told to"),
    }
    if let Some(credential) = credential {
        let name = format!("{}-login", original.name);
        let mut data = BTreeMap::new();
        for key in CREDENTIALS {
            data.extend(credential.text_at(key)?.map(|text| (key.to_owned(), ByteString(text.into()))));
        }
        for (key, ours) in [("certFile", "tls.crt"), ("keyFile", "tls.key"), ("caFile", "ca.crt")] {
            let why = format!(
                "it is a file of KubeSphere's controller: put it in the Repository's Secret as {ours}"
            );
            credential.given(key).inspect(|file| file.leave_out(why));
        }
        if !data.is_empty() {
            conversion.add_secret(&name, original.namespace, data, &credential)?;
            spec.secret_ref = Some(SecretRef { name });
            spec.service_account_name.clone_from(&conversion.options.service_account);
        }
    }
    // Raising it only forces a sync.
    source.get("version");
    source.report_unread(|key| {
        matches!(key, "name" | "description").then_some("a Repository has only its own name")
    });
    conversion.add(&Repository { metadata, spec, status: None }, &original.root)
}
