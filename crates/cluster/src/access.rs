//! Rights that no request of their own would test.

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::json;

use crate::{Actor, Address, ApiError, Resource};

impl Actor {
    /// Whether this identity has a verb on an object, which need not exist.
    pub async fn may(&self, verb: &str, address: &Address) -> Result<bool, ApiError> {
        let Address { resource, namespace, name } = address;
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace, "name": name,
        }}});
        let reviews = Resource::of::<SelfSubjectAccessReview>().at("", "");
        Ok(self.create(&reviews, &review, "windlass").await?["status"]["allowed"] == true)
    }
}
