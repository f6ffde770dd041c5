//! Fills in a user's values from the defaults of a chart and its subcharts.
//!
//! Maps are changed in place and shared as in Helm, where a subchart's defaults under `global` can
//! reach its parent and siblings from the third level down.

use std::collections::BTreeSet;

use windlass_template::supervisor::StepReporter;
use windlass_template::{Dialect, Map, Str, Value};

use super::path::ValuePath;
use crate::chart_tree::{ChartId, ChartTree};
use crate::{Error, limits};

const GLOBAL: &str = "global";
/// Even a small map takes the memory of this many entries.
const STEPS_PER_MAP: usize = 10;

/// What a null does to the default beneath it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// Both the null and the default are removed.
    Clear,
    /// The null stays, to act on a subchart's defaults later.
    Keep,
}

/// Merges values within the limits, and collects warnings.
pub(crate) struct Merger {
    pub dialect: Dialect,
    pub warnings: BTreeSet<String>,
    /// The path of the value being merged. Its length bounds every recursion.
    path: ValuePath,
    steps: usize,
    reporter: StepReporter,
    /// Whether to skip warnings about values whose type differs from their default's. The final merge reports them.
    quiet: bool,
    /// Whether the maps being merged may contain each other.
    may_be_cyclic: bool,
}

impl Merger {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            warnings: BTreeSet::new(),
            path: ValuePath::default(),
            steps: 0,
            reporter: StepReporter::default(),
            quiet: true,
            may_be_cyclic: false,
        }
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if self.warnings.len() < limits::WARNINGS {
            self.warnings.insert(warning);
        }
    }

    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), Error> {
        self.steps += steps;
        if self.steps > limits::MERGE_STEPS {
            let limit = limits::MERGE_STEPS;
            return Err(Error::chart(format!(
                "merging the values takes more than the limit of {limit} steps"
            )));
        }
        Ok(self.reporter.advance_to(self.steps)?)
    }

    /// Turns the user's values into those that templates see.
    pub(crate) fn finish(&mut self, charts: &ChartTree, values: &Map) -> Result<(), Error> {
        self.quiet = false;
        self.coalesce(charts, ChartTree::ROOT, values, Nulls::Clear)
    }

    /// What `values` would become with a chart's defaults filled in. Only the parts that can change are copied.
    pub(crate) fn preview(&mut self, charts: &ChartTree, id: ChartId, values: &Map) -> Result<Map, Error> {
        let node = &charts[id];
        let preview = self.shallow_copy(values)?;
        for (key, value) in values.entries().iter() {
            let is_subchart = || node.children.iter().any(|&child| *key == charts[child].name);
            if value.as_map().is_some()
                && (node.defaults.contains_key(key) || *key == GLOBAL || is_subchart())
            {
                preview.insert(key, self.copy_value(value)?);
            }
        }
        self.coalesce(charts, id, &preview, Nulls::Clear)?;
        Ok(preview)
    }

    /// Fills `values` from a chart's defaults, and then each subchart's section from that subchart's defaults.
    pub(crate) fn coalesce(
        &mut self,
        charts: &ChartTree,
        id: ChartId,
        values: &Map,
        nulls: Nulls,
    ) -> Result<(), Error> {
        let node = &charts[id];
        for (key, default) in self.copy(&node.defaults)?.snapshot() {
            match (values.get(&key), default) {
                (None, Value::Nil) if self.drops_null_defaults(nulls) => {}
                (None, default) => {
                    if self.drops_null_defaults(nulls)
                        && let Value::Map(default) = &default
                    {
                        remove_nulls(default);
                    }
                    values.insert(key, default);
                }
                (Some(Value::Nil), _) if nulls == Nulls::Clear => drop(values.remove(&key)),
                (Some(Value::Map(given)), Value::Map(default)) => {
                    let is_subchart = node.children.iter().any(|&child| key == charts[child].name);
                    let nulls = if is_subchart { Nulls::Keep } else { nulls };
                    if self.drops_null_defaults(nulls) {
                        remove_nulls(&default);
                    }
                    self.under(&key, |this| this.fill(&given, &default, nulls))?;
                }
                (Some(given), default) => self.compare_shapes(&key, &given, &default),
            }
        }
        for &child in &node.children {
            let name = charts[child].name.into();
            let section = values.get(&name).unwrap_or_else(|| Map::new().into());
            let Value::Map(section) = section else {
                let path = self.path.with(&name);
                return Err(Error::values(format!(
                    "{path} must be a mapping, since it holds a subchart's values"
                )));
            };
            values.insert(&name, section.clone());
            self.under(&name, |this| {
                this.pass_globals(values, &section)?;
                this.coalesce(charts, child, &section, nulls)
            })?;
        }
        Ok(())
    }

    fn drops_null_defaults(&self, nulls: Nulls) -> bool {
        self.dialect == Dialect::Helm4 && nulls == Nulls::Clear
    }

    /// Adds `table` to `values` at a dotted path, or `.` for the top. What is already there wins.
    pub(crate) fn import(&mut self, values: &Map, path: &str, table: Map) -> Result<(), Error> {
        let table = if table.is_empty() { Map::new() } else { table };
        let keys = path.rsplit('.').filter(|_| path != ".");
        let wrapped =
            keys.take(limits::VALUES_DEPTH + 1).fold(table, |inner, key| Map::from_iter([(key, inner)]));
        self.may_be_cyclic = true;
        self.fill(values, &wrapped, Nulls::Keep)?;
        self.may_be_cyclic = false;
        Ok(())
    }

    /// A copy that shares no map or list with the original.
    pub(crate) fn copy(&mut self, map: &Map) -> Result<Map, Error> {
        self.spend(map.len() + STEPS_PER_MAP)?;
        let mut entries = map.entries().clone();
        for (key, value) in &mut entries {
            if matches!(value, Value::Map(_) | Value::List(_)) {
                *value = self.under(key, |this| this.copy_value(value))?;
            }
        }
        Ok(Map::typed(map.go_type(), entries))
    }

    fn copy_value(&mut self, value: &Value) -> Result<Value, Error> {
        match value {
            Value::Map(map) => self.copy(map).map(Value::Map),
            Value::List(list) => self.under(&Str::new(), |this| {
                this.spend(list.len())?;
                list.items()
                    .iter()
                    .map(|item| this.copy_value(item))
                    .collect::<Result<Vec<_>, _>>()
                    .map(Value::from)
            }),
            other => Ok(other.clone()),
        }
    }

    fn shallow_copy(&mut self, map: &Map) -> Result<Map, Error> {
        self.spend(map.len() + STEPS_PER_MAP)?;
        Ok(Map::typed(map.go_type(), map.entries().clone()))
    }

    /// Adds to `given` what only `defaults` has, at every level.
    fn fill(&mut self, given: &Map, defaults: &Map, nulls: Nulls) -> Result<(), Error> {
        self.spend(given.len() + defaults.len())?;
        let entries = defaults.snapshot();
        if self.dialect == Dialect::Helm4 {
            // Helm 4 writes nulls back into `defaults`, which is visible wherever else that map is used.
            for (key, _) in given.snapshot().into_iter().filter(|(_, value)| value.is_nil()) {
                defaults.insert(key, Value::Nil);
            }
        }
        for (key, default) in entries {
            match (given.get(&key), default) {
                (None, default) => {
                    if self.may_be_cyclic && self.holds(&default, given)? {
                        return Err(Error::chart("import-values puts a mapping inside itself"));
                    }
                    given.insert(key, default);
                }
                (Some(Value::Nil), default) => {
                    if nulls == Nulls::Clear && (self.dialect == Dialect::Helm3 || !default.is_nil()) {
                        given.remove(&key);
                    }
                }
                (Some(Value::Map(given)), Value::Map(default)) => {
                    self.under(&key, |this| this.fill(&given, &default, nulls))?;
                }
                (Some(given), default) => self.compare_shapes(&key, &given, &default),
            }
        }
        Ok(())
    }

    /// Copies a chart's globals into a subchart's values. They override any globals that the subchart was given
    /// directly.
    fn pass_globals(&mut self, parent: &Map, child: &Map) -> Result<(), Error> {
        let globals = |values: &Map| values.get(GLOBAL).unwrap_or_else(|| Map::new().into());
        let (Value::Map(inherited), Value::Map(own)) = (globals(parent), globals(child)) else {
            self.type_mismatch(GLOBAL, "gets no globals, since they are not a mapping");
            return Ok(());
        };
        self.spend(inherited.len())?;
        self.under(&GLOBAL.into(), |this| {
            for (key, value) in inherited.snapshot() {
                match (value, own.get(&key)) {
                    (Value::Map(table), None) => drop(own.insert(key, this.shallow_copy(&table)?)),
                    (Value::Map(table), Some(Value::Map(own_table))) => {
                        let table = this.shallow_copy(&table)?;
                        this.under(&key, |this| this.fill(&table, &own_table, Nulls::Keep))?;
                        own.insert(key, table);
                    }
                    (Value::Map(_), Some(_)) | (_, Some(Value::Map(_))) => {
                        this.type_mismatch(
                            &key,
                            "is not inherited, since only one of the two charts has a mapping there",
                        );
                    }
                    (value, _) => drop(own.insert(key, value)),
                }
            }
            Ok(())
        })?;
        child.insert(GLOBAL, own);
        Ok(())
    }

    /// Whether `wanted` is this value, or is in it at any level.
    fn holds(&mut self, value: &Value, wanted: &Map) -> Result<bool, Error> {
        let Value::Map(map) = value else { return Ok(false) };
        self.spend(map.len())?;
        for (key, inner) in map.entries().iter() {
            if self.under(key, |this| this.holds(inner, wanted))? {
                return Ok(true);
            }
        }
        Ok(map.is_same(wanted))
    }

    fn compare_shapes(&mut self, key: &Str, given: &Value, default: &Value) {
        match (given, default) {
            (Value::Nil, _) | (_, Value::Nil) => {}
            (Value::Map(_), _) => self.type_mismatch(key, "is a mapping, though its default is not"),
            (_, Value::Map(_)) => self.type_mismatch(key, "is not a mapping, though its default is"),
            _ => {}
        }
    }

    fn type_mismatch(&mut self, key: impl Into<Str>, problem: &str) {
        if !self.quiet {
            self.warn(format!("{} {problem}", self.path.with(&key.into())));
        }
    }

    /// Does some work one level down, at `key`.
    fn under<T>(&mut self, key: &Str, work: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.path.depth() >= limits::VALUES_DEPTH {
            return Err(Error::values(format!(
                "the values nest deeper than the limit of {}",
                limits::VALUES_DEPTH
            )));
        }
        self.path.push_key(key.clone());
        let result = work(self);
        self.path.pop();
        result
    }
}

/// Removes the nulls from a map, and from the maps in it at every level.
fn remove_nulls(map: &Map) {
    let mut nulls = Vec::new();
    for (key, value) in map.entries().iter() {
        match value {
            Value::Nil => nulls.push(key.clone()),
            Value::Map(inner) => remove_nulls(inner),
            _ => {}
        }
    }
    for key in nulls {
        map.remove(key);
    }
}

/// The mapping at a dotted path.
pub(crate) fn table_at(values: &Map, path: &str) -> Option<Map> {
    path.split('.').try_fold(values.clone(), |table, key| table.get(key)?.as_map().cloned())
}
