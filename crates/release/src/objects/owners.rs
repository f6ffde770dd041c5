//! Who has set each field of a live object.

use serde_json::{Map, Value};
use windlass_cluster::Object;

use super::controllers::is_controller;
use super::diff::is_empty;
use super::fields::is_ours;

/// What a field manager is, as far as that decides what becomes of its fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manager {
    /// Windlass, Helm, Flux or operator-sdk.
    Ours,
    /// Another manager of Helm's ownership annotations, such as Terraform's Helm provider.
    HelmLibrary,
    Controller,
    /// Any manager that is not known to be one of the others.
    Person,
}

/// The managers of one place in an object, each with the fields that it has set below that place.
#[derive(Clone, Default)]
pub(super) struct Owners<'a>(Vec<(Manager, &'a Map<String, Value>)>);

impl<'a> Owners<'a> {
    pub(super) fn of(live: &'a Value) -> Self {
        let entries = live.items("/metadata/managedFields");
        let owner = |entry: &'a Value| {
            let fields = &entry["fieldsV1"];
            let manager = if is_ours(entry) {
                Manager::Ours
            } else if is_controller(entry.text("/manager"), entries) {
                Manager::Controller
            } else if fields["f:metadata"]["f:annotations"].get("f:meta.helm.sh/release-name").is_some() {
                Manager::HelmLibrary
            } else {
                Manager::Person
            };
            Some((manager, fields.as_object().filter(|fields| !fields.is_empty())?))
        };
        Self(entries.iter().filter_map(owner).collect())
    }

    pub(super) fn has(&self, wanted: Manager) -> bool {
        self.0.iter().any(|(manager, _)| *manager == wanted)
    }

    /// Whether anyone else has set this place, or anything below it.
    pub(super) fn has_others(&self) -> bool {
        self.0.iter().any(|(manager, _)| *manager != Manager::Ours)
    }

    /// Whether this place has been set as a whole: it is a scalar, or a list or a map that is not merged.
    pub(super) fn is_atomic(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, fields)| fields.is_empty())
    }

    /// The fields that identify an item of this list, if it is merged item by item. A set of scalars has none.
    pub(super) fn list_keys(&self) -> Option<Vec<String>> {
        let mut names = self.0.iter().flat_map(|(_, fields)| fields.keys());
        names.find_map(|name| match name.split_once(':')? {
            ("v", _) => Some(Vec::new()),
            _ => Some(key_fields(name)?.into_iter().map(|(key, _)| key).collect()),
        })
    }

    pub(super) fn field(&self, name: &str) -> Self {
        let name = format!("f:{name}");
        self.step(|fields| fields.get(&name))
    }

    pub(super) fn item(&self, live: &Value) -> Self {
        let names_it = |name: &str| {
            key_fields(name).is_some_and(|keys| keys.iter().all(|(key, value)| live[key] == *value))
        };
        self.step(|fields| match live {
            Value::Object(_) => fields.iter().find(|(name, _)| names_it(name)).map(|(_, inner)| inner),
            scalar => fields.get(&format!("v:{scalar}")),
        })
    }

    /// Removes the managers, other than us and controllers, that have set any field of `manifest`. Returns whether
    /// there were any.
    pub(super) fn remove_writers_of(&mut self, manifest: &Value) -> bool {
        let before = self.0.len();
        self.0.retain(|(manager, fields)| {
            matches!(manager, Manager::Ours | Manager::Controller) || !sets_any(fields, manifest)
        });
        self.0.len() < before
    }

    fn step(&self, inner: impl Fn(&'a Map<String, Value>) -> Option<&'a Value>) -> Self {
        if self.is_atomic() {
            return self.clone();
        }
        Self(
            self.0
                .iter()
                .filter_map(|(manager, fields)| Some((*manager, inner(fields)?.as_object()?)))
                .collect(),
        )
    }
}

fn key_fields(name: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(name.strip_prefix("k:")?).ok()
}

fn sets_any(fields: &Map<String, Value>, manifest: &Value) -> bool {
    let inner = |name: &str| fields.get(&format!("f:{name}"))?.as_object();
    match manifest {
        _ if fields.is_empty() => !manifest.is_null(),
        Value::Object(map) => {
            map.iter().any(|(name, value)| inner(name).is_some_and(|inner| sets_any(inner, value)))
        }
        _ => false,
    }
}

/// One place in a live object, beside the same place in the manifest that was deployed before.
#[derive(Clone)]
pub(super) struct Field<'a> {
    /// Each of the two values is null where the field is absent.
    pub(super) live: &'a Value,
    pub(super) previous: &'a Value,
    pub(super) owners: Owners<'a>,
    is_previous_trusted: bool,
}

impl<'a> Field<'a> {
    pub(super) fn root(live: &'a Value, previous: &'a Value, is_previous_trusted: bool) -> Self {
        Self { live, previous, owners: Owners::of(live), is_previous_trusted }
    }

    pub(super) fn field(&self, name: &str) -> Self {
        Self {
            live: &self.live[name],
            previous: &self.previous[name],
            owners: self.owners.field(name),
            ..*self
        }
    }

    pub(super) fn item(&self, live: Option<&'a Value>, previous: Option<&'a Value>) -> Self {
        let owners = live.map(|live| self.owners.item(live)).unwrap_or_default();
        Self { live: live.unwrap_or_default(), previous: previous.unwrap_or_default(), owners, ..*self }
    }

    /// Whether the previous manifest set this field. Anyone who may edit Secrets could have written an untrusted
    /// manifest, so that counts only for a field that Helm has set.
    pub(super) fn was_set(&self) -> bool {
        let is_believed = self.is_previous_trusted
            || self.owners.has(Manager::Ours)
            || self.owners.has(Manager::HelmLibrary);
        is_believed && !self.previous.is_null() && (!is_empty(self.previous) || self.previous == self.live)
    }
}
