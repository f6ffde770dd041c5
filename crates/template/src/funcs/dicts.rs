//! Maps. `set`, `unset` and the merges change their first argument, and everyone who holds it sees that.

use super::{Function, Outcome, Rest, text};
use crate::error::Fault;
use crate::exec::Host;
use crate::{List, Map, Str, Value, types};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("dict", |host: &Host, pairs: &[Value]| dict(host, pairs)?),
    function!("get", |map: &Map, key: &Str| map.get(key).unwrap_or_else(|| "".into())),
    function!("hasKey", |map: &Map, key: &Str| map.contains_key(key)),
    function!("set", |host: &Host, map: &Map, key: &Str, value: &Value| {
        store(host, map, key, value)?;
        map.clone()
    }),
    function!("unset", |map: &Map, key: &Str| {
        map.remove(key);
        map.clone()
    }),
    function!("pluck", |key: &Str, maps: Rest<&Map>| maps.filter_map(|map| map.get(key)).collect::<List>()),
    // Go gives keys and values in a random order, of which sorted is one.
    function!("keys", |host: &Host, maps: Rest<&Map>| {
        let mut keys = Vec::new();
        for map in maps {
            host.budget.reserve_items(keys.len() + map.len())?;
            keys.extend(map.entries().keys().cloned());
        }
        List::strings(keys)
    }),
    function!("values", |map: &Map| map.entries().values().cloned().collect::<List>()),
    function!("pick", |map: &Map, keys: Rest<&Str>| {
        keys.filter_map(|key| Some((key, map.get(key)?))).collect::<Map>()
    }),
    function!("omit", |host: &Host, map: &Map, keys: Rest<&Str>| {
        host.budget.spend(map.len())?;
        let copy = Map::typed(&types::MAP, map.entries().clone());
        keys.for_each(|key| drop(copy.remove(key)));
        copy
    }),
    function!("dig", |arguments: &[Value]| dig(arguments)?),
    function!("deepCopy" | "mustDeepCopy", |host: &Host, value: &Value| {
        if value.is_nil() { Err(Fault::about(value, "cannot copy nil"))? } else { deep_copy(host, value)? }
    }),
    function!("merge" | "mustMerge", |host: &Host, target: &Map, sources: Rest<&Map>| {
        Merge { host, overwrite: false }.all(target, sources)?
    }),
    function!("mergeOverwrite" | "mustMergeOverwrite", |host: &Host, target: &Map, sources: Rest<&Map>| {
        Merge { host, overwrite: true }.all(target, sources)?
    }),
];

fn dict(host: &Host<'_>, pairs: &[Value]) -> Outcome<Map> {
    let entry = |pair: &[Value]| {
        Ok((text::to_string(host, &pair[0])?, pair.get(1).cloned().unwrap_or_else(|| "".into())))
    };
    pairs.chunks(2).map(entry).collect()
}

fn store(host: &Host<'_>, map: &Map, key: &Str, value: &Value) -> Outcome<()> {
    match map.go_type().element {
        _ if map.is_nil() => Err("assignment to entry in nil map".into()),
        Some(element) if element != value.go_type() => {
            Err(format!("cannot store {} in {}", value.go_type().name, map.go_type().name).into())
        }
        _ => {
            host.cycles.insert(map, key.clone(), value.clone());
            Ok(())
        }
    }
}

fn dig(arguments: &[Value]) -> Outcome {
    let [keys @ .., fallback, root] = arguments else {
        return Err("dig needs at least three arguments".into());
    };
    let keys: Option<Vec<_>> = keys.iter().map(Value::as_string).collect();
    let keys = keys.filter(|keys| !keys.is_empty()).ok_or("dig needs one or more strings as keys")?;
    let mut current = root.clone();
    for key in keys {
        let Some(map) = current.as_map().filter(|map| *map.go_type() == types::MAP) else {
            let given = current.go_type().name;
            let wanted = types::MAP.name;
            return Err(Fault::about(
                root,
                format!("interface conversion: interface {{}} is {given}, not {wanted}"),
            ));
        };
        let Some(next) = map.get(key) else { return Ok(fallback.clone()) };
        current = next;
    }
    Ok(current)
}

fn deep_copy(host: &Host<'_>, value: &Value) -> Outcome {
    let budget = &host.budget;
    match value {
        Value::Map(map) => budget.descend(|| {
            budget.check_memory()?;
            Ok(map.copy_with(|child| deep_copy(host, child))?.into())
        }),
        Value::List(list) if !list.is_nil() => budget.descend(|| {
            budget.reserve_items(list.len())?;
            let items = list.items().iter().map(|item| deep_copy(host, item)).collect::<Outcome<_>>()?;
            Ok(List::typed(list.go_type(), items).into())
        }),
        _ => Ok(value.clone()),
    }
}

/// A deep merge. What is taken from a source is shared with it, not copied.
struct Merge<'a> {
    host: &'a Host<'a>,
    /// Whether a source wins over a target's value that is not empty.
    overwrite: bool,
}

impl Merge<'_> {
    fn all(&self, target: &Map, sources: Rest<'_, &Map>) -> Outcome<Map> {
        let mut target = target.clone();
        for source in sources.filter(|source| !source.is_nil()) {
            if target.is_nil() {
                target = Map::new();
            }
            self.maps(&target, source)?;
        }
        Ok(target)
    }

    fn maps(&self, target: &Map, source: &Map) -> Outcome<()> {
        if target.is_same(source) {
            return Ok(());
        }
        let budget = &self.host.budget;
        budget.spend(4 * source.len())?;
        budget.check_memory()?;
        let _held = crate::value::memory::Held::new(2 * source.len() * size_of::<Value>());
        budget
            .descend(|| source.snapshot().iter().try_for_each(|(key, value)| self.entry(target, key, value)))
    }

    fn entry(&self, target: &Map, key: &Str, new: &Value) -> Outcome<()> {
        self.host.budget.charge_bytes(key.len());
        let old = target.get(key);
        if let (Some(Value::Map(old)), Value::Map(new)) = (&old, new)
            && !old.is_nil()
        {
            self.maps(old, new)?;
        }
        let replaces = match old.filter(Value::is_truthy) {
            _ if new.is_nil() => self.overwrite,
            None => true,
            Some(old) => self.overwrite && !(old.as_map().is_some() && new.as_map().is_some()),
        };
        if replaces { store(self.host, target, key, new) } else { Ok(()) }
    }
}
