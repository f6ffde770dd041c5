//! The Releases, groups and instances that the soak edits, and the files that ask for each.

use serde_json::{Value, json};
use windlass_testkit::script;

use super::NAMESPACE;
use super::chart::ROLE;
use crate::admin::{object, resource};

const OF_EACH_KIND: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Release,
    Group,
    Instance,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Application {
    pub(super) kind: Kind,
    number: u32,
}

/// An application's desired state: a database and a number of parts, all with an image that no other edit has.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DesiredState {
    pub(super) edit: u32,
    /// The edit that created the resource. The names of its data have this number, which [`installation_of`] reads.
    pub(super) installation: u32,
    pub(super) parts: u32,
    /// The key that asks for the database is mistyped.
    pub(super) is_mistyped: bool,
    /// The database's claim and StatefulSet have other names than usual.
    pub(super) is_renamed: bool,
    /// The parts' pods cannot start.
    pub(super) fails: bool,
}

impl Application {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let of_kind = |kind| (0..OF_EACH_KIND).map(move |number| Self { kind, number });
        [Kind::Release, Kind::Group, Kind::Instance].into_iter().flat_map(of_kind)
    }

    pub(super) fn name(self) -> String {
        let kind = match self.kind {
            Kind::Release => "release",
            Kind::Group => "group",
            Kind::Instance => "instance",
        };
        format!("{kind}-{}", self.number)
    }

    /// Whether a part of its values is in a ConfigMap.
    pub(super) fn has_source(self) -> bool {
        self.kind == Kind::Release && !self.number.is_multiple_of(3)
    }

    pub(super) fn source_name(self) -> String {
        format!("{}-values", self.name())
    }

    pub(super) fn source(self, desired: DesiredState) -> Value {
        let data = json!({"values.yaml": desired.database_values().to_string()});
        let rest = json!({"metadata": {"labels": {ROLE: "source"}}, "data": data});
        object("v1", "ConfigMap", NAMESPACE, &self.source_name(), rest)
    }

    /// The resource, which has another `name` than the application once it has been renamed.
    pub(super) fn resource(self, name: &str, desired: DesiredState) -> Value {
        match self.kind {
            Kind::Release => {
                let chart = json!({"repository": "charts", "name": "parts"});
                let mut spec =
                    json!({"chart": chart, "releaseName": self.name(), "values": self.values(desired)});
                if self.has_source() {
                    spec["valuesFrom"] =
                        json!([{"kind": "ConfigMap", "name": self.source_name(), "optional": true}]);
                }
                resource("Release", NAMESPACE, name, &spec)
            }
            Kind::Group => resource("ServiceGroup", NAMESPACE, name, &self.group_spec(desired)),
            Kind::Instance => {
                object("soak.example.com/v1", "Site", NAMESPACE, name, json!({"spec": self.values(desired)}))
            }
        }
    }

    /// The name of the object that is made for a service or a claim. A group adds its own name.
    pub(super) fn object_name(self, name: &str) -> String {
        if self.kind == Kind::Group { format!("{name}-{}", self.name()) } else { name.to_owned() }
    }

    /// What the release engine keeps in a resource's status.
    pub(super) fn state(self, live: &Value) -> &Value {
        if self.kind == Kind::Instance { &live["status"]["windlass"] } else { &live["status"] }
    }

    fn values(self, desired: DesiredState) -> Value {
        let mut values = if self.has_source() { json!({}) } else { desired.database_values() };
        values["name"] = json!(self.name());
        values["parts"] = json!(desired.parts);
        values["image"] = json!(desired.image());
        values["podAnnotations"] = desired.pod_annotations();
        values["prefix"] = json!(desired.prefix());
        values["specEdit"] = json!(desired.edit.to_string());
        values
    }

    fn group_spec(self, desired: DesiredState) -> Value {
        let part_name = |part: u32| format!("{}-{part}", self.name());
        let service = |part: u32| {
            let before = Vec::from_iter(part.checked_sub(1).map(|before| json!({"name": part_name(before)})));
            json!({
                "name": part_name(part), "image": desired.image(), "ports": [{"port": 80}], "dependsOn": before,
                "annotations": desired.pod_annotations(),
            })
        };
        let mut services: Vec<_> = (0..desired.parts).map(service).collect();
        // The API server drops a mistyped key for a client that does not ask for strict validation.
        if desired.is_mistyped {
            return json!({"services": services});
        }
        services[0]["volumes"] = json!([{"claim": desired.claim(), "mountPath": "/files"}]);
        services.push(json!({
            "name": desired.set(), "image": "db:1", "workload": "StatefulSet", "ports": [{"port": 5432}],
            "volumes": [{"claim": "pages", "mountPath": "/pages"}],
        }));
        json!({"services": services, "claims": [{"name": desired.claim()}, {"name": "pages"}]})
    }
}

impl DesiredState {
    pub(super) fn has_mistake(self) -> bool {
        self.is_mistyped || self.is_renamed || self.fails
    }

    pub(super) fn image(self) -> String {
        format!("app:{}", self.edit)
    }

    pub(super) fn prefix(self) -> String {
        format!("data{}", self.installation)
    }

    pub(super) fn claim(self) -> String {
        format!("{}-{}", self.prefix(), if self.is_renamed { "uploads" } else { "files" })
    }

    pub(super) fn set(self) -> String {
        format!("{}-{}", self.prefix(), if self.is_renamed { "store" } else { "db" })
    }

    fn pod_annotations(self) -> Value {
        if self.fails { json!({script::OUTCOME: "invalid-image-name"}) } else { json!({}) }
    }

    fn database_values(self) -> Value {
        let key = if self.is_mistyped { "databse" } else { "database" };
        json!({"sourceEdit": self.edit.to_string(), key: {"enabled": true, "claim": self.claim(), "set": self.set()}})
    }
}

/// The installation that a claim, a password or a hook's evidence belongs to, by its name.
pub(super) fn installation_of(name: &str) -> Option<u32> {
    name.split('-').find_map(|word| word.strip_prefix("data")?.parse().ok())
}
