//! The files on one side of a comparison: their objects, and the charts that lie among them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use windlass_api::GROUP;
use windlass_cluster::Object;

use crate::files::{self, Document};
use crate::{Error, Kind, Upload};

/// The resources in some files.
#[derive(Default)]
pub struct Side {
    entries: Vec<Entry>,
    /// The position of each entry, by group, kind, namespace and name.
    places: HashMap<[String; 4], usize>,
    packages: Vec<Upload>,
    /// The content of Kustomize's files, by their paths below the folders that were given.
    kustomizations: BTreeMap<PathBuf, Vec<Vec<u8>>>,
}

pub(super) struct Entry {
    pub(super) source: String,
    /// The object's own namespace, or else the default one.
    pub(super) namespace: String,
    pub(super) object: Value,
}

impl Entry {
    pub(super) fn kind(&self) -> Kind {
        Kind::named(self.object.group(), self.object.kind())
    }

    pub(super) fn takes_values_from(&self, other: &Self) -> bool {
        let is_it = |source: &Value| {
            (source.kind(), source.text("/name")) == (other.object.kind(), other.object.name())
        };
        self.namespace == other.namespace && self.object.items("/spec/valuesFrom").iter().any(is_it)
    }

    fn key(&self) -> [String; 4] {
        [self.object.group(), self.object.kind(), &self.namespace, self.object.name()].map(String::from)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.object.kind(), self.namespace, self.object.name())
    }
}

impl Side {
    /// Reads files and folders, with `namespace` for objects that name none. The charts in those folders, and then
    /// those at `charts`, stand for the Packages that they would be pushed as.
    pub fn read(paths: &[PathBuf], charts: &[PathBuf], namespace: &str) -> Result<Self, Error> {
        let mut side = Self::default();
        for Document { source, mut object } in files::read(paths)? {
            let namespace =
                Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace).to_owned();
            object["metadata"]["namespace"] = namespace.clone().into();
            let entry = Entry { source, namespace, object };
            if let Some(first) = side.places.insert(entry.key(), side.entries.len()) {
                let message =
                    format!("{entry} is given twice, in {} and {}", side.entries[first].source, entry.source);
                return Err(Error::invalid(message).hint("remove or rename one of them"));
            }
            side.entries.push(entry);
        }
        if let Some(path) = charts.iter().find(|path| !path.exists()) {
            return Err(files::missing(path));
        }
        for path in paths.iter().chain(charts) {
            side.add_others(path, path)?;
        }
        Ok(side)
    }

    /// Finds the files that are not resources.
    fn add_others(&mut self, root: &Path, path: &Path) -> Result<(), Error> {
        if files::is_chart(path) || path.extension().is_some_and(|it| it == "tgz") {
            self.packages.push(files::chart(path)?);
            return Ok(());
        }
        if path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization")) && path.is_file() {
            let mut content = std::fs::read(path)
                .map_err(|error| files::unreadable(&path.display().to_string(), &error))?;
            content.retain(|byte| *byte != b'\r');
            self.kustomizations
                .entry(path.strip_prefix(root).unwrap_or(path).to_owned())
                .or_default()
                .push(content);
        }
        let entries = path.read_dir().into_iter().flatten().flatten();
        // A link is not followed, since it may lead in a circle.
        let plain = entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let mut paths: Vec<_> = plain
            .filter(|it| !it.file_name().to_string_lossy().starts_with('.'))
            .map(|it| it.path())
            .collect();
        paths.sort();
        paths.iter().try_for_each(|path| self.add_others(root, path))
    }

    /// The paths of the Kustomize files that are on one side only, or that differ between the sides.
    pub(super) fn kustomizations_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Path> {
        let added = other.kustomizations.keys().filter(|path| !self.kustomizations.contains_key(*path));
        let changed =
            self.kustomizations.iter().filter(|(path, files)| other.kustomizations.get(*path) != Some(files));
        changed.map(|(path, _)| path).chain(added).map(PathBuf::as_path)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    /// This side's version of a resource from either side.
    pub(super) fn counterpart(&self, entry: &Entry) -> Option<&Entry> {
        self.places.get(&entry.key()).map(|place| &self.entries[*place])
    }

    fn find(&self, key: [&str; 4]) -> Option<&Value> {
        self.places.get(&key.map(String::from)).map(|place| &self.entries[*place].object)
    }

    /// A Secret or a ConfigMap, unless SOPS has encrypted it.
    pub(super) fn readable(&self, kind: &str, namespace: &str, name: &str) -> Option<&Value> {
        self.find(["", kind, namespace, name]).filter(|object| object.get("sops").is_none())
    }

    pub(super) fn repository(&self, release: &Entry) -> Option<&Value> {
        let namespace = release.object["spec"]["chart"]["namespace"].as_str().unwrap_or(&release.namespace);
        self.find([GROUP, "Repository", namespace, release.object.text("/spec/chart/repository")])
    }

    pub(super) fn package(&self, release: &Entry) -> Option<&Upload> {
        self.packages.iter().find(|upload| upload.name == release.object.text("/spec/package"))
    }

    /// The other objects on this side that a release is made from.
    pub(super) fn needs(&self, release: &Entry) -> (Vec<Option<&Value>>, Option<&Value>, Option<&str>) {
        let sources = self.sources(release).map(|(_, object)| object).collect();
        (sources, self.repository(release), self.package(release).map(|upload| &*upload.spec.digest))
    }

    /// A release's sources of values that cannot be read here, so that a change in them would go unnoticed.
    pub(super) fn opaque<'a>(&'a self, release: Option<&'a Entry>) -> Vec<(&'a Value, Option<&'a Value>)> {
        let sources = release.into_iter().flat_map(|release| self.sources(release));
        sources.filter(|(_, object)| object.is_none_or(|it| it.get("sops").is_some())).collect()
    }

    fn sources<'a, 'r>(&'a self, release: &'r Entry) -> impl Iterator<Item = (&'r Value, Option<&'a Value>)> {
        let found = move |source: &'r Value| {
            (source, self.find(["", source.kind(), &release.namespace, source.text("/name")]))
        };
        release.object.items("/spec/valuesFrom").iter().map(found)
    }
}
