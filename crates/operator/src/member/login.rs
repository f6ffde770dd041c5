//! From a MemberCluster's Secret to a login.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::Value;
use windlass_api::{Fault, MemberCluster, Reason};
use windlass_cluster::{Follower, Login, Resource, Scope};

use crate::Context;

/// Cluster API's key, and the other that is common.
const USUAL_KEYS: [&str; 2] = ["value", "kubeconfig"];

/// What is kept of a member between checks.
pub(super) struct Session {
    secret: Follower<()>,
    /// With the kubeconfig and the context that it was made from.
    login: Option<(Login, (String, Option<String>))>,
}

impl Session {
    pub(super) fn new(secret: Follower<()>) -> Self {
        Self { secret, login: None }
    }

    /// The Secret is read each time, so that taking away the right to it ends the login too.
    pub(super) async fn login(&mut self, context: &Context, member: &MemberCluster) -> Result<Login, Fault> {
        context.guard.in_force().map_err(|why| Fault::passing(Reason::GuardMissing, why))?;
        let nobody = "nobody is named to read its Secret as: set spec.serviceAccountName";
        let identity = member.identity().ok_or_else(|| Fault::lasting(Reason::NoIdentity, nobody))?;
        let reference = member.kubeconfig();
        let address = Resource::of::<Secret>().at(&member.namespace().unwrap_or_default(), &reference.name);
        self.secret.follow(&address, Scope::Metadata);
        self.secret.retain(|followed, _| *followed == address);

        let invalid = |problem: String| Fault::lasting(Reason::InvalidCredentials, problem).within(&address);
        let secret = context.cluster.acting_as(&identity).get(&address).await?;
        let secret = secret.ok_or_else(|| Fault { passing: true, ..invalid("it does not exist".into()) })?;
        let source =
            (kubeconfig(&secret, reference.key.as_deref()).map_err(invalid)?, member.spec.context.clone());
        if let Some((login, _)) = self.login.as_ref().filter(|(_, earlier)| *earlier == source) {
            return Ok(login.clone());
        }
        let login = Login::new(&source.0, source.1.as_deref(), context.settings.trust_kubeconfigs).await;
        let login = login.map_err(|error| invalid(error.to_string()))?;
        self.login = Some((login.clone(), source));
        Ok(login)
    }
}

fn kubeconfig(secret: &Value, key: Option<&str>) -> Result<String, String> {
    let data = &secret["data"];
    let encoded = if let Some(key) = key {
        data.get(key).ok_or_else(|| format!("it has no key {key}"))?
    } else {
        let only = data.as_object().filter(|data| data.len() == 1).and_then(|data| data.values().next());
        let usual = USUAL_KEYS.iter().find_map(|key| data.get(key));
        usual.or(only).ok_or("it has neither the key value nor kubeconfig: set spec.secretRef.key")?
    };
    let bytes = BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).unwrap_or_default();
    windlass_template::yaml::decode(&bytes).map(String::from).map_err(|error| error.to_string())
}
