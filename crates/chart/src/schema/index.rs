//! Checks that a schema is well formed for its draft, and indexes the parts that references can name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use windlass_template::{Budget, Map, Regex, Str, Value};

use super::draft::{Draft, Form, form};
use super::uri::{join, not_opened, split};
use super::{Pattern, Type, canonical, format};
use crate::limits;
use crate::values::ValuePath;

/// The URL that Helm gives the file. Relative references are resolved against it.
const LOCATION: &str = "file:///values.schema.json";

/// The whole file, or a part of it with an `$id` of its own.
pub(super) struct Resource {
    pub url: String,
    pub draft: Draft,
    pub top: Value,
    pub anchors: HashMap<String, Value>,
    pub dynamic_anchors: Vec<(String, Value)>,
}

pub(super) struct SchemaIndex<'a> {
    pub resources: Vec<Resource>,
    pub by_url: HashMap<String, usize>,
    /// The resource that each schema is in.
    pub homes: HashMap<Identity, usize>,
    patterns: HashMap<Str, Pattern>,
    pattern_budget: &'a Budget,
    path: ValuePath,
}

/// Identifies one mapping in the file.
pub(super) type Identity = usize;

pub(super) fn identity(schema: &Map) -> Identity {
    std::ptr::from_ref(&*schema.entries()).addr()
}

impl<'a> SchemaIndex<'a> {
    pub(super) fn new(pattern_budget: &'a Budget) -> Self {
        Self {
            resources: Vec::new(),
            by_url: HashMap::new(),
            homes: HashMap::new(),
            patterns: HashMap::new(),
            pattern_budget,
            path: ValuePath::default(),
        }
    }

    /// Checks and indexes a schema within the resource `home`, or the whole file if there is no `home`.
    pub(super) fn schema(&mut self, schema: &Value, home: Option<usize>) -> Result<(), String> {
        let Value::Map(keywords) = schema else {
            let allows_booleans = home.is_none_or(|home| self.resources[home].draft > Draft::Four);
            return self.expect(allows_booleans && schema.as_bool().is_some(), "a schema");
        };
        let home = self.name(keywords, home)?;
        self.homes.insert(identity(keywords), home);
        let draft = self.resources[home].draft;
        for (keyword, value) in keywords.entries().iter() {
            if let Some(form) = form(keyword, draft) {
                self.path.push_key(keyword.clone());
                self.check(form, value, home)?;
                self.path.pop();
            }
        }
        Ok(())
    }

    fn check(&mut self, form: Form, value: &Value, home: usize) -> Result<(), String> {
        let text = value.as_str();
        let number = if let Value::Float(number) = value { *number } else { f64::NAN };
        let is_type = |name: &Value| name.as_str().and_then(Type::named).is_some();
        let is_reference = || text.is_some_and(format::is_uri_reference);
        match (form, value) {
            (Form::SchemaOrBoolean, Value::Bool(_)) => Ok(()),
            (Form::SchemaOrKeys, Value::List(_)) | (Form::Keys, _) => {
                let least = usize::from(self.resources[home].draft == Draft::Four);
                self.expect(
                    is_set(value, least, |key| key.as_string().is_some()),
                    "a list of different strings",
                )
            }
            (Form::Schemas | Form::SchemaOrSchemas, Value::List(list)) if !list.is_empty() => {
                list.items().iter().enumerate().try_for_each(|(index, item)| {
                    self.path.push_index(index);
                    self.schema(item, Some(home)).map(|()| self.path.pop())
                })
            }
            (Form::Schema | Form::SchemaOrBoolean | Form::SchemaOrSchemas | Form::SchemaOrKeys, _) => {
                self.schema(value, Some(home))
            }
            (Form::Each(_) | Form::ByPattern, Value::Map(map)) => {
                map.entries().iter().try_for_each(|(key, item)| {
                    self.path.push_key(key.clone());
                    let form = if let Form::Each(form) = form {
                        *form
                    } else {
                        self.pattern(key).map(|_| Form::Schema)?
                    };
                    self.check(form, item, home).map(|()| self.path.pop())
                })
            }
            (Form::Pattern, Value::String(pattern)) => self.pattern(pattern).map(drop),
            (Form::Pattern, _) => self.expect(false, "a string"),
            (Form::Each(_) | Form::ByPattern, _) => self.expect(false, "a mapping"),
            (Form::Schemas, _) => self.expect(false, "a list of one or more schemas"),
            (Form::Is(wanted), _) => self.expect(wanted.admits(value), wanted.phrase()),
            (Form::Count, _) => self.expect(number >= 0.0 && number.fract() == 0.0, "a count"),
            (Form::Positive, _) => self.expect(number > 0.0, "a number above 0"),
            (Form::Choices, _) => {
                self.expect(is_set(value, 1, |_| true), "a list of one or more different values")
            }
            (Form::Types, _) => {
                self.expect(is_type(value) || is_set(value, 1, is_type), "a type or a list of types")
            }
            (Form::Reference, _) => self.expect(is_reference(), "a URI"),
            (Form::ChartId, _) => {
                let has_fragment =
                    text.and_then(|id| id.split_once('#')).is_some_and(|(_, rest)| !rest.is_empty());
                self.expect(is_reference() && !has_fragment, "a URI without a fragment")
            }
            (Form::Anchor, _) => self.expect(text.is_some_and(is_anchor), "a plain name"),
        }
    }

    /// Compiles a pattern. A pattern that is used several times is compiled only once.
    pub(super) fn pattern(&mut self, source: &Str) -> Result<Pattern, String> {
        if !self.patterns.contains_key(source) {
            let regex = Regex::new_within(&source.to_string_lossy(), self.pattern_budget)
                .map_err(|problem| format!("{} is not a usable pattern: {problem}", self.path))?;
            self.patterns.insert(source.clone(), Pattern { source: source.clone(), regex: Arc::new(regex) });
        }
        Ok(self.patterns[source].clone())
    }

    fn expect(&self, holds: bool, wanted: &str) -> Result<(), String> {
        if holds { Ok(()) } else { Err(format!("{} must be {wanted}", self.path)) }
    }

    /// Records the ids and anchors that a schema declares, and returns the resource that the schema is in.
    fn name(&mut self, keywords: &Map, outer: Option<usize>) -> Result<usize, String> {
        let text = |keyword: &str| keywords.get(keyword)?.as_str().map(str::to_owned);
        let id = |draft| {
            let is_hidden = draft < Draft::Y2019 && keywords.contains_key("$ref");
            text(if draft == Draft::Four { "id" } else { "$id" }).filter(|_| !is_hidden).unwrap_or_default()
        };
        let (base, inherited) = outer.map_or((LOCATION, Draft::Y2020), |outer| {
            (&*self.resources[outer].url, self.resources[outer].draft)
        });
        let declared = text("$schema").map(|url| Draft::at(&url).ok_or_else(|| not_opened(&url)));
        // `$schema` counts only at the top of a resource.
        let declared =
            declared.transpose()?.filter(|&draft| outer.is_none() || !split(&id(draft)).0.is_empty());
        let draft = declared.unwrap_or(inherited);
        let id = id(draft);
        let (address, fragment) = split(&id);

        let top = Value::Map(keywords.clone());
        let home = match outer {
            Some(outer) if address.is_empty() => outer,
            _ => {
                let url = join(base, address);
                let home = self.resources.len();
                if url.len() > limits::PATH_BYTES {
                    return Err(format!("an id is longer than the limit of {} bytes", limits::PATH_BYTES));
                }
                if self.by_url.insert(url.clone(), home).is_some() {
                    return Err(format!("two schemas have the id {id:?}"));
                }
                self.by_url.entry(LOCATION.to_owned()).or_insert(home);
                self.resources.push(Resource {
                    url,
                    draft,
                    top: top.clone(),
                    anchors: HashMap::new(),
                    dynamic_anchors: Vec::new(),
                });
                home
            }
        };
        let dynamic = match draft {
            Draft::Y2019 if keywords.get("$recursiveAnchor") == Some(true.into()) => Some(String::new()),
            Draft::Y2020 => text("$dynamicAnchor"),
            _ => None,
        };
        let fixed = if draft < Draft::Y2019 { Some(fragment.to_owned()) } else { text("$anchor") };
        let resource = &mut self.resources[home];
        resource.dynamic_anchors.extend(dynamic.clone().map(|anchor| (anchor, top.clone())));
        let anchors = [fixed.filter(|fixed| Some(fixed) != dynamic.as_ref()), dynamic].into_iter().flatten();
        for anchor in anchors.filter(|anchor| !anchor.is_empty() && !anchor.starts_with('/')) {
            if resource.anchors.insert(anchor.clone(), top.clone()).is_some() {
                return Err(format!("two schemas have the anchor {anchor:?}"));
            }
        }
        Ok(home)
    }
}

fn is_set(value: &Value, least: usize, is_member: impl Fn(&Value) -> bool) -> bool {
    let mut seen = HashSet::new();
    value.as_list().is_some_and(|list| {
        list.len() >= least && list.items().iter().all(|item| is_member(item) && seen.insert(canonical(item)))
    })
}

fn is_anchor(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
}
