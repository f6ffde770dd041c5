//! What a chart's `values.schema.json` says about one value, as far as a CRD's schema can express it.

use serde_json::{Map, Value, json};
use windlass_template::{Budget, Regex};

/// How many references and `allOf` are followed for one value.
const MOST_SCHEMAS: usize = 32;
const BOUNDS: [&str; 2] = ["minimum", "maximum"];

/// Schemas that all apply to one value.
#[derive(Clone)]
pub(super) struct SchemaRules<'a> {
    root: &'a Value,
    /// All the patterns of the file share this budget. Once it is spent, further patterns are left out.
    budget: &'a Budget,
    schemas: Vec<&'a Value>,
    description: Option<&'a str>,
}

impl<'a> SchemaRules<'a> {
    pub(super) fn of(root: &'a Value, budget: &'a Budget) -> Self {
        Self::resolve(root, budget, vec![root])
    }

    fn resolve(root: &'a Value, budget: &'a Budget, mut pending: Vec<&'a Value>) -> Self {
        let mut rules = Self { root, budget, schemas: Vec::new(), description: None };
        for index in 0..MOST_SCHEMAS {
            let Some(&schema) = pending.get(index) else { break };
            rules.description = rules.description.or(schema["description"].as_str());
            // Older drafts ignore the keywords beside a `$ref`, so those keywords must not make the CRD stricter.
            if let Some(reference) = schema["$ref"].as_str() {
                pending.extend(reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer)));
            } else {
                pending.extend(schema["allOf"].as_array().into_iter().flatten());
                rules.schemas.push(schema);
            }
        }
        rules
    }

    pub(super) fn description(&self) -> Option<&'a str> {
        self.description.or_else(|| self.keyword("title")?.as_str()).filter(|text| !text.trim().is_empty())
    }

    pub(super) fn property_names(&self) -> impl Iterator<Item = &'a String> {
        self.schemas.iter().filter_map(|schema| schema["properties"].as_object()).flat_map(Map::keys)
    }

    pub(super) fn property(&self, name: &str) -> Self {
        let schemas = self.schemas.iter().filter_map(|schema| schema["properties"].get(name));
        Self::resolve(self.root, self.budget, schemas.collect())
    }

    pub(super) fn items(&self) -> Self {
        let uniform = self.schemas.iter().filter(|schema| schema.get("prefixItems").is_none());
        let schemas = uniform.map(|schema| &schema["items"]).filter(|schema| schema.is_object());
        Self::resolve(self.root, self.budget, schemas.collect())
    }

    /// The keywords for a CRD. A keyword that any of the chart's own `defaults` would violate is left out.
    pub(super) fn constraints(&self, defaults: &[&Value]) -> Map<String, Value> {
        let mut kept = Map::new();
        let Some(kind) =
            self.single_type().filter(|kind| defaults.iter().all(|default| is_of_type(default, kind)))
        else {
            return kept;
        };
        kept.insert("type".into(), kind.into());
        let keywords: &[&str] = match kind {
            "string" => &["enum", "pattern"],
            "integer" | "number" => &BOUNDS,
            _ => &[],
        };
        for &keyword in keywords {
            if let Some(written) = self.keyword(keyword)
                && let Some(rule) = translate(keyword, written, kind, self.budget)
                && defaults.iter().all(|value| obeys(value, keyword, &rule, self.budget))
            {
                kept.insert(keyword.into(), rule);
            }
        }
        kept
    }

    fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.schemas.iter().find_map(|schema| schema.get(name))
    }

    fn single_type(&self) -> Option<&'a str> {
        let written = self.keyword("type")?;
        let listed = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
        let mut types = listed.iter().filter_map(Value::as_str).filter(|name| *name != "null");
        let is_known =
            |name: &&str| ["string", "integer", "number", "boolean", "array", "object"].contains(name);
        types.next().filter(is_known).filter(|_| types.next().is_none())
    }
}

/// A keyword's value in the form that the API server accepts, or `None` if there is no such form.
fn translate(keyword: &str, rule: &Value, kind: &str, budget: &Budget) -> Option<Value> {
    match keyword {
        // The API server refuses null under any enum, even one that lists it.
        "enum" => rule.as_array()?.iter().all(Value::is_string).then(|| rule.clone()),
        "pattern" => Regex::new_within(rule.as_str()?, budget).ok().map(|_| rule.clone()),
        _ if kind == "integer" => {
            rule.as_i64().and_then(|bound| i32::try_from(bound).ok()).map(|bound| json!(bound))
        }
        _ => rule.is_number().then(|| rule.clone()),
    }
}

fn obeys(value: &Value, keyword: &str, rule: &Value, budget: &Budget) -> bool {
    match keyword {
        "enum" => rule.as_array().is_some_and(|allowed| allowed.contains(value)),
        _ if value.is_null() => true,
        "pattern" => rule.as_str().zip(value.as_str()).is_some_and(|(pattern, text)| {
            let regex = Regex::new_within(pattern, budget);
            regex.and_then(|regex| regex.is_match_within(text, budget)).unwrap_or(false)
        }),
        "minimum" => value.as_f64() >= rule.as_f64(),
        _ => value.as_f64() <= rule.as_f64(),
    }
}

fn is_of_type(value: &Value, kind: &str) -> bool {
    match kind {
        _ if value.is_null() => true,
        "string" => value.is_string(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        _ => value.is_object(),
    }
}
