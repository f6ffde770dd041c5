//! From a chart and values to a [`Bundle`].

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use memchr::memmem;
use windlass_bundle::{Bundle, Document};
use windlass_template::{Dialect, Harmless, Limits, Map, Options, Renderer, Replay, Set, Value, yaml};

use crate::chart::TemplateFile;
use crate::family::{Family, Id, is_in_range};
use crate::load::extension;
use crate::lookup::Bridge;
use crate::values::{Merger, ineffective_nulls, table_at};
use crate::{Capabilities, Chart, Error, ErrorKind, Lookup, UserValues, limits, objects, schema};

const NOTES: &str = "NOTES.txt";

/// What templates see as `.Release`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReleaseInfo {
    /// The release's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The revision being made, from 1.
    pub revision: u32,
    /// Whether this is an upgrade rather than an install.
    pub is_upgrade: bool,
}

/// Everything that a render depends on, besides the chart.
#[derive(Clone)]
pub struct RenderRequest<'a> {
    /// The release.
    pub release: ReleaseInfo,
    /// The user's values.
    pub values: &'a UserValues,
    /// The cluster's version and APIs.
    pub capabilities: &'a Capabilities,
    /// Which Helm to render as.
    pub dialect: Dialect,
    /// Without one, `lookup` finds nothing and the render warns of that.
    pub lookup: Option<&'a dyn Lookup>,
    /// Print whole numbers as `21600000`, where Helm prints `2.16e+07`. Their type stays `float64`,
    /// which charts test for.
    pub integers: bool,
    /// Do not check the values against `values.schema.json`.
    pub skip_schema: bool,
    /// What the templates may use.
    pub limits: Limits,
    /// With one, random values and the time are those of the other renders that share it.
    pub replay: Option<&'a Replay>,
}

impl<'a> RenderRequest<'a> {
    /// A request to render as Helm 4 does without a cluster.
    pub fn new(release: ReleaseInfo, values: &'a UserValues, capabilities: &'a Capabilities) -> Self {
        let (dialect, limits) = Default::default();
        Self {
            release,
            values,
            capabilities,
            dialect,
            lookup: None,
            integers: false,
            skip_schema: false,
            limits,
            replay: None,
        }
    }
}

/// The result of a render.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// What to put in the cluster.
    pub bundle: Bundle,
    /// What went as in Helm, but is unlikely to be what the user meant. Each is one line and quotes no value.
    pub warnings: Vec<String>,
}

/// A template under its full name, with the dot that it runs with.
struct Job<'a> {
    file: &'a TemplateFile,
    scope: Map,
    base_path: Value,
}

/// Helm parses and runs the deepest files first, and those of one depth in reverse order of their names.
type Jobs<'a> = BTreeMap<Reverse<(usize, String)>, Job<'a>>;

impl Chart {
    /// Renders the chart. This blocks, and needs no more stack than an ordinary thread has.
    pub fn render(&self, request: &RenderRequest<'_>) -> Result<Rendered, Error> {
        self.check_installable(request)?;
        let (values, mut merger) = (request.values.to_map(), Merger::new(request.dialect));
        let family = Family::resolve(self, &values, &mut merger)?;
        let members = family.walk()?;
        check_size(&family, &members)?;
        merger.finish(&family, &values)?;

        let mut warnings = Vec::from_iter(merger.warnings);
        if self.metadata.deprecated {
            warnings.push(format!("the chart {} is deprecated", self.metadata.name));
        }
        warnings.extend(ineffective_nulls(&family, request.values.to_map(), &values));
        if !request.skip_schema {
            schema::check(&family, &values, request.dialect, &mut warnings)?;
        }

        let mut scopes = Scopes::new(&family, request);
        scopes.add(Family::ROOT, &values);
        let outputs = run(&scopes.jobs, request, &mut warnings)?;
        let mut bundle = self.bundle(&outputs, request.dialect, &mut warnings)?;
        bundle.crds = members.into_iter().flat_map(|id| crds(&family, id)).collect();
        warnings.truncate(limits::WARNINGS);
        Ok(Rendered { bundle, warnings: warnings.iter().map(|text| Harmless(text).to_string()).collect() })
    }

    /// The files of `crds/` that a render with these values would give. No template is run.
    pub fn crds(&self, values: &UserValues, dialect: Dialect) -> Result<Vec<Document>, Error> {
        let family = Family::resolve(self, &values.to_map(), &mut Merger::new(dialect))?;
        let members = family.walk()?;
        check_size(&family, &members)?;
        Ok(members.into_iter().flat_map(|id| crds(&family, id)).collect())
    }

    fn check_installable(&self, request: &RenderRequest<'_>) -> Result<(), Error> {
        let (name, range) = (&self.metadata.name, &self.metadata.kube_version);
        if self.metadata.is_library() {
            return Err(Error::chart(format!("{name} is a library chart, which only other charts can use")));
        }
        let version = request.capabilities.comparable_version(request.dialect);
        if !range.is_empty() && !is_in_range(version, range) {
            let message =
                format!("{name} needs Kubernetes {range} (its kubeVersion), which rules out {version}");
            return Err(Error::new(ErrorKind::KubeVersion, message));
        }
        Ok(())
    }

    fn bundle(
        &self,
        outputs: &[(&str, Vec<u8>)],
        dialect: Dialect,
        warnings: &mut Vec<String>,
    ) -> Result<Bundle, Error> {
        let (mut manifests, mut notes) = (Vec::new(), String::new());
        let own_notes = format!("{}/templates/{NOTES}", self.metadata.name);
        for (name, output) in outputs {
            if *name == own_notes {
                notes = String::from_utf8_lossy(output).into();
            } else if !name.ends_with(NOTES) {
                let unreadable = |_| Error::manifest(name, yaml::decode(output).err().as_ref(), output);
                manifests.push((*name, str::from_utf8(output).map_err(unreadable)?));
            }
        }
        let separators = |(_, text): &(&str, &str)| memmem::find_iter(text.as_bytes(), "\n---").count();
        if manifests.iter().map(separators).sum::<usize>() > limits::DOCUMENTS {
            let message =
                format!("the templates give more than the limit of {} documents", limits::DOCUMENTS);
            return Err(Error::new(ErrorKind::Manifest, message));
        }
        let dropped = |error| warnings.push(format!("{error}, so Helm leaves the document out"));
        let bundle = Bundle::from_rendered(manifests, dialect, dropped).map_err(|error| {
            let output =
                outputs.iter().find(|(name, _)| *name == error.file).map_or(&[][..], |(_, output)| output);
            Error::manifest(&error.file, Some(&error.yaml), output)
        })?;
        Ok(Bundle { notes, ..bundle })
    }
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

    fn add(&mut self, id: Id, values: &Map) -> Map {
        let (family, dialect) = (self.family, self.dialect);
        let member = &family[id];
        let subcharts = member.children.iter().map(|&child| {
            let name = family[child].name;
            (name, self.add(child, &table_at(values, name).unwrap_or_default()))
        });
        let subcharts: Map = subcharts.collect();
        let (chart, is_root) = (member.chart, id == Family::ROOT);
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
fn run<'j>(
    jobs: &'j Jobs<'_>,
    request: &RenderRequest<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<(&'j str, Vec<u8>)>, Error> {
    let RenderRequest { dialect, limits, integers, lookup, replay, .. } = *request;
    let (mut set, mut parsed_bytes) = (Set::new(), 0);
    for (Reverse((_, name)), job) in jobs {
        let template = job.file.parsed(name, dialect)?;
        parsed_bytes += template.bytes();
        if parsed_bytes > limits.memory {
            let limit = limits.memory >> 20;
            return Err(Error::chart(format!(
                "once parsed, the templates take more than the limit of {limit} MiB"
            )));
        }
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

fn is_crd(path: &str) -> bool {
    path.starts_with("crds/")
        && ["yaml", "yml", "json"].iter().any(|known| extension(path).eq_ignore_ascii_case(known))
}

fn crds<'a>(family: &'a Family<'a>, id: Id) -> impl Iterator<Item = Document> {
    family[id].chart.files.iter().filter(|file| is_crd(&file.path)).map(move |file| Document {
        source: format!("{}/{}", family.path(id), file.path),
        text: windlass_template::json::valid_utf8(&file.data).into(),
        kind: "CustomResourceDefinition".into(),
    })
}

/// Aliases multiply a subchart, so a small archive could otherwise ask for any amount of memory.
fn check_size(family: &Family<'_>, members: &[Id]) -> Result<(), Error> {
    /// What a file costs beyond its name and content.
    const OVERHEAD: usize = 256;
    let (mut total, mut template_bytes) = (0, 0);
    for &id in members {
        let (chart, per_file) = (family[id].chart, OVERHEAD + family.path(id).len());
        let templates = chart.templates.iter().map(|file| &file.source);
        template_bytes += templates.clone().map(|file| file.data.len()).sum::<usize>();
        total += chart.metadata_weight
            + chart.files.iter().filter(|file| is_crd(&file.path)).map(|file| file.data.len()).sum::<usize>()
            + templates.chain(&chart.files).map(|file| per_file + file.path.len()).sum::<usize>();
        for (what, size, limit) in
            [("templates", template_bytes, limits::TEMPLATE_BYTES), ("files", total, limits::CHART_BYTES)]
        {
            if size > limit {
                let limit = limit >> 20;
                return Err(Error::chart(format!(
                    "counting each alias, the {what} are larger than the limit of {limit} MiB"
                )));
            }
        }
    }
    Ok(())
}
