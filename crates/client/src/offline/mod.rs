//! What sets two sets of resource files apart, found out with no cluster.
//!
//! ```text
//! base files ─► Side ─► Recipe ─ render ─┐ one Replay, so that random values
//! new files ──► Side ─► Recipe ─ render ─┴ are the same on both sides ─► Changes, and what is not known
//! ```

mod recipe;
mod render;
mod side;

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::release::DeletionPolicy;
use windlass_chart::Replay;
use windlass_cluster::Object;
use windlass_release::{Changes, ObjectChange, Secrets};

use self::recipe::{Downloads, Recipe};
pub use self::render::Assumptions;
use self::render::Rendering;
use self::side::Entry;
pub use self::side::Side;
use crate::plan::{INPUTS, shown};
use crate::spelling::unknown_field;
use crate::{Error, ErrorKind, Kind};

/// The API server refuses a change to these, since it would strand the install.
const IMMUTABLE: [&str; 5] = ["releaseName", "targetNamespace", "storageNamespace", "cluster", "placement"];

/// How one resource differs, or what it installs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Difference {
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What becomes of the resource itself, its values and manifests aside.
    pub resource: Option<ObjectChange>,
    /// Its chart and version, before and after.
    pub charts: [Option<String>; 2],
    /// What becomes of the objects that it installs, if its inputs differ and both sides can be rendered.
    pub changes: Option<Changes>,
    /// What only a cluster could tell.
    pub unknowns: Vec<String>,
    /// What is unlikely to be meant.
    pub warnings: Vec<String>,
}

/// The resources that differ. A mistake in the new files is an error, and one in the base's is not.
pub async fn compare(base: &Side, new: &Side, assumptions: &Assumptions) -> Result<Vec<Difference>, Error> {
    let mut secrets = Secrets::default();
    base.entries().chain(new.entries()).for_each(|entry| secrets.add_object(&entry.object));
    let mut comparison =
        Comparison { sides: [base, new], assumptions, secrets, downloads: Downloads::default() };
    let gone = base.entries().filter(|entry| new.counterpart(entry).is_none());
    let mut found = Vec::new();
    for entry in new.entries().chain(gone) {
        let difference = comparison.begin(entry).await.map_err(|error| {
            let message = comparison.secrets.message(&error.message);
            Error { message, ..error }.within(entry).within(&entry.source)
        });
        found.extend(difference?.map(|difference| (entry, difference)));
    }
    // A ConfigMap of values may hold a password, which only its release's rendering shows to be one.
    Ok(found.into_iter().filter_map(|(entry, difference)| comparison.finish(entry, difference)).collect())
}

struct Comparison<'a> {
    sides: [&'a Side; 2],
    assumptions: &'a Assumptions,
    /// Those of the files, and of all that has been rendered.
    secrets: Secrets,
    downloads: Downloads,
}

impl<'a> Comparison<'a> {
    fn versions(&self, entry: &Entry) -> [Option<&'a Entry>; 2] {
        self.sides.map(|side| side.counterpart(entry))
    }

    /// Compares what a resource installs, unless neither it nor anything that it needs differs.
    async fn begin(&mut self, entry: &Entry) -> Result<Option<Difference>, Error> {
        let [before, after] = self.versions(entry);
        let is_release = Kind::RELEASES.contains(&entry.kind());
        let is_same = before.zip(after).is_some_and(|(before, after)| before.object == after.object);
        if is_same && (!is_release || self.sides[0].needs(entry) == self.sides[1].needs(entry)) {
            return Ok(None);
        }
        if let Some(after) = after.filter(|it| it.kind() != Kind::Other) {
            check(before.filter(|_| is_release), after)?;
        }
        let [kind, namespace, name] =
            [entry.object.kind(), &entry.namespace, entry.object.name()].map(String::from);
        let mut difference = Difference { kind, namespace, name, ..Difference::default() };
        if is_release && after.is_none() && leaves_its_objects(&entry.object) {
            difference.warnings.push("deleting it leaves its objects in place".into());
        } else if is_release {
            self.secrets.make_public(&difference.name);
            self.secrets.make_public(&difference.namespace);
            self.compare_releases([before, after], &mut difference).await?;
        }
        Ok(Some(difference))
    }

    /// Compares the resource itself, and masks the notes.
    fn finish(&mut self, entry: &Entry, mut difference: Difference) -> Option<Difference> {
        let [old, new] = self.versions(entry).map(|version| version.map(|it| shown(&it.object)));
        let own = Changes::between(old.as_slice(), new.as_slice(), &entry.namespace, &mut self.secrets);
        difference.resource = own.objects.into_iter().next();
        for notes in [&mut difference.unknowns, &mut difference.warnings] {
            let mut seen = HashSet::new();
            *notes = notes
                .iter()
                .filter(|note| seen.insert(*note))
                .map(|note| self.secrets.message(note))
                .collect();
        }
        let differs =
            difference.resource.is_some() || difference.changes.is_some() || !difference.unknowns.is_empty();
        differs.then_some(difference)
    }

    async fn recipe(
        &mut self,
        side: &Side,
        entry: Option<&Entry>,
        unknowns: &mut Vec<String>,
    ) -> Result<Option<Recipe>, Error> {
        let Some(entry) = entry else { return Ok(None) };
        side.recipe(entry, &mut self.downloads, &mut self.secrets, unknowns).await.map(Some)
    }

    async fn compare_releases(
        &mut self,
        [before, after]: [Option<&Entry>; 2],
        difference: &mut Difference,
    ) -> Result<(), Error> {
        let ([base, new], mut unknowns) = (self.sides, Vec::new());
        let recipes =
            [self.recipe(base, before, &mut unknowns).await, self.recipe(new, after, &mut unknowns).await];
        if let [Ok(Some(earlier)), Ok(Some(later))] = &recipes {
            if earlier.makes_the_same_revision_as(later) && base.opaque(before) == new.opaque(after) {
                return Ok(());
            }
            difference.warnings.extend(earlier.republished_as(later));
        }
        difference.charts = recipes.each_ref().map(|recipe| recipe.as_ref().ok()?.as_ref()?.chart());

        let replay = Replay::default();
        let renderings = recipes.map(|recipe| match recipe? {
            Some(recipe) => recipe.render(self.assumptions, &replay, &mut self.secrets, &mut unknowns),
            None => Ok(Rendering::default()),
        });
        difference.unknowns = unknowns;
        let why_not = match renderings {
            [Ok(earlier), Ok(later)] => {
                let exists = [before, after].map(|it| it.is_some());
                difference.changes = Some(earlier.changes_to(&later, exists, &mut self.secrets));
                difference.warnings.extend(later.warnings);
                let varying = Vec::from_iter(replay.functions()).join(", ");
                let note = format!(
                    "each revision may get other results from {varying}; here both sides got the same"
                );
                difference.unknowns.extend((!varying.is_empty() && exists == [true; 2]).then_some(note));
                return Ok(());
            }
            [_, Err(error)] if error.kind != ErrorKind::Unavailable => return Err(error),
            [_, Err(error)] => error.message,
            [Err(error), _] => format!("in the base, {}", error.message),
        };
        difference.unknowns.push(format!("its objects cannot be compared: {why_not}"));
        let differs = |field: &&str| {
            before.zip(after).is_some_and(|(a, b)| a.object["spec"][field] != b.object["spec"][field])
        };
        let changed = INPUTS.into_iter().filter(differs);
        difference.warnings.extend(changed.map(|field| format!("spec.{field} has changed")));
        Ok(())
    }
}

/// Some of what the API server would refuse.
fn check(before: Option<&Entry>, after: &Entry) -> Result<(), Error> {
    if let Some((field, meant)) = unknown_field(&after.object) {
        let hint = meant.map_or("remove it".into(), |meant| format!("did you mean {meant:?}?"));
        return Err(Error::invalid(format!("it has the unknown field {field}")).hint(hint));
    }
    // The usual placement may be spelt out.
    let setting = |entry: &Entry, field: &str| {
        entry.object["spec"].get(field).filter(|it| field != "placement" || *it != "Shared").cloned()
    };
    let has_changed =
        |field: &&str| before.is_some_and(|before| setting(before, field) != setting(after, field));
    match IMMUTABLE.into_iter().find(has_changed) {
        Some(field) => Err(Error::invalid(format!("spec.{field} is immutable"))
            .hint("make a new resource, and delete this one")),
        None => Ok(()),
    }
}

fn leaves_its_objects(resource: &Value) -> bool {
    let marks = serde::Deserialize::deserialize(&resource["metadata"]["annotations"]);
    resource["spec"]["deletionPolicy"] == serde_json::json!(DeletionPolicy::Orphan)
        || marks.is_ok_and(|it| is_on(&it, SUSPEND))
}
