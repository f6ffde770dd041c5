//! Finds the nulls that were meant to remove a default but, as in Helm, had no effect.

use windlass_template::{Map, Str, Value};

use super::path::ValuePath;
use crate::chart_tree::{ChartId, ChartTree};

/// How many nulls are checked.
const MAX_NULLS: usize = 1000;
/// The position of the user's layer.
const USER: usize = 0;

/// Values from one source, and the path at which they apply.
struct Layer {
    prefix: Vec<Str>,
    values: Map,
}

struct Null {
    /// The index of the layer that has the null. Earlier layers override later ones.
    source: usize,
    path: Vec<Str>,
}

/// Compares the nulls of the user, and those that a chart gives its subcharts, with the `result`.
pub(crate) fn ineffective_nulls(charts: &ChartTree, user: Map, result: &Map) -> Vec<String> {
    let mut nulls = Vec::new();
    find_nulls(&user, &mut Vec::new(), USER, &mut nulls);
    let mut layers = vec![Layer { prefix: Vec::new(), values: user }];
    add_layers(charts, ChartTree::ROOT, &[], &mut layers, &mut nulls);

    let judge = |Null { source, path }| {
        let outcome = value_at(result, &path)?;
        let in_layer = |layer: &Layer| value_at(&layer.values, path.strip_prefix(&*layer.prefix)?);
        if layers[..source].iter().any(|layer| in_layer(layer).is_some()) {
            return None;
        }
        let defaults: Vec<Value> = layers[source + 1..].iter().filter_map(in_layer).collect();
        let has_default = defaults.iter().any(|default| !default.is_nil());
        let problem = match (has_default, outcome.is_nil()) {
            (true, false) => "does not remove the default",
            (true, true) => "hides the default but stays as a key",
            // A global may have its default in any subchart.
            (false, true) if source == USER && defaults.is_empty() && path[0] != "global" => {
                "has no default to remove and stays as a key"
            }
            _ => return None,
        };
        Some(format!("the null at {} {problem}, as in Helm", ValuePath::from_iter(path)))
    };
    nulls.into_iter().filter_map(judge).collect()
}

fn add_layers(
    charts: &ChartTree,
    id: ChartId,
    prefix: &[Str],
    layers: &mut Vec<Layer>,
    nulls: &mut Vec<Null>,
) {
    let node = &charts[id];
    let source = layers.len();
    layers.push(Layer { prefix: prefix.to_vec(), values: node.own_defaults.clone() });
    for &child in &node.children {
        let name = charts[child].name;
        let mut prefix = [prefix, &[name.into()]].concat();
        if let Some(Value::Map(section)) = node.own_defaults.get(name) {
            find_nulls(&section, &mut prefix, source, nulls);
        }
        add_layers(charts, child, &prefix, layers, nulls);
    }
}

fn find_nulls(values: &Map, path: &mut Vec<Str>, source: usize, nulls: &mut Vec<Null>) {
    for (key, value) in values.entries().iter() {
        path.push(key.clone());
        match value {
            Value::Nil if nulls.len() < MAX_NULLS => nulls.push(Null { source, path: path.clone() }),
            Value::Map(inner) => find_nulls(inner, path, source, nulls),
            _ => {}
        }
        path.pop();
    }
}

fn value_at(values: &Map, path: &[Str]) -> Option<Value> {
    path.iter().try_fold(Value::Map(values.clone()), |value, key| value.as_map()?.get(key))
}
