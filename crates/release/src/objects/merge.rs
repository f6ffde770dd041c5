//! A three-way merge of a manifest, the manifest before it and the live object, for what server-side apply cannot do.

use serde_json::{Map, Value};

use super::Target;
use super::diff::includes;
use super::owners::{Field, Manager};

/// The maps whose keys are independent of each other, and have no defaults.
const MAPS: [&str; 4] = ["annotations", "labels", "data", "binaryData"];

/// A live object with a manifest merged into it.
pub(super) struct Merged {
    pub(super) object: Value,
    /// Whether the merge has removed something that server-side apply would keep, since it is not ours alone.
    pub(super) exceeds_apply: bool,
}

impl Merged {
    pub(super) fn of(target: &Target, live: &Value) -> Self {
        let root = match &target.previous {
            Some(previous) => Field::root(live, &previous.body, previous.is_trusted),
            None => Field::root(live, &target.body, true),
        };
        let mut merger = Merger { removes_ours: target.previous.is_some(), exceeds_apply: false };
        Self { object: merger.merge(&target.body, &root), exceeds_apply: merger.exceeds_apply }
    }
}

struct Merger {
    /// Whether a field that we have set, and that the manifest lacks, is removed.
    removes_ours: bool,
    exceeds_apply: bool,
}

impl Merger {
    fn merge(&mut self, wanted: &Value, field: &Field<'_>) -> Value {
        match (wanted, field.live, field.owners.list_keys()) {
            (Value::Object(fields), Value::Object(live), _) if !field.owners.is_atomic() => {
                let mut merged = Map::new();
                for (name, inner) in fields {
                    if !inner.is_null() || field.live[name].is_null() {
                        merged.insert(name.clone(), self.merge(inner, &field.field(name)));
                    }
                }
                for name in live.keys().filter(|name| wanted[name].is_null()) {
                    merged.extend(
                        self.remainder(field.field(name), name, false).map(|rest| (name.clone(), rest)),
                    );
                }
                merged.into()
            }
            (Value::Array(items), Value::Array(_), Some(keys)) => {
                self.merge_list(items, field, &keys, false).into()
            }
            _ => wanted.clone(),
        }
    }

    /// What stays of a field that the manifest does not set. Below a field that `is_removed`, nothing stays that no
    /// manager has set, since that is a default of what is removed.
    fn remainder(&mut self, mut field: Field<'_>, name: &str, is_removed: bool) -> Option<Value> {
        let was_set = field.was_set();
        if !was_set && !self.is_ours(&field) {
            return (!is_removed || field.owners.has_others()).then(|| field.live.clone());
        }
        // Whoever wrote the previous manifest's fields also manages their defaults, which must go with them.
        if was_set && !(MAPS.contains(&name) && field.live.is_object()) {
            self.exceeds_apply |=
                field.owners.remove_writers_of(field.previous) || !field.owners.has(Manager::Ours);
        }
        match (field.live, field.owners.list_keys()) {
            (Value::Object(live), _) if !field.owners.is_atomic() => {
                let rest =
                    |name: &String| Some((name.clone(), self.remainder(field.field(name), name, true)?));
                Some(live.keys().filter_map(rest).collect::<Map<_, _>>())
                    .filter(|rest| !rest.is_empty())
                    .map(Value::from)
            }
            (Value::Array(_), Some(keys)) => Some(self.merge_list(&[], &field, &keys, true))
                .filter(|rest| !rest.is_empty())
                .map(Value::from),
            _ => field.owners.has_others().then(|| field.live.clone()),
        }
    }

    /// The wanted items in their order, with each of the others' items after the item that it follows now.
    fn merge_list(
        &mut self,
        wanted: &[Value],
        list: &Field<'_>,
        keys: &[String],
        is_removed: bool,
    ) -> Vec<Value> {
        let [live, previous] =
            [list.live, list.previous].map(|list| list.as_array().map_or(&[][..], Vec::as_slice));
        let in_previous = |item: &Value| previous.iter().find(|other| has_same_key(other, item, keys));
        // Keys may repeat, and then the items that share one are paired in order.
        let mut pairs: Vec<Option<usize>> = Vec::new();
        for item in wanted {
            let is_free =
                |index: &usize| has_same_key(item, &live[*index], keys) && !pairs.contains(&Some(*index));
            pairs.push((0..live.len()).find(is_free));
        }
        let mut merged = Vec::new();
        let mut missing = Vec::new();
        for (position, (item, pair)) in wanted.iter().zip(&pairs).enumerate() {
            let field = list.item(pair.map(|index| &live[index]), in_previous(item));
            missing.extend((pair.is_none() && !field.previous.is_null()).then_some((position, item)));
            merged.push((*pair, self.merge(item, &field)));
        }
        for (index, item) in live.iter().enumerate().filter(|(index, _)| !pairs.contains(&Some(*index))) {
            let field = list.item(Some(item), in_previous(item));
            let is_repeat = wanted.iter().any(|other| has_same_key(other, item, keys));
            let is_edit = |&(position, original): &(usize, &Value)| {
                let follows = pairs.iter().flatten().filter(|other| **other < index).count();
                pairs[..position].iter().flatten().count() == follows && is_edit_of(original, &field, keys)
            };
            if let Some(original) = missing.iter().position(is_edit) {
                missing.remove(original);
                self.exceeds_apply = true;
            } else if !is_repeat && self.item_remains(&field, keys, is_removed) {
                let before = merged
                    .iter()
                    .enumerate()
                    .filter(|(_, (pair, _))| pair.is_some_and(|other| other < index));
                let place = before.max_by_key(|(_, (pair, _))| *pair).map_or(0, |(position, _)| position + 1);
                merged.insert(place, (Some(index), item.clone()));
            }
        }
        merged.into_iter().map(|(_, item)| item).collect()
    }

    /// Whether an item that the manifest does not have stays. One that goes takes along what others have added to it.
    fn item_remains(&mut self, item: &Field<'_>, keys: &[String], is_removed: bool) -> bool {
        let remains = match (item.was_set(), is_added_by_others(item, keys)) {
            (true, _) => false,
            (false, true) => true,
            (false, false) => !is_removed && !self.is_ours(item),
        };
        self.exceeds_apply |= !remains && item.owners.has_others();
        remains
    }

    fn is_ours(&self, field: &Field<'_>) -> bool {
        self.removes_ours && field.owners.has(Manager::Ours)
    }
}

fn has_same_key(one: &Value, other: &Value, keys: &[String]) -> bool {
    let agrees = |key: &String| match (&one[key], &other[key]) {
        // The protocol of a port is the only built-in key that has a default.
        (Value::Null, given) | (given, Value::Null) if key == "protocol" => given.is_null() || given == "TCP",
        (one, other) => one == other,
    };
    if keys.is_empty() { one == other } else { keys.iter().all(agrees) }
}

fn is_added_by_others(item: &Field<'_>, keys: &[String]) -> bool {
    if keys.is_empty() {
        item.owners.has_others()
    } else {
        keys.iter().any(|key| item.owners.field(key).has_others())
    }
}

/// Whether a person has made a live item, which stands where a manifest's item is missing, by changing the key of that
/// item, such as the number of a port.
fn is_edit_of(original: &Value, item: &Field<'_>, keys: &[String]) -> bool {
    let fields = original.as_object().into_iter().flatten();
    let mut others = fields.filter(|(name, value)| !value.is_null() && !keys.contains(name)).peekable();
    let is_alike = others.peek().is_none() || others.any(|(name, value)| includes(&item.live[name], value));
    is_alike && is_added_by_others(item, keys) && !item.owners.has(Manager::Controller)
}
