//! Plans: what applying a resource would do, worked out with dry runs.

mod content;

use serde::Serialize;
use serde_json::Value;
use windlass_api::annotations::LAST_APPLIED;
use windlass_api::release::Approval;
use windlass_api::{Identity, Reason, ReconcileError, Release, ServiceGroup};
use windlass_cluster::{Address, Client, Object};
use windlass_release::{
    Changes, Content, Inputs, ObjectChange, PlannedAction, Policy, Preview, ReleaseReader, Secrets,
};
use windlass_terms::{group, optional, release, version};

use crate::apply::{defines_kind, difference, has_namespace, placed};
use crate::member::owner;
use crate::{Error, ErrorKind, Kind, Session, Subject, Upload, requester};

/// The spec fields that a plan shows through the rendered objects instead, because they may hold a Secret's data.
pub(crate) const INPUTS: [&str; 4] = ["values", "manifests", "patches", "services"];

/// What would be applied together with a resource. A plan reads these in place of the objects in the cluster.
#[derive(Clone, Copy, Default)]
pub struct Beside<'a> {
    /// Objects such as the resource's Namespace, its Repository and its sources of values.
    pub objects: &'a [Value],
    /// The Package that would be pushed for the resource.
    pub upload: Option<&'a Upload>,
}

/// What applying one resource would do.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// The resource's kind.
    pub kind: String,
    /// The resource's namespace, which is empty if it is cluster-scoped.
    pub namespace: String,
    /// The resource's name.
    pub name: String,
    /// The change to the resource itself, if there is one.
    pub resource: Option<ObjectChange>,
    /// The change to its release, if the resource is a Release or a ServiceGroup.
    pub release: Option<ReleasePlan>,
}

/// What would happen to a release.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleasePlan {
    /// The chart and its version. Plain YAML and service groups have none.
    pub chart: Option<String>,
    /// The MemberCluster, if the release is not on this cluster.
    pub cluster: Option<String>,
    /// The user whose rights were used to read the objects and for the dry runs.
    pub planned_as: String,
    /// The revision, and what it does.
    #[serde(flatten)]
    pub preview: Preview,
}

impl Beside<'_> {
    fn secrets(self) -> Secrets {
        let mut secrets = Secrets::default();
        self.objects.iter().for_each(|object| secrets.add_object(object));
        secrets
    }
}

impl Plan {
    fn masked(mut self, secrets: &Secrets) -> Self {
        let of_release = self.release.iter_mut().flat_map(|release| &mut release.preview.changes.objects);
        self.resource.iter_mut().chain(of_release).for_each(|change| change.mask(secrets));
        self
    }

    /// Whether anything would change.
    pub fn has_changes(&self) -> bool {
        self.resource.is_some()
            || self.release.as_ref().is_some_and(|it| it.preview.prospect != PlannedAction::Stay)
    }
}

impl Session {
    /// Plans a resource, stored or not, as the identity that it would have. Nothing is written.
    pub async fn plan(&self, object: &Value, beside: Beside<'_>) -> Result<Plan, Error> {
        let mut secrets = beside.secrets();
        self.plan_knowing(object, beside, &mut secrets).await.map(|plan| plan.masked(&secrets))
    }

    /// Plans each object as if all were applied together. A secret in any of them is masked in every plan.
    pub async fn plan_all(&self, all: Beside<'_>) -> Vec<Result<Plan, Error>> {
        let mut secrets = all.secrets();
        let mut plans = Vec::new();
        for object in all.objects {
            plans.push(self.plan_knowing(object, all, &mut secrets).await);
        }
        plans.into_iter().map(|plan| plan.map(|plan| plan.masked(&secrets))).collect()
    }

    async fn plan_knowing(
        &self,
        object: &Value,
        beside: Beside<'_>,
        secrets: &mut Secrets,
    ) -> Result<Plan, Error> {
        let address = match self.locate(object).await {
            Err(error) if error.kind == ErrorKind::NotFound && defines_kind(beside.objects, object) => {
                let namespace = self.namespace_of(object);
                let mut resource = creation(object, namespace, Some("its kind comes in this change"));
                hide_texts(resource.as_mut(), "spec");
                let [kind, namespace, name] = [object.kind(), namespace, object.name()].map(String::from);
                return Ok(Plan { kind, namespace, name, resource, release: None });
            }
            located => located?,
        };
        let (subject, mut resource) = self.try_storing(&address, object, beside).await?;
        match subject.kind() {
            Kind::ChartOperator => hide_texts(resource.as_mut(), "spec.values"),
            Kind::Other if self.may_be_instance(&subject).await => hide_texts(resource.as_mut(), "spec"),
            _ => {}
        }
        let release = match subject.kind() {
            Kind::Release | Kind::ServiceGroup => {
                Some(self.plan_release(&subject, beside, secrets).await.map_err(|it| it.within(&address))?)
            }
            _ => None,
        };
        let Address { resource: kind, namespace, name } = address;
        Ok(Plan { kind: kind.kind.clone(), namespace, name, resource, release })
    }

    /// Dry-runs the write. Returns the resource as it would be stored, with its requester and status, and the change.
    async fn try_storing(
        &self,
        address: &Address,
        object: &Value,
        beside: Beside<'_>,
    ) -> Result<(Subject, Option<ObjectChange>), Error> {
        let mut object = placed(object, address);
        match self.write(address, &object, true).await {
            Ok(applied) => {
                let change = match &applied.before {
                    Some(before) => difference(&shown(before), &shown(&applied.subject.object)).objects.pop(),
                    None => creation(&object, "", None),
                };
                Ok((applied.subject, change))
            }
            Err(error)
                if error.kind == ErrorKind::NotFound && has_namespace(beside.objects, &address.namespace) =>
            {
                let change = creation(&object, "", Some("its namespace comes in this change"));
                requester::record(&mut object, self.user().await?);
                Ok((Subject { address: address.clone(), object }, change))
            }
            Err(error) => Err(error),
        }
    }

    async fn plan_release(
        &self,
        subject: &Subject,
        beside: Beside<'_>,
        secrets: &mut Secrets,
    ) -> Result<ReleasePlan, Error> {
        let Some((name, policy)) = subject.terms()? else { return Err(Error::invalid("it is no release")) };
        let identity = subject.identity().ok_or_else(|| Error::invalid("it has no identity"))?;
        let (home, acting) = self.act_as(&identity).await?;
        let mut way = self.way_to(subject).await?;
        let mut cautions = Vec::new();
        let planned_as = match (subject.member(), way.acts_as.take()) {
            (_, Some(user)) => user,
            (Some(_), None) => {
                cautions.push(format!(
                    "on the member it acts for {identity}, whose rights may not be those of your context"
                ));
                requester::whoami(&way.actor).await?.user
            }
            (None, None) => {
                way.actor = home.clone();
                if acting != identity.user {
                    cautions.push(format!(
                        "it acts as {identity}, whom you may not impersonate, and whose rights may differ"
                    ));
                }
                acting
            }
        };
        if subject.is_suspended() {
            cautions.push("it is suspended, so nothing happens until it is resumed".into());
        }
        let is_held = policy.approval == Approval::Manual;
        let create_namespace = policy.create_namespace || has_namespace(beside.objects, &name.namespace);
        let policy = Policy { create_namespace, ..policy };
        let mut reader = ReleaseReader::new(&way.cluster, way.actor, name, owner(subject), policy);
        let (inputs, content) = self.inputs(subject, &home, beside, &mut reader).await?;
        if subject.kind() == Kind::ServiceGroup {
            group::check_for_istio(&subject.typed()?, &way.cluster).await?;
        }
        let chart = matches!(content, Content::Chart(_))
            .then(|| format!("{} {}", inputs.origin.chart, inputs.origin.version));
        let previewed = reader.preview(inputs, content, subject.state(), secrets).await;
        let mut preview =
            previewed.map_err(|fault| Error::from(fault).within(format!("planned as {planned_as}")))?;
        if is_held && matches!(preview.prospect, PlannedAction::Install | PlannedAction::Upgrade) {
            cautions.push("the change will be held for approval".into());
        }
        preview.warnings.extend(cautions);
        Ok(ReleasePlan { chart, cluster: subject.member().map(|it| it.name), planned_as, preview })
    }

    /// Returns a client and its user name. It acts as `identity` if the user is or may impersonate that identity, and
    /// otherwise as the user.
    async fn act_as(&self, identity: &Identity) -> Result<(Client, String), Error> {
        let user = &self.user().await?.user;
        let impersonator = self.cluster.acting_as(identity);
        if *user != identity.user {
            match requester::whoami(&impersonator).await {
                Err(error) if error.kind == ErrorKind::Forbidden => {}
                seen => return Ok((impersonator, seen?.user)),
            }
        }
        Ok((self.actor().clone(), user.clone()))
    }

    pub(crate) async fn inputs(
        &self,
        subject: &Subject,
        home: &Client,
        beside: Beside<'_>,
        reader: &mut ReleaseReader,
    ) -> Result<(Inputs, Content), Error> {
        if subject.kind() == Kind::ServiceGroup {
            let group: ServiceGroup = subject.typed()?;
            return Ok((group::inputs(&group), group::content(&group)?));
        }
        let (release, mut found): (Release, _) = (subject.typed()?, Vec::new());
        for address in release::sources(&release) {
            found.push(match self.among(beside, &address) {
                Some(object) => Some(object.clone()),
                None => {
                    home.get(&address).await.map_err(|error| ReconcileError::from(error).within(&address))?
                }
            });
        }
        optional::check(&release, &found)?;
        let mut installed = version::in_status(&release).cloned();
        if installed.is_none() && version::is_open(&release) {
            installed = match reader.installed_chart().await {
                // The preview reports this error too, and says whose right is missing.
                Err(fault) if fault.reason == Reason::Forbidden => None,
                found => found?,
            };
        }
        let (origin, content) = self.content(&release, installed.as_ref(), beside).await?;
        let mut secrets = Secrets::default();
        let inputs = release::inputs(&release, origin, &found, &mut secrets);
        Ok((
            inputs.map_err(|fault| ReconcileError { message: secrets.message(&fault.message), ..fault })?,
            content,
        ))
    }

    fn among<'a>(&self, beside: Beside<'a>, address: &Address) -> Option<&'a Value> {
        let Address { resource, namespace, name } = address;
        beside.objects.iter().find(|it| {
            let home = self.namespace_of(it);
            [it.group(), it.kind(), home, it.name()] == [&resource.group, &resource.kind, namespace, name]
        })
    }
}

fn creation(object: &Value, namespace: &str, untried: Option<&str>) -> Option<ObjectChange> {
    let change = Changes::between(&[], &[shown(object)], namespace, &mut Secrets::default()).objects.pop()?;
    Some(ObjectChange { caveat: untried.map(|why| format!("not dry-run: {why}")), ..change })
}

/// Masks every string below a path. This is for values that are not rendered here, where any may be a password.
pub(crate) fn hide_texts(change: Option<&mut ObjectChange>, below: &str) {
    fn hide(value: &mut Value) {
        match value {
            Value::String(text) => *text = "***".into(),
            Value::Array(items) => items.iter_mut().for_each(hide),
            Value::Object(fields) => fields.values_mut().for_each(hide),
            _ => {}
        }
    }
    let fields = change
        .into_iter()
        .flat_map(|change| &mut change.fields)
        .filter(|field| field.path.starts_with(below));
    fields.flat_map(|field| [&mut field.before, &mut field.after]).for_each(hide);
}

/// A resource without the fields that its release's plan shows better.
pub(crate) fn shown(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(LAST_APPLIED);
    }
    if Kind::RELEASES.contains(&Kind::named(object.group(), object.kind()))
        && let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut)
    {
        spec.retain(|key, _| !INPUTS.contains(&key.as_str()));
    }
    object
}
