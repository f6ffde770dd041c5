//! Deleting retained objects when a person asks.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use windlass_api::annotations::PRUNE;
use windlass_api::release::{Retained, State};
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::uninstall_rank;
use windlass_cluster::{Object, Resource, Severity};

use super::{ActionReconciler, Next};
use crate::Requests;
use crate::error::{ActionError, Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::ownership::is_kept;
use crate::objects::{Key, ReleaseContext, defined_by};
use crate::operations::render::Renderer;
use crate::operations::{hooks, retained};
use crate::outcome::some_of;
use crate::request::LIST_PREFIX;

/// How many handled requests are recognized if they come back.
const MAX_REMEMBERED_REQUESTS: usize = 10;

/// Deletes the retained objects that nothing needs, and reports the rest.
pub(crate) struct PruneRetained<'a> {
    pub(crate) request: &'a str,
    /// Is `None` while the inputs are not available.
    pub(crate) renderer: Option<Renderer<'a>>,
}

impl ActionReconciler for PruneRetained<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        let mut objects = release.state.retained.clone();
        let mut refusals = Vec::new();
        if self.request.starts_with(LIST_PREFIX) && !self.request.starts_with(&Requests::prune_of(&objects)) {
            refusals.push("the list of retained objects has changed since it was read".to_owned());
            objects.clear();
        }
        objects.sort_by(|one, other| uninstall_rank(one.kind()).cmp(&uninstall_rank(other.kind())));
        if let Some(needed) = self.needed_by_waiting_change(release).await? {
            let refusal = |object| format!("{object} is not deleted: a waiting change has it again");
            refusals.extend(objects.extract_if(.., |object| needed.contains(object)).map(refusal));
        } else if !objects.is_empty() {
            refusals
                .push("nothing is deleted, since the spec cannot be rendered now and may need it".to_owned());
            objects.clear();
        }
        let mut deleted = Vec::new();
        for object in objects {
            match delete(release, &object).await {
                Ok(()) => deleted.push(object),
                Err(error) if release.should_retry(&error) => return Err(error.into()),
                Err(error) => refusals.push(error.message),
            }
        }
        if !deleted.is_empty() {
            let message = format!("deleted {}", some_of(&deleted, retained::MAX_NAMED, ", "));
            release.record_event(Severity::Normal, Reason::Pruned, &message).await;
        }
        if !refusals.is_empty() {
            release
                .record_event(Severity::Warning, Reason::PruneRefused, &some_of(&refusals, 10, "\n"))
                .await;
        }
        release.state.retained.retain(|object| !deleted.contains(object));
        set_handled(&mut release.state, self.request);
        Ok(Next::Observe)
    }
}

impl PruneRetained<'_> {
    /// The retained objects that a waiting change has again, or `None` if that cannot be known. A change that has
    /// failed does not count, since pruning may be what fixes it.
    async fn needed_by_waiting_change(
        &self,
        release: &mut ManagedRelease<'_>,
    ) -> Result<Option<Vec<Retained>>, ActionError> {
        let Some(renderer) = self.renderer else { return Ok(None) };
        let is_untried = match release.state.history.last() {
            Some(newest) if release.state.failure.is_none() => {
                !renderer.inputs.made(newest, release.storage).await
            }
            _ => false,
        };
        if !is_untried && release.state.plan.is_none() {
            return Ok(Some(Vec::new()));
        }
        match returning_objects(release, renderer).await {
            Err(ActionError::Failed(error)) if error.class() != ErrorClass::Unavailable => Ok(None),
            needed => needed.map(Some),
        }
    }
}

async fn returning_objects(
    release: &mut ManagedRelease<'_>,
    renderer: Renderer<'_>,
) -> Result<Vec<Retained>, ActionError> {
    let revision = renderer.render(release, release.next_revision(), true).await?;
    let manifest = release.context.manifest(&revision.stored, &revision.crds, release.secrets).await?;
    let hooks = hooks::keys(release.context, &revision.stored, &manifest.kinds).await?;
    let objects = release.state.retained.iter();
    Ok(objects.filter(|object| retained::is_returning(object, &manifest, &hooks)).cloned().collect())
}

/// A request that comes with a new spec is from a file, which may be an old export that is meant to bring data back.
/// Such a request is marked as handled, and deletes nothing.
pub(crate) async fn refuse_request_from_file(release: &mut ManagedRelease<'_>, requests: &Requests) {
    let Some(request) = requests.prune.as_ref().filter(|_| requests.spec_changed) else { return };
    if request.starts_with(LIST_PREFIX) || release.state.handled.prune.contains(request) {
        return;
    }
    set_handled(&mut release.state, request);
    if !release.state.retained.is_empty() {
        let message =
            format!("nothing is deleted, since {PRUNE} came with a change to the spec: give it a new value");
        release.record_event(Severity::Warning, Reason::PruneRefused, &message).await;
    }
}

fn set_handled(state: &mut State, request: &str) {
    let handled = &mut state.handled.prune;
    handled.push(request.to_owned());
    handled.drain(..handled.len().saturating_sub(MAX_REMEMBERED_REQUESTS));
}

async fn delete(release: &ManagedRelease<'_>, object: &Retained) -> Result<(), ReconcileError> {
    let context = release.context;
    let Some((address, live)) = retained::find(context, object).await? else { return Ok(()) };
    // In a release that has steps, the annotation only says what an uninstall does.
    let objection = if is_kept(&live) && !context.policy.in_steps {
        Some("it is marked helm.sh/resource-policy: keep".to_owned())
    } else {
        user_of(release, &live).await?.map(|user| format!("{user} still needs it"))
    };
    match objection {
        Some(why) => {
            Err(ReconcileError::terminal(Reason::PruneRefused, format!("{address} is not deleted: {why}")))
        }
        None => context.delete(&address, &live).await,
    }
}

/// Names a running pod, or an object of the release, that would be deleted with a retained object or lose its data.
async fn user_of(release: &ManagedRelease<'_>, live: &Value) -> Result<Option<String>, ReconcileError> {
    let context = release.context;
    let name = live.name();
    let listed =
        |uses: &dyn Fn(&Key) -> bool| release.inventory().into_iter().find(uses).map(|key| key.to_string());
    let namespaces =
        [&context.name.namespace, &context.name.storage_namespace, &context.owner.address.namespace];
    Ok(match (live.group(), live.kind()) {
        ("", "Namespace") if namespaces.iter().any(|namespace| *namespace == name) => {
            Some("the release".to_owned())
        }
        ("", "Namespace") => listed(&|key| key.namespace == name),
        ("", "PersistentVolume") => {
            let claim = &live["spec"]["claimRef"];
            listed(&|key| key.is_claim() && claim["namespace"] == key.namespace && claim["name"] == key.name)
        }
        ("", "PersistentVolumeClaim") => is_mounted(context, live).await?.then(|| "a pod".to_owned()),
        _ => listed(&|key| defined_by(live).any(|kind| kind.group == key.group && kind.kind == key.kind)),
    })
}

async fn is_mounted(context: &ReleaseContext, claim: &Value) -> Result<bool, ReconcileError> {
    let resource = Resource::of::<Pod>();
    let pods = match context.client.list(&resource, claim.namespace(), "").await {
        Err(error) if error.is_forbidden() => {
            context.cluster.own().list(&resource, claim.namespace(), "").await
        }
        other => other,
    };
    let mounts_claim = |pod: &Value| {
        let mut volumes = pod.items("/spec/volumes").iter();
        !pod.is_terminating()
            && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
            && volumes.any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.name())
    };
    Ok(pods?.items("/items").iter().any(mounts_claim))
}
