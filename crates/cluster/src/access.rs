//! Access reviews, for verbs that no ordinary request tests, such as `use` and `approve`.

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::json;

use crate::{Address, ApiError, Client, Resource};

impl Client {
    /// Whether this identity has a verb on an object, which need not exist. As in a role, a resource's plural
    /// may name a subresource: `pods/eviction`.
    pub async fn may(&self, verb: &str, address: &Address) -> Result<bool, ApiError> {
        let Address { resource, namespace, name } = address;
        let (plural, subresource) = resource.plural.split_once('/').unwrap_or((&resource.plural, ""));
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": resource.group, "resource": plural, "subresource": subresource,
            "namespace": namespace, "name": name,
        }}});
        let reviews = Resource::of::<SelfSubjectAccessReview>().at("", "");
        Ok(self.create(&reviews, &review, "windlass").await?["status"]["allowed"] == true)
    }
}
