//! Values files.

use std::borrow::Cow;
use std::sync::OnceLock;

use windlass_template::yaml::{self, Tree};
use windlass_template::{Dialect, Map, Str, Value};

use crate::load::LoadBudget;
use crate::{Error, ErrorKind, UserValues};

/// A chart's `values.yaml`, parsed once for each dialect that is asked for.
#[derive(Default)]
pub(crate) struct Defaults {
    source: Str,
    helm3: OnceLock<Result<Vec<Tree>, Error>>,
    helm4: OnceLock<Result<Vec<Tree>, Error>>,
}

impl Defaults {
    /// Fails only if neither dialect can read the file.
    pub(crate) fn parse(source: Str, budget: &mut LoadBudget) -> Result<Self, Error> {
        let defaults = Self { source, ..Self::default() };
        let documents = defaults
            .documents(Dialect::Helm4)
            .or_else(|error| defaults.documents(Dialect::Helm3).or(Err(error)))?;
        documents.iter().try_for_each(|tree| budget.take_yaml(tree))?;
        Ok(defaults)
    }

    /// The values, in new maps that are not shared with anything.
    pub(crate) fn read(&self, dialect: Dialect) -> Result<Map, Error> {
        self.documents(dialect).map(merge)
    }

    /// The values as JSON, as Helm 4 reads them or, if that fails, as Helm 3 does.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        let values = self.read(Dialect::Helm4).or_else(|_| self.read(Dialect::Helm3));
        UserValues::from_map(&values.unwrap_or_default()).to_json()
    }

    fn documents(&self, dialect: Dialect) -> Result<&[Tree], Error> {
        let cell = if dialect == Dialect::Helm3 { &self.helm3 } else { &self.helm4 };
        cell.get_or_init(|| parse(&self.source, dialect, ErrorKind::Chart)).as_deref().map_err(Clone::clone)
    }
}

/// The documents that the dialect uses. Each is a mapping or null.
pub(super) fn parse(source: &[u8], dialect: Dialect, kind: ErrorKind) -> Result<Vec<Tree>, Error> {
    let mapping = |text: &str| {
        let tree = yaml::parse(text)?;
        drop(tree.root().entries()?);
        Ok::<_, yaml::Error>(tree)
    };
    let documents = yaml::decode(source).and_then(|text| match dialect {
        Dialect::Helm3 => Ok(vec![mapping(&text)?]),
        Dialect::Helm4 => {
            // Helm 4 reads line by line, and so adds a final line break. That changes a block scalar at the end of the
            // file.
            let text = if text.ends_with('\n') { text } else { Cow::Owned(text.into_owned() + "\n") };
            let documents = yaml::documents(&text)?.into_iter();
            documents.map(|(above, text)| mapping(text).map_err(|error| error.below(above))).collect()
        }
    });
    documents.map_err(|error| Error::yaml(kind, &error, source))
}

pub(super) fn merge(documents: &[Tree]) -> Map {
    let maps = documents.iter().filter_map(|tree| tree.root().to_value().as_map().cloned());
    maps.reduce(overlay).unwrap_or_default()
}

#[expect(clippy::needless_pass_by_value, reason = "it is an argument of `reduce`")]
fn overlay(earlier: Map, later: Map) -> Map {
    for (key, value) in later.snapshot() {
        match (earlier.get(&key), value) {
            (Some(Value::Map(earlier)), Value::Map(later)) => drop(overlay(earlier, later)),
            (_, value) => drop(earlier.insert(key, value)),
        }
    }
    earlier
}
