//! The claims and passwords that the soak has seen, and which of them it has asked to lose.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret};
use serde_json::Value;
use windlass_cluster::{Address, Object, Resource};

use super::NAMESPACE;
use super::application::installation_of;
use super::chart::ROLE;
use crate::admin::Admin;

/// The live claims, passwords and evidence of half-applied inputs, by name.
pub(super) struct Listing(BTreeMap<String, Item>);

#[derive(Clone)]
struct Item {
    address: Address,
    installation: u32,
    uid: String,
    /// What must not change: a claim's UID, or a password.
    content: String,
    /// For a hook, the edits whose spec and whose source it was rendered from. No source counts as 0.
    inputs: Option<(u32, u32)>,
}

/// Something that happened to an installation, and that the soak did not ask for.
pub(super) struct Violation {
    pub(super) installation: u32,
    pub(super) message: String,
}

#[derive(Default)]
pub(super) struct Data {
    seen: BTreeMap<String, Item>,
    /// The UIDs of what may be deleted, since it was retained when the soak asked for a prune.
    pub(super) pruned: BTreeSet<String>,
    /// The installations whose data may be deleted, each with the UIDs of what must stay all the same.
    pub(super) uninstalled: BTreeMap<u32, BTreeSet<String>>,
    /// The installations whose resources have gone. The soak deletes what they left.
    pub(super) replaced: BTreeSet<u32>,
    /// The edits that came before the first install had succeeded. Each is a new install, with new hooks.
    pub(super) installing_edits: BTreeSet<u32>,
    /// The edits for which the operator may rightly act on the spec or the source alone.
    pub(super) split_edits: BTreeSet<u32>,
    /// How many claims and passwords have been followed.
    pub(super) followed: usize,
    /// How many of those went because the soak asked for that.
    pub(super) lost_on_request: usize,
}

impl Listing {
    pub(super) async fn read(admin: &Admin) -> anyhow::Result<Self> {
        let mut items = BTreeMap::new();
        for (resource, labels) in [
            (Resource::of::<PersistentVolumeClaim>(), String::new()),
            (Resource::of::<Secret>(), format!("{ROLE}=password")),
            (Resource::of::<ConfigMap>(), format!("{ROLE}=evidence")),
        ] {
            let list = admin.client.list(&resource, NAMESPACE, &labels).await?;
            for object in list.items("/items").iter().filter(|object| !object.is_terminating()) {
                let item = Item::of(resource.at(NAMESPACE, object.name()), object);
                items.extend(item.map(|item| (object.name().to_owned(), item)));
            }
        }
        Ok(Self(items))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn has_database_claim(&self, installation: u32) -> bool {
        self.0.iter().any(|(name, item)| item.installation == installation && name.starts_with("pages-"))
    }
}

impl Item {
    fn of(address: Address, object: &Value) -> Option<Self> {
        let edit = |key| object.annotation(key)?.parse().ok();
        Some(Self {
            address,
            installation: installation_of(object.name())?,
            uid: object.uid().to_owned(),
            content: object["data"]["password"].as_str().unwrap_or(object.uid()).to_owned(),
            inputs: edit("specEdit").zip(edit("sourceEdit")),
        })
    }

    fn kind(&self) -> &str {
        &self.address.resource.kind
    }

    fn is_hook_of_any(&self, edits: &BTreeSet<u32>) -> bool {
        self.inputs.is_some_and(|(spec, source)| edits.contains(&spec.max(source)))
    }

    fn violation(&self, what: &str) -> Violation {
        Violation { installation: self.installation, message: format!("{} {what}", self.address) }
    }
}

impl Data {
    /// Compares a listing with what was seen before. Returns what replaced installations have left behind.
    pub(super) fn compare(&mut self, listing: &Listing) -> Result<Vec<Address>, Violation> {
        for (name, before) in std::mem::take(&mut self.seen) {
            if self.still_follows(&before, listing.0.get(&name))? {
                self.seen.insert(name, before);
            }
        }
        self.seen.retain(|_, item| !self.replaced.contains(&item.installation));
        let mut left_behind = Vec::new();
        for (name, item) in &listing.0 {
            let is_evidence = item.kind() == "ConfigMap";
            if is_evidence && !item.is_hook_of_any(&self.split_edits) {
                return Err(item.violation("shows that a hook ran with half-applied inputs"));
            }
            // The database's password opens nothing until the database has a claim.
            let is_unused = item.kind() == "Secret"
                && item.inputs.is_none()
                && !listing.has_database_claim(item.installation);
            if self.replaced.contains(&item.installation) {
                left_behind.push(item.address.clone());
            } else if !is_evidence && !is_unused && !self.seen.contains_key(name) {
                self.seen.insert(name.clone(), item.clone());
                self.followed += 1;
            }
        }
        Ok(left_behind)
    }

    /// Whether the item that was seen `before` must still be checked, which ends once it is deleted at the soak's request.
    fn still_follows(&mut self, before: &Item, now: Option<&Item>) -> Result<bool, Violation> {
        if now.is_some_and(|now| now.uid == before.uid && now.content == before.content) {
            return Ok(true);
        }
        let is_asked = self.pruned.contains(&before.uid)
            || self.uninstalled.get(&before.installation).is_some_and(|kept| !kept.contains(&before.uid));
        match now {
            _ if is_asked => {
                self.lost_on_request += 1;
                Ok(false)
            }
            // A rollback may write the same password again.
            Some(now) if now.content == before.content => Ok(false),
            Some(now) if now.inputs != before.inputs && now.is_hook_of_any(&self.installing_edits) => {
                Ok(false)
            }
            // A hook is missing for a moment while it is replaced, so it is judged once it is back.
            None if before.inputs.is_some() => Ok(true),
            None => Err(before.violation("was deleted")),
            Some(_) if before.kind() == "Secret" => Err(before.violation("has another password")),
            Some(_) => Err(before.violation("was deleted and made again")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listing(objects: &[Value]) -> Listing {
        let item = |object: &Value| {
            let resource = match object.kind() {
                "Secret" => Resource::of::<Secret>(),
                "ConfigMap" => Resource::of::<ConfigMap>(),
                _ => Resource::of::<PersistentVolumeClaim>(),
            };
            (object.name().to_owned(), Item::of(resource.at(NAMESPACE, object.name()), object).unwrap())
        };
        Listing(objects.iter().map(item).collect())
    }

    fn claim(uid: &str) -> Value {
        json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "pages-data1-db-0", "uid": uid}})
    }

    fn login(password: &str) -> Value {
        json!({"kind": "Secret", "metadata": {"name": "data1-login", "uid": "login"}, "data": {"password": password}})
    }

    fn hook(kind: &str, spec: &str, source: &str, password: &str) -> Value {
        let metadata = json!({"name": "data1-hook", "annotations": {"specEdit": spec, "sourceEdit": source}});
        json!({"kind": kind, "metadata": metadata, "data": {"password": password}})
    }

    fn is_accepted(mut data: Data, before: &[Value], after: &[Value]) -> bool {
        assert!(data.compare(&listing(before)).is_ok());
        data.compare(&listing(after)).is_ok()
    }

    #[test]
    fn a_claim_or_a_password_may_change_only_on_request() {
        let before = [claim("a"), login("one")];
        for after in
            [&[login("one")][..], &[claim("b"), login("one")], &[claim("a"), login("two")], &[claim("a")]]
        {
            let uninstalled = Data { uninstalled: [(1, BTreeSet::new())].into(), ..Data::default() };
            assert!(!is_accepted(Data::default(), &before, after), "{after:?}");
            assert!(is_accepted(uninstalled, &before, after), "{after:?}");
        }
        let pruned = || Data { pruned: ["a".to_owned()].into(), ..Data::default() };
        assert!(is_accepted(pruned(), &before, &[login("one")]));
        assert!(!is_accepted(pruned(), &before, &[]));
        let retained = Data { uninstalled: [(1, ["a".to_owned()].into())].into(), ..Data::default() };
        assert!(!is_accepted(retained, &before, &[]));
    }

    #[test]
    fn only_a_new_first_install_may_replace_a_hooks_password() {
        let installing = || Data { installing_edits: [1, 2].into(), ..Data::default() };
        for (edit, expected) in [("1", false), ("2", true), ("3", false)] {
            let after = [hook("Secret", edit, edit, "two")];
            assert_eq!(
                is_accepted(installing(), &[hook("Secret", "1", "1", "one")], &after),
                expected,
                "{edit}"
            );
        }
    }

    #[test]
    fn a_hook_with_the_halves_of_two_edits_is_a_violation_unless_the_later_edit_was_split() {
        let evidence = [hook("ConfigMap", "1", "2", "")];
        for (split, expected) in [(1, false), (2, true)] {
            let data = Data { split_edits: [split].into(), ..Data::default() };
            assert_eq!(is_accepted(data, &[], &evidence), expected);
        }
    }
}
