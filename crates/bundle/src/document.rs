//! One YAML document, and the Kubernetes objects in it.

use serde_json::Value;
use windlass_template::yaml::{self, Node};

use crate::manifest::HEADER;

/// A piece of YAML and the file that it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    /// The template's path, such as `web/charts/db/templates/service.yaml`.
    pub source: String,
    /// The YAML. Only a file of `crds/` can hold several documents.
    pub text: String,
    /// The `kind`, which is empty for a document of nothing but comments.
    pub kind: String,
}

/// YAML that is malformed, or is not a Kubernetes object. The message quotes no value from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {yaml}")]
pub struct Error {
    /// The [`Document::source`].
    pub file: String,
    /// The line and the problem.
    pub yaml: yaml::Error,
}

impl Error {
    pub(crate) fn new(file: &str, yaml: yaml::Error) -> Self {
        Self { file: file.to_owned(), yaml }
    }
}

impl Document {
    /// Reads the kind from `text`.
    pub fn new(source: &str, text: &str) -> Result<Self, Error> {
        let kind = yaml::parse(text).and_then(|tree| Ok(tree.root().field("kind")?.text()?.into_owned()));
        let kind = kind.map_err(|error| Error::new(source, error))?;
        Ok(Self { source: source.to_owned(), text: text.to_owned(), kind })
    }

    /// Writes an object as a document.
    pub fn from_object(source: &str, object: &Value) -> Self {
        let mut text = yaml::json_to_string(object);
        if text.ends_with('\n') {
            text.pop();
        }
        Self { source: source.to_owned(), text, kind: object["kind"].as_str().unwrap_or_default().to_owned() }
    }

    /// The objects, as Helm and `kubectl` would send them. A list gives its items, and each has an
    /// `apiVersion` and a `kind`.
    pub fn objects(&self) -> Result<Vec<Value>, Error> {
        // In a manifest a line break follows the text, and a block scalar at the end of the text includes that break.
        let text = format!("{}\n", self.text);
        let mut objects = Vec::new();
        for (lines_before, text) in yaml::documents(&text).map_err(|error| Error::new(&self.source, error))? {
            objects.extend(
                objects_in(text).map_err(|error| Error::new(&self.source, error.below(lines_before)))?,
            );
        }
        Ok(objects)
    }

    /// The pieces of the document as it stands in a manifest, and as `helm template` prints it.
    pub fn framed(&self) -> [&str; 5] {
        [HEADER, &self.source, "\n", &self.text, "\n"]
    }
}

/// The objects in one YAML document, or in a series of JSON values.
pub(crate) fn objects_in(text: &str) -> Result<Vec<Value>, yaml::Error> {
    let mut objects = Vec::new();
    // JSON is not quite YAML: it has other escapes, and may be indented with tabs.
    let as_json =
        || serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>().ok();
    match text.trim_start().starts_with('{').then(as_json).flatten() {
        Some(values) => {
            for value in &values {
                collect(yaml::parse(&yaml::json_to_string(value))?.root(), None, &mut objects)?;
            }
        }
        None => collect(yaml::parse(text)?.root(), None, &mut objects)?,
    }
    Ok(objects)
}

/// Adds the object at `node` or, if it is a list, its items. The items of a typed list may omit their own type.
fn collect(node: Node, list_type: Option<[&str; 2]>, objects: &mut Vec<Value>) -> Result<(), yaml::Error> {
    if node.is_null() {
        return Ok(());
    }
    let own_type = [node.field("apiVersion")?.text()?, node.field("kind")?.text()?];
    let [api_version, kind] = match (own_type.each_ref().map(|text| &**text), list_type) {
        (["", ""], Some(list_type)) => list_type,
        (own_type, _) => own_type,
    };
    if let Some(items) = node.get("items")
        && let Some(item_kind) = kind.strip_suffix("List")
    {
        return items.items()?.try_for_each(|item| collect(item, Some([api_version, item_kind]), objects));
    }
    let mut object = node.to_json();
    for (name, value) in [("kind", kind), ("apiVersion", api_version)] {
        if value.is_empty() {
            return Err(node.error(format!("the object has no {name}")));
        }
        object[name] = value.into();
    }
    objects.push(object);
    Ok(())
}
