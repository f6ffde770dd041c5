//! What the soak has asked for, and so what the cluster must come to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use serde_json::{Value, json};
use windlass_cluster::{Object, Resource};
use windlass_sandbox::{ChartServer, pack_chart};

use crate::admin::{Admin, default_account_as_admin, eventually, is_ready, object, resource};

const NAMESPACE: &str = "default";
const OF_EACH_KIND: u32 = 12;
const MOST_PARTS: u32 = 3;
/// Longer than the API server takes to come back.
const PATIENCE: Duration = Duration::from_mins(1);

/// A hook, and a Deployment and a Service for each part.
const TEMPLATE: &str = r#"{{ range until (int .Values.parts) }}
{{ $name := printf "%s-%d" $.Values.name . }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }} }
spec:
  selector: {matchLabels: {app: {{ $name }} } }
  template:
    metadata: {labels: {app: {{ $name }} } }
    spec: {containers: [{name: main, image: {{ $.Values.image | quote }} }]}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }} }
spec: {selector: {app: {{ $name }} }, ports: [{port: 80}]}
{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.name }}-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-delete", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
"#;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Release,
    Group,
    Instance,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    kind: Kind,
    number: u32,
}

/// What a subject is to be: so many parts, all with an image that no other edit has.
#[derive(Clone, Copy)]
struct Wish {
    parts: u32,
    edit: u32,
}

#[derive(Default)]
pub(super) struct Model {
    wishes: BTreeMap<Subject, Wish>,
    edits: u32,
}

impl Subject {
    fn all() -> impl Iterator<Item = Self> {
        let of_kind = |kind| (0..OF_EACH_KIND).map(move |number| Self { kind, number });
        [Kind::Release, Kind::Group, Kind::Instance].into_iter().flat_map(of_kind)
    }

    fn name(self) -> String {
        let kind = match self.kind {
            Kind::Release => "release",
            Kind::Group => "group",
            Kind::Instance => "instance",
        };
        format!("{kind}-{}", self.number)
    }

    fn resource(self, wish: Wish) -> Value {
        let (name, image) = (self.name(), wish.image());
        let values = json!({"name": name, "parts": wish.parts, "image": image});
        match self.kind {
            Kind::Release => {
                let spec = json!({"chart": {"repository": "charts", "name": "parts"}, "values": values});
                resource("Release", NAMESPACE, &name, &spec)
            }
            Kind::Group => {
                let service = |part: u32| {
                    let before =
                        part.checked_sub(1).map(|before| json!({"name": format!("{name}-{before}")}));
                    let (name, before) = (format!("{name}-{part}"), Vec::from_iter(before));
                    json!({"name": name, "image": image, "ports": [{"port": 80}], "dependsOn": before})
                };
                let services: Vec<_> = (0..wish.parts).map(service).collect();
                resource("ServiceGroup", NAMESPACE, &name, &json!({"services": services}))
            }
            Kind::Instance => {
                object("soak.example.com/v1", "Site", NAMESPACE, &name, json!({"spec": values}))
            }
        }
    }
}

impl Wish {
    const ANY: Self = Self { parts: 1, edit: 0 };

    fn image(self) -> String {
        format!("app:{}", self.edit)
    }
}

impl Model {
    pub(super) async fn set_up(admin: &Admin, charts: &ChartServer) -> anyhow::Result<Self> {
        charts.add(pack_chart(&[
            ("Chart.yaml", "apiVersion: v2\nname: parts\nversion: 1.0.0\n"),
            ("values.yaml", "name: site\nparts: 1\nimage: app\n"),
            ("templates/parts.yaml", TEMPLATE),
        ])?)?;
        let sites = json!({
            "api": {"group": "soak.example.com", "version": "v1", "kind": "Site"},
            "chart": {"namespace": NAMESPACE, "repository": "charts", "name": "parts"},
            "allowedValues": ["*"],
            "allowedKinds": ["Deployment.apps", "Service", "ConfigMap"],
            "serviceAccountName": "default",
        });
        for object in [
            default_account_as_admin(NAMESPACE),
            resource("Repository", NAMESPACE, "charts", &json!({"url": charts.url()})),
            resource("ChartOperator", "", "sites", &sites),
        ] {
            admin.apply_soon(&object).await?;
        }
        Ok(Self::default())
    }

    /// Changes one subject, deletes it, or deletes one of its objects behind its back.
    pub(super) async fn edit(&mut self, admin: &Admin, random: &mut fastrand::Rng) -> anyhow::Result<()> {
        self.edits += 1;
        let subjects: Vec<_> = Subject::all().collect();
        let subject = subjects[random.usize(..subjects.len())];
        let wish = Wish { parts: random.u32(1..=MOST_PARTS), edit: self.edits };
        let resource = subject.resource(wish);
        match random.u32(..10) {
            0 => {
                let service = Resource::of::<Service>().at(NAMESPACE, &format!("{}-0", subject.name()));
                eventually(PATIENCE, async || admin.delete(&service).await).await?;
            }
            1 | 2 => {
                eventually(PATIENCE, async || admin.delete(&admin.address(&resource, "").await?).await)
                    .await?;
                self.wishes.remove(&subject);
            }
            _ => {
                // An edit does not save one that is still being deleted.
                if !admin.apply_soon(&resource).await?.is_terminating() {
                    self.wishes.insert(subject, wish);
                }
            }
        }
        Ok(())
    }

    /// Fails unless the cluster holds all that was asked for and nothing else. Counts the resources and objects.
    pub(super) async fn check(&self, admin: &Admin) -> anyhow::Result<(usize, usize)> {
        for subject in Subject::all() {
            let address = admin.address(&subject.resource(Wish::ANY), "").await?;
            match (admin.actor.get(&address).await?, self.wishes.contains_key(&subject)) {
                (None, is_wanted) => ensure!(!is_wanted, "{address} is missing"),
                (Some(live), is_wanted) => {
                    let should_be = if is_wanted { "ready" } else { "gone" };
                    ensure!(is_wanted && is_ready(&live), "{address} is not {should_be}: {}", live["status"]);
                }
            }
        }
        let wanted: BTreeSet<_> =
            self.wishes.iter().flat_map(|(subject, wish)| objects_of(*subject, *wish)).collect();
        let found = objects(admin).await?;
        let missing: Vec<_> = wanted.difference(&found).collect();
        let orphans: Vec<_> = found.difference(&wanted).collect();
        ensure!(missing.is_empty() && orphans.is_empty(), "missing: {missing:?}\nleft over: {orphans:?}");
        self.check_records(admin).await?;
        Ok((self.wishes.len(), found.len()))
    }

    /// Each subject has one deployed record and none that is pending, and no record is of anything else.
    async fn check_records(&self, admin: &Admin) -> anyhow::Result<()> {
        let records = admin.actor.list_metadata(&Resource::of::<Secret>(), NAMESPACE, "owner=helm").await?;
        let mut statuses = BTreeMap::<_, Vec<_>>::new();
        for record in records.items("/items") {
            statuses.entry(record.label("name")).or_default().extend(record.label("status"));
        }
        for (name, statuses) in &mut statuses {
            statuses.retain(|status| !["superseded", "failed"].contains(status));
            ensure!(statuses == &["deployed"], "the records of {name:?} are {statuses:?}");
        }
        ensure!(statuses.len() == self.wishes.len(), "there are records of {:?}", statuses.keys());
        Ok(())
    }
}

/// What [`objects`] must find of a subject. A Service has no image.
fn objects_of(subject: Subject, wish: Wish) -> impl Iterator<Item = String> {
    (0..wish.parts).flat_map(move |part| {
        let short = format!("{}-{part}", subject.name());
        // A group's service also has objects that are named for both.
        let long =
            if subject.kind == Kind::Group { format!("{short}-{}", subject.name()) } else { short.clone() };
        [
            format!("Deployment {long} {}", wish.image()),
            format!("Service {long} "),
            format!("Service {short} "),
        ]
    })
}

/// Kind, name and image of all that a subject could have made.
async fn objects(admin: &Admin) -> anyhow::Result<BTreeSet<String>> {
    let kinds: [Arc<Resource>; 3] =
        [Resource::of::<Deployment>(), Resource::of::<Service>(), Resource::of::<ConfigMap>()];
    let mut found = BTreeSet::new();
    for kind in kinds {
        for object in admin.actor.list(&kind, NAMESPACE, "").await?.items("/items") {
            if !["kubernetes", "kube-root-ca.crt"].contains(&object.name()) {
                let image = object.text("/spec/template/spec/containers/0/image");
                found.insert(format!("{} {} {image}", kind.kind, object.name()));
            }
        }
    }
    Ok(found)
}
