//! Repositories in a bucket.

use serde_json::json;
use windlass_api::Reason;
use windlass_source::{SyncHints, Synced};
use windlass_testkit::ObjectStorage;

use crate::{archive, download, index_of, remote, sync};

#[tokio::test]
async fn a_bucket_is_read_with_its_keys_and_not_without() {
    let storage = ObjectStorage::start().unwrap();
    let plugin_link = format!("s3://{}/our team/web-2.0.0.tgz", ObjectStorage::BUCKET);
    let links = [("1.0.0+b7", "web-1.0.0+b7.tgz"), ("2.0.0", &plugin_link)];
    storage.put("our team/index.yaml", index_of(&links)).unwrap();
    for (version, _) in links {
        storage.put(&format!("our team/web-{version}.tgz"), archive("web", version)).unwrap();
    }
    let spec = json!({"url": storage.url("our team"), "plainHTTP": true});
    let with_key =
        |key| remote(spec.clone(), &[("accessKeyID", ObjectStorage::KEY_ID), ("secretAccessKey", key)]);
    let bucket = with_key(ObjectStorage::SECRET_KEY);

    for (version, _) in links {
        assert_eq!(download(&bucket, "web", version).await.unwrap(), archive("web", version));
    }
    let Ok(Synced::Read(_, validators)) = bucket.sync(&SyncHints::default()).await else {
        panic!("nothing was read")
    };
    assert!(matches!(
        bucket.sync(&SyncHints { validators, ..SyncHints::default() }).await,
        Ok(Synced::Unchanged)
    ));
    for other_user in [with_key("wrong"), remote(spec.clone(), &[])] {
        assert_eq!(sync(&other_user).await.unwrap_err().reason, Reason::Unauthorized);
    }
}
