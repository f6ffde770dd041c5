//! A chart's values as the schema of a CRD's `spec`, so that `kubectl explain` documents the chart.
//!
//! When in doubt, the schema is permissive. It has no defaults and requires nothing, since the chart's own defaults
//! apply to whatever a `spec` leaves out. It prunes nothing, and it allows null, which removes a default. The chart's
//! full schema is still enforced when the chart is rendered.

mod comments;
mod rules;

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use self::comments::Comments;
use self::rules::SchemaRules;
use crate::Chart;

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
/// Values that are nested deeper than this are allowed, but not described.
const DEEPEST: usize = 12;
/// A CRD may take about 1.5 MiB, and every client that validates downloads it.
const MOST_BYTES: usize = 600 << 10;
const LONGEST_DESCRIPTION: usize = 1000;
const LONGEST_DEFAULT: usize = 80;

impl Chart {
    /// A structural OpenAPI schema of the chart's values. Types come from `values.schema.json` alone, and
    /// descriptions from that or from the comments of `values.yaml`.
    pub fn values_openapi(&self) -> Value {
        let schema = self.schema.as_ref().and_then(|file| serde_json::from_slice(&file.source).ok());
        let schema: Value = schema.unwrap_or_default();
        let defaults = self.defaults.to_json();
        let comments = Comments::read(self.values_yaml().unwrap_or_default());
        // Describe as many levels as fit within the size limit.
        let properties = (1..=DEEPEST).rev().find_map(|depth| {
            let budget = crate::schema::pattern_budget();
            let rules = SchemaRules::of(&schema, &budget);
            let top = ValueInfo { rules, defaults: vec![&defaults], comments: Some(&comments) };
            let mut room = MOST_BYTES;
            top.properties(depth, &mut room)
        });
        json!({"type": "object", OPEN: true, "properties": properties.unwrap_or_default()})
    }
}

/// All that the chart says about one value.
struct ValueInfo<'a> {
    rules: SchemaRules<'a>,
    /// The chart's defaults for the value. Within a list there can be several.
    defaults: Vec<&'a Value>,
    comments: Option<&'a Comments>,
}

impl ValueInfo<'_> {
    /// Returns `None` if the schema needs more than `room` bytes.
    fn describe(&self, depth: usize, room: &mut usize) -> Option<Value> {
        let mut schema = self.rules.constraints(&self.defaults);
        let kind = schema.get("type").and_then(Value::as_str).map(str::to_owned);
        schema.insert("nullable".into(), true.into());
        schema.extend(self.description().map(|text| ("description".to_owned(), text.into())));
        let is_open = matches!(kind.as_deref(), None | Some("object"));
        if is_open {
            schema.insert(OPEN.into(), true.into());
        }
        *room = room.checked_sub(json!(schema).to_string().len())?;
        if is_open {
            let properties = self.properties(depth, room)?;
            schema.extend((!properties.is_empty()).then(|| ("properties".to_owned(), properties.into())));
        } else if kind.as_deref() == Some("array") {
            schema.insert("items".into(), self.items(depth, room)?);
        }
        Some(schema.into())
    }

    fn properties(&self, depth: usize, room: &mut usize) -> Option<Map<String, Value>> {
        let Some(depth) = depth.checked_sub(1) else { return Some(Map::new()) };
        let given = self.defaults.iter().filter_map(|value| value.as_object()).flat_map(Map::keys);
        let names: BTreeSet<_> = self.rules.property_names().chain(given).collect();
        let describe = |name: &String| {
            *room = room.checked_sub(name.len())?;
            let place = ValueInfo {
                rules: self.rules.property(name),
                defaults: self.defaults.iter().filter_map(|value| value.get(name)).collect(),
                comments: self.comments.and_then(|comments| comments.children.get(name)),
            };
            Some((name.clone(), place.describe(depth, room)?))
        };
        names.into_iter().map(describe).collect()
    }

    fn items(&self, depth: usize, room: &mut usize) -> Option<Value> {
        let Some(depth) = depth.checked_sub(1) else { return Some(json!({OPEN: true, "nullable": true})) };
        let items = self.defaults.iter().filter_map(|value| value.as_array()).flatten();
        let defaults = items.collect();
        ValueInfo { rules: self.rules.items(), defaults, comments: None }.describe(depth, room)
    }

    fn description(&self) -> Option<String> {
        let comment = self.comments.map(|comments| &*comments.text);
        let text = self.rules.description().or(comment).unwrap_or_default().trim();
        let text = &text[..text.floor_char_boundary(LONGEST_DESCRIPTION)];
        // Only a key of `values.yaml` has comments and a single default. A field of a list's items has neither.
        let default =
            self.comments.and(self.defaults.first()).filter(|value| !value.is_object() && !value.is_null());
        let default = default.map(ToString::to_string).filter(|shown| shown.len() <= LONGEST_DEFAULT);
        let default = default.map_or_else(String::new, |shown| format!("\nDefault: {shown}"));
        // Control characters are removed, because `kubectl explain` prints the description to a terminal.
        let text = format!("{text}{default}")
            .trim()
            .replace(|character: char| character.is_control() && character != '\n', " ");
        Some(text).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn properties(values: &str, schema: &Value) -> Value {
        let metadata = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
        let schema = schema.to_string();
        let files = [("Chart.yaml", metadata), ("values.yaml", values), ("values.schema.json", &schema)];
        Chart::from_files(files).unwrap().values_openapi()["properties"].take()
    }

    #[test]
    fn comments_in_each_convention_become_descriptions_and_no_type_is_guessed() {
        let values = "# The file.\r\n\r\n## How many.\r\n## At most ten.\r\nreplicas: 2\r\n\
            ## @param image.tag [string] The tag\r\n##\r\nimage:\r\n  tag: ''\r\n  # old: 1\r\n  # -- (bool) Always pull\r\n  pull: true\r\n\
            \x20 # example: 1\r\nport: 80 # The port\r\ncolour: 'a # b'\r\n";

        let found = properties(values, &json!({}));

        let description =
            |pointer: &str| found.pointer(&format!("{pointer}/description")).and_then(Value::as_str);
        assert_eq!(description("/replicas"), Some("How many.\nAt most ten.\nDefault: 2"));
        assert_eq!(description("/image"), None);
        assert_eq!(description("/image/properties/tag"), Some("The tag\nDefault: \"\""));
        assert_eq!(description("/image/properties/pull"), Some("Always pull\nDefault: true"));
        assert_eq!(description("/port"), Some("The port\nDefault: 80"));
        assert_eq!(description("/colour"), Some("Default: \"a # b\""));
        assert!(!found.to_string().contains("\"type\""));
    }

    #[test]
    fn a_rule_is_kept_unless_a_crd_cannot_say_it_or_the_charts_own_default_breaks_it() {
        let schema = json!({
            "required": ["size"],
            "definitions": {"size": {"type": "string", "enum": ["S", "L"], "default": "S"}},
            "properties": {
                "size": {"$ref": "#/definitions/size", "description": "How big"},
                "port": {"type": ["integer", "null"], "minimum": 1, "maximum": 9},
                "unset": {"type": "string", "enum": ["S"]},
                "either": {"type": ["integer", "string"]},
                "hosts": {"type": "array", "items": {"type": "string"}},
            },
        });

        let found = properties("port: 0\nhosts: [1]\nunset: null\n", &schema);

        let open = json!({OPEN: true, "nullable": true});
        assert_eq!(
            found["size"],
            json!({"type": "string", "enum": ["S", "L"], "nullable": true, "description": "How big"})
        );
        assert_eq!(
            found["port"],
            json!({"type": "integer", "maximum": 9, "nullable": true, "description": "Default: 0"})
        );
        assert_eq!(found["unset"], json!({"type": "string", "nullable": true}));
        assert_eq!((&found["either"], &found["hosts"]["items"]), (&open, &open));
    }

    #[test]
    fn all_the_patterns_of_a_schema_share_one_budget() {
        let schema = json!({"properties": {
            "costly": {"type": "string", "pattern": "(a?){500}b"},
            "later": {"type": "string", "pattern": "^x"},
        }});

        let after_a_short_text = properties("costly: b", &schema);
        let after_a_long_text = properties(&format!("costly: {}", "a".repeat(100_000)), &schema);

        assert_eq!(after_a_short_text["later"]["pattern"], "^x");
        assert_eq!(after_a_long_text["later"], json!({"type": "string", "nullable": true}));
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_within_the_size_of_a_crd() {
        let again: Map<_, _> = ('a'..='z').map(|name| (name.to_string(), json!({"$ref": "#"}))).collect();

        let found = properties("", &json!({"type": "object", "allOf": [{"$ref": "#"}], "properties": again}));

        assert_eq!(found["a"]["properties"]["z"]["type"], "object");
        assert!(found.to_string().len() < 2 * MOST_BYTES);
    }
}
