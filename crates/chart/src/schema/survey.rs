//! Checks that a schema is well formed for its draft, and notes the parts that references can name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use windlass_template::{Budget, Map, Regex, Str, Value};

use super::{Pattern, Type, canonical, format};
use crate::limits;
use crate::values::ValuePath;

/// Where Helm takes the file to be, which relative references start from.
const LOCATION: &str = "file:///values.schema.json";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    Four,
    Six,
    Seven,
    Y2019,
    Y2020,
}

/// The whole file, or a part of it with an `$id` of its own.
pub(super) struct Resource {
    pub url: String,
    pub draft: Draft,
    pub top: Value,
    pub anchors: HashMap<String, Value>,
    pub dynamic_anchors: Vec<(String, Value)>,
}

pub(super) struct Survey<'a> {
    pub resources: Vec<Resource>,
    pub by_url: HashMap<String, usize>,
    /// The resource that each schema is in.
    pub homes: HashMap<Identity, usize>,
    patterns: HashMap<Str, Pattern>,
    pattern_budget: &'a Budget,
    path: ValuePath,
}

/// Tells one mapping in the file from another.
pub(super) type Identity = usize;

pub(super) fn identity(schema: &Map) -> Identity {
    std::ptr::from_ref(&*schema.entries()).addr()
}

/// What a keyword's value must be.
#[derive(Clone, Copy)]
enum Form {
    Schema,
    SchemaOrBoolean,
    Schemas,
    SchemaOrSchemas,
    SchemaOrKeys,
    /// A mapping whose values have this form.
    Each(&'static Form),
    /// A mapping from patterns to schemas.
    ByPattern,
    Is(Type),
    Count,
    Positive,
    Keys,
    Choices,
    Types,
    Pattern,
    Reference,
    Id,
    Anchor,
}

fn form(keyword: &[u8], draft: Draft) -> Option<Form> {
    use Draft::{Four, Seven, Six, Y2019, Y2020};
    let (since, form) = match keyword {
        b"description" | b"title" | b"format" | b"$schema" => (Four, Form::Is(Type::String)),
        b"type" => (Four, Form::Types),
        b"properties" | b"definitions" => (Four, Form::Each(&Form::Schema)),
        b"patternProperties" => (Four, Form::ByPattern),
        b"additionalProperties" => (Four, Form::SchemaOrBoolean),
        b"additionalItems" if draft < Y2020 => (Four, Form::SchemaOrBoolean),
        b"items" => (Four, if draft < Y2020 { Form::SchemaOrSchemas } else { Form::Schema }),
        b"dependencies" => (Four, Form::Each(&Form::SchemaOrKeys)),
        b"allOf" | b"anyOf" | b"oneOf" => (Four, Form::Schemas),
        b"not" => (Four, Form::Schema),
        b"required" => (Four, Form::Keys),
        b"enum" => (Four, if draft < Y2019 { Form::Choices } else { Form::Is(Type::Array) }),
        b"pattern" => (Four, Form::Pattern),
        b"minimum" | b"maximum" => (Four, Form::Is(Type::Number)),
        b"exclusiveMinimum" | b"exclusiveMaximum" => {
            (Four, Form::Is(if draft == Four { Type::Boolean } else { Type::Number }))
        }
        b"multipleOf" => (Four, Form::Positive),
        b"minLength" | b"maxLength" | b"minItems" | b"maxItems" | b"minProperties" | b"maxProperties" => {
            (Four, Form::Count)
        }
        b"uniqueItems" => (Four, Form::Is(Type::Boolean)),
        b"id" | b"$ref" if draft == Four => (Four, Form::Is(Type::String)),
        b"$ref" => (Six, Form::Reference),
        b"$id" => (Six, if draft < Y2019 { Form::Reference } else { Form::Id }),
        b"contains" | b"propertyNames" => (Six, Form::Schema),
        b"if" | b"then" | b"else" => (Seven, Form::Schema),
        b"examples" => (Seven, Form::Is(Type::Array)),
        b"$comment" | b"contentMediaType" | b"contentEncoding" => (Seven, Form::Is(Type::String)),
        b"readOnly" | b"writeOnly" => (Seven, Form::Is(Type::Boolean)),
        b"$defs" | b"dependentSchemas" => (Y2019, Form::Each(&Form::Schema)),
        b"dependentRequired" => (Y2019, Form::Each(&Form::Keys)),
        b"unevaluatedItems" | b"unevaluatedProperties" | b"contentSchema" => (Y2019, Form::Schema),
        b"minContains" | b"maxContains" => (Y2019, Form::Count),
        b"deprecated" => (Y2019, Form::Is(Type::Boolean)),
        b"$anchor" => (Y2019, Form::Anchor),
        b"$recursiveRef" => (Y2019, Form::Reference),
        b"$recursiveAnchor" => (Y2019, if draft == Y2019 { Form::Is(Type::Boolean) } else { Form::Anchor }),
        b"prefixItems" => (Y2020, Form::Schemas),
        b"$dynamicRef" => (Y2020, Form::Reference),
        b"$dynamicAnchor" => (Y2020, Form::Anchor),
        _ => return None,
    };
    (draft >= since).then_some(form)
}

impl<'a> Survey<'a> {
    pub(super) fn new(pattern_budget: &'a Budget) -> Self {
        let (resources, by_url, homes, patterns, path) = Default::default();
        Self { resources, by_url, homes, patterns, pattern_budget, path }
    }

    /// Looks over a schema within the resource `home`, or over the whole file.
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
        let (text, number) =
            (value.as_str(), if let Value::Float(number) = value { *number } else { f64::NAN });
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
            (Form::Id, _) => {
                let has_fragment =
                    text.and_then(|id| id.split_once('#')).is_some_and(|(_, rest)| !rest.is_empty());
                self.expect(is_reference() && !has_fragment, "a URI without a fragment")
            }
            (Form::Anchor, _) => self.expect(text.is_some_and(is_anchor), "a plain name"),
        }
    }

    /// Compiles a pattern, once however often it is used.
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

    /// Notes the names that a schema gives itself, and says which resource it is in.
    fn name(&mut self, keywords: &Map, outer: Option<usize>) -> Result<usize, String> {
        let text = |keyword: &str| keywords.get(keyword)?.as_str().map(str::to_owned);
        let id = |draft| {
            let is_hidden = draft < Draft::Y2019 && keywords.contains_key("$ref");
            text(if draft == Draft::Four { "id" } else { "$id" }).filter(|_| !is_hidden).unwrap_or_default()
        };
        let (base, inherited) = outer.map_or((LOCATION, Draft::Y2020), |outer| {
            (&*self.resources[outer].url, self.resources[outer].draft)
        });
        let declared =
            text("$schema").map(|url| Draft::at(&url).ok_or_else(|| super::compile::outside(&url)));
        let declared =
            declared.transpose()?.filter(|&draft| outer.is_none() || !split(&id(draft)).0.is_empty());
        let draft = declared.unwrap_or(inherited);
        let id = id(draft);
        let (address, fragment) = split(&id);

        let top = Value::Map(keywords.clone());
        let home = match outer {
            Some(outer) if address.is_empty() => outer,
            _ => {
                let (url, home) = (join(base, address), self.resources.len());
                if url.len() > limits::PATH_BYTES {
                    return Err(format!("an id is longer than the limit of {} bytes", limits::PATH_BYTES));
                }
                if self.by_url.insert(url.clone(), home).is_some() {
                    return Err(format!("two schemas have the id {id:?}"));
                }
                self.by_url.entry(LOCATION.to_owned()).or_insert(home);
                let (anchors, dynamic_anchors) = Default::default();
                self.resources.push(Resource { url, draft, top: top.clone(), anchors, dynamic_anchors });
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

impl Draft {
    pub(super) fn at(url: &str) -> Option<Self> {
        let url = split(url).0;
        let address = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
        match address.strip_prefix("json-schema.org/")? {
            "draft-04/schema" => Some(Self::Four),
            "draft-06/schema" => Some(Self::Six),
            "draft-07/schema" => Some(Self::Seven),
            "draft/2019-09/schema" => Some(Self::Y2019),
            "draft/2020-12/schema" | "schema" => Some(Self::Y2020),
            _ => None,
        }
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

/// A URI's address and its fragment.
pub(super) fn split(uri: &str) -> (&str, &str) {
    uri.split_once('#').unwrap_or((uri, ""))
}

/// Resolves an address against an absolute one.
pub(super) fn join(base: &str, address: &str) -> String {
    if address.is_empty() {
        return base.to_owned();
    }
    let Some((scheme, rest)) = base.split_once("://").filter(|_| !format::has_scheme(address)) else {
        return address.to_owned();
    };
    if address.starts_with("//") {
        return format!("{scheme}:{address}");
    }
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut parts: Vec<&str> = if address.starts_with('/') { Vec::new() } else { path.split('/').collect() };
    parts.pop();
    for part in address.trim_start_matches('/').split('/') {
        match part {
            "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{scheme}://{host}/{}", parts.join("/"))
}
