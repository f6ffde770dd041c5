//! `.Chart`: a struct in Helm 3, and in Helm 4 a map made from it.

use windlass_template::{Dialect, Encoded, Kind, List, Map, Object, Type, Value, types};

use super::{Field, Struct};
use crate::{Dependency, Import, Maintainer, Metadata};

static CHART: Type = Type::new("struct { chart.Metadata; IsRoot bool }", Kind::Struct);
static METADATA: Type = Type::new("chart.Metadata", Kind::Struct);
static MAINTAINER: Type = Type::new("*chart.Maintainer", Kind::Pointer);
static MAINTAINERS: Type = Type::new("[]*chart.Maintainer", Kind::Slice).of(&MAINTAINER);
static DEPENDENCY: Type = Type::new("*chart.Dependency", Kind::Pointer);
static DEPENDENCIES: Type = Type::new("[]*chart.Dependency", Kind::Slice).of(&DEPENDENCY);

/// `name` and `dependencies` replace those of `metadata`, since aliases and conditions change them.
pub(crate) fn chart(
    metadata: &Metadata,
    name: &str,
    dependencies: &[Dependency],
    is_root: bool,
    dialect: Dialect,
) -> Value {
    let build = Builder(dialect);
    let annotations = if metadata.annotations.is_empty() {
        Map::nil(&types::STRING_MAP)
    } else {
        string_map(metadata.annotations.iter().map(|(key, value)| (&**key, &**value)))
    };
    let maintainers = metadata.maintainers.iter().map(|maintainer| build.maintainer(maintainer));
    let dependencies = dependencies.iter().map(|dependency| build.dependency(dependency));
    let mut fields = vec![
        Field::optional("Name", "name", name),
        Field::optional("Home", "home", &*metadata.home),
        Field::optional("Sources", "sources", build.strings(&metadata.sources)),
        Field::optional("Version", "version", &*metadata.version),
        Field::optional("Description", "description", &*metadata.description),
        Field::optional("Keywords", "keywords", build.strings(&metadata.keywords)),
        Field::optional("Maintainers", "maintainers", build.list(&MAINTAINERS, maintainers)),
        Field::optional("Icon", "icon", &*metadata.icon),
        Field::optional("APIVersion", "apiVersion", &*metadata.api_version),
        Field::optional("Condition", "condition", &*metadata.condition),
        Field::optional("Tags", "tags", &*metadata.tags),
        Field::optional("AppVersion", "appVersion", &*metadata.app_version),
        Field::optional("Deprecated", "deprecated", metadata.deprecated),
        Field::optional("Annotations", "annotations", annotations),
        Field::optional("KubeVersion", "kubeVersion", &*metadata.kube_version),
        Field::optional("Dependencies", "dependencies", build.list(&DEPENDENCIES, dependencies)),
        Field::optional("Type", "type", &*metadata.chart_type),
    ];
    let embedded = (dialect == Dialect::Helm3).then(|| Struct::value(&METADATA, fields.clone()));
    fields.push(Field::plain("IsRoot", is_root));
    match embedded {
        Some(metadata) => {
            Value::object(Helm3Chart { metadata, is_root, flat: Struct { go_type: &CHART, fields } })
        }
        None => build.record(&CHART, fields),
    }
}

#[derive(Clone, Copy)]
struct Builder(Dialect);

impl Builder {
    fn record(self, go_type: &'static Type, fields: Vec<Field>) -> Value {
        match self.0 {
            Dialect::Helm3 => Struct::value(go_type, fields),
            Dialect::Helm4 => {
                fields.into_iter().map(|field| (field.name, field.value)).collect::<Map>().into()
            }
        }
    }

    fn list(self, go_type: &'static Type, items: impl Iterator<Item = Value>) -> List {
        let items: Vec<Value> = items.collect();
        match self.0 {
            Dialect::Helm3 if items.is_empty() => List::nil(go_type),
            Dialect::Helm3 => List::typed(go_type, items),
            Dialect::Helm4 => items.into(),
        }
    }

    fn strings(self, items: &[String]) -> List {
        self.list(&types::STRING_LIST, items.iter().map(|item| item.as_str().into()))
    }

    fn maintainer(self, Maintainer { name, email, url }: &Maintainer) -> Value {
        let fields = vec![
            Field::optional("Name", "name", &**name),
            Field::optional("Email", "email", &**email),
            Field::optional("URL", "url", &**url),
        ];
        self.record(&MAINTAINER, fields)
    }

    fn dependency(self, dependency: &Dependency) -> Value {
        let imports = dependency.import_values.iter().map(|import| match import {
            Import::Export(key) => key.as_str().into(),
            Import::Table { child, parent } => {
                string_map([("child", &**child), ("parent", &**parent)]).into()
            }
        });
        let fields = vec![
            Field::renamed("Name", "name", &*dependency.name),
            Field::optional("Version", "version", &*dependency.version),
            Field::renamed("Repository", "repository", &*dependency.repository),
            Field::optional("Condition", "condition", &*dependency.condition),
            Field::optional("Tags", "tags", self.strings(&dependency.tags)),
            Field::optional("Enabled", "enabled", dependency.enabled),
            Field::optional("ImportValues", "import-values", self.list(&types::LIST, imports)),
            Field::optional("Alias", "alias", &*dependency.alias),
        ];
        self.record(&DEPENDENCY, fields)
    }
}

fn string_map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Map {
    entries.into_iter().collect::<Map>().with_type(&types::STRING_MAP)
}

/// A struct that embeds the metadata: it prints nested, but its fields and its JSON are flat.
#[derive(Debug)]
struct Helm3Chart {
    metadata: Value,
    is_root: bool,
    flat: Struct,
}

impl Object for Helm3Chart {
    fn go_type(&self) -> &'static Type {
        &CHART
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Metadata", self.metadata.clone()), ("IsRoot", self.is_root.into())]
    }

    fn field(&self, name: &str) -> Option<Value> {
        if name == "Metadata" { Some(self.metadata.clone()) } else { self.flat.field(name) }
    }

    fn encoded(&self) -> Encoded {
        self.flat.encoded()
    }
}
