//! Gives each template its dot, and runs them in Helm's order.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use windlass_template::{Dialect, Held, Map, Options, Renderer, Set, Value};

use super::RenderRequest;
use crate::chart::TemplateFile;
use crate::family::{Family, Id};
use crate::lookup::Bridge;
use crate::values::table_at;
use crate::{Error, objects};

/// A template under its full name, with the dot that it runs with.
pub(super) struct Job<'a> {
    file: &'a TemplateFile,
    scope: Map,
    base_path: Value,
}

/// Helm parses and runs the deepest files first, and those of one depth in reverse order of their names.
pub(super) type Jobs<'a> = BTreeMap<Reverse<(usize, String)>, Job<'a>>;

/// The templates of the whole family. `values` are those of the top chart, once merged.
pub(super) fn jobs<'a>(family: &'a Family<'a>, values: &Map, request: &RenderRequest<'_>) -> Jobs<'a> {
    let mut scopes = Scopes::new(family, request);
    scopes.add(Family::ROOT, values);
    scopes.jobs
}

/// Builds the dot of each chart, and lists the templates that run with it.
struct Scopes<'a> {
    family: &'a Family<'a>,
    dialect: Dialect,
    release: Map,
    capabilities: Value,
    jobs: Jobs<'a>,
}

impl<'a> Scopes<'a> {
    fn new(family: &'a Family<'a>, request: &RenderRequest<'_>) -> Self {
        let RenderRequest { release, dialect, capabilities, .. } = request;
        let release = Map::from_iter([
            ("Name", Value::from(&*release.name)),
            ("Namespace", Value::from(&*release.namespace)),
            ("Revision", Value::Int(release.revision.into())),
            ("IsInstall", Value::Bool(!release.is_upgrade)),
            ("IsUpgrade", Value::Bool(release.is_upgrade)),
            ("Service", Value::from("Helm")),
        ]);
        Self {
            family,
            dialect: *dialect,
            release,
            capabilities: capabilities.to_value(*dialect),
            jobs: Jobs::new(),
        }
    }

    /// Lists the templates of a member and its subcharts, and gives its dot for the parent's `.Subcharts`.
    fn add(&mut self, id: Id, values: &Map) -> Map {
        let family = self.family;
        let dialect = self.dialect;
        let member = &family[id];
        let subcharts = member.children.iter().map(|&child| {
            let name = family[child].name;
            (name, self.add(child, &table_at(values, name).unwrap_or_default()))
        });
        let subcharts: Map = subcharts.collect();
        let chart = member.chart;
        let is_root = id == Family::ROOT;
        let scope = Map::from_iter([
            (
                "Chart",
                objects::chart(&chart.metadata, member.name, &family.dependencies(id), is_root, dialect),
            ),
            ("Files", objects::files(&chart.files)),
            ("Release", self.release.clone().into()),
            ("Capabilities", self.capabilities.clone()),
            ("Values", values.with_type(dialect.values_type()).into()),
            ("Subcharts", subcharts.into()),
        ]);
        let path = family.path(id);
        let base_path = Value::from(format!("{path}/templates"));
        for file in &chart.templates {
            if !chart.metadata.is_library() || is_partial(&file.source.path) {
                let name = format!("{path}/{}", file.source.path);
                let job =
                    Job { file, scope: scope.with_type(dialect.values_type()), base_path: base_path.clone() };
                self.jobs.insert(Reverse((name.matches('/').count(), name)), job);
            }
        }
        scope
    }
}

/// Runs the templates, and gives each one's name and output.
pub(super) fn run<'j>(
    jobs: &'j Jobs<'_>,
    request: &RenderRequest<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<(&'j str, Vec<u8>)>, Error> {
    let RenderRequest { dialect, limits, integers, lookup, replay, .. } = *request;
    let mut set = Set::new();
    let mut parsed_bytes = 0;
    let mut counted = Vec::with_capacity(jobs.len());
    for (Reverse((_, name)), job) in jobs {
        let template = job.file.parsed(name, dialect)?;
        parsed_bytes += template.bytes();
        if parsed_bytes > limits.memory {
            let limit = limits.memory >> 20;
            return Err(Error::chart(format!(
                "once parsed, the templates take more than the limit of {limit} MiB"
            )));
        }
        counted.push(Held::new(template.bytes()));
        set.add(&template);
    }
    let lookup = Bridge { cluster: lookup, skipped: Cell::new(false) };
    let options = Options { dialect, limits, lookup: Some(&lookup), plain_numbers: integers };
    let mut renderer = Renderer::new(&set, options).replaying(replay);
    let mut outputs = Vec::new();
    for (Reverse((_, name)), Job { scope, base_path, .. }) in jobs {
        if !is_partial(name) {
            let template = Map::from_iter([("Name", name.as_str().into()), ("BasePath", base_path.clone())]);
            scope.insert("Template", template.with_type(dialect.values_type()));
            outputs.push((name.as_str(), renderer.render(name, &scope.clone().into())?));
        }
    }
    warnings.extend(renderer.take_warnings());
    if lookup.skipped.get() {
        warnings.push("the chart calls lookup, which finds nothing without a cluster".into());
    }
    Ok(outputs)
}

/// Whether a template only defines others.
fn is_partial(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
}
