//! What sets two sets of resource files apart, found out with no cluster.
//!
//! ```text
//! base files ─► Side ─► Recipe ─ render ─┐ one Replay, so that random values
//! new files ──► Side ─► Recipe ─ render ─┴ are the same on both sides ─► Changes, and what is not known
//! ```

mod recipe;
mod render;
mod side;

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
#[derive(Clone, Debug, Serialize)]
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
    let mut differences = Vec::new();
    for entry in new.entries().chain(gone) {
        let difference = comparison.of(entry).await;
        differences.extend(difference.map_err(|error| error.within(entry).within(&entry.source))?);
    }
    Ok(differences)
}

struct Comparison<'a> {
    sides: [&'a Side; 2],
    assumptions: &'a Assumptions,
    /// Those of the files.
    secrets: Secrets,
    downloads: Downloads,
}

impl Comparison<'_> {
    async fn of(&mut self, entry: &Entry) -> Result<Option<Difference>, Error> {
        let [before, after] = self.sides.map(|side| side.counterpart(entry));
        let is_release = Kind::RELEASES.contains(&entry.kind());
        let is_same = before.zip(after).is_some_and(|(before, after)| before.object == after.object);
        if is_same && (!is_release || self.sides[0].needs(entry) == self.sides[1].needs(entry)) {
            return Ok(None);
        }
        if let Some(after) = after.filter(|it| it.kind() != Kind::Other) {
            check(before.filter(|_| is_release), after)?;
        }
        let mut secrets = self.secrets.clone();
        secrets.make_public(entry.object.name());
        secrets.make_public(&entry.namespace);
        let mut difference = Difference {
            kind: entry.object.kind().to_owned(),
            namespace: entry.namespace.clone(),
            name: entry.object.name().to_owned(),
            resource: None,
            charts: [None, None],
            changes: None,
            unknowns: Vec::new(),
            warnings: Vec::new(),
        };
        if is_release {
            let compared = self.compare_releases([before, after], &mut difference, &mut secrets).await;
            compared.map_err(|error| Error { message: secrets.message(&error.message), ..error })?;
        }
        let [old, new] = [before, after].map(|side| Vec::from_iter(side.map(|it| shown(&it.object))));
        difference.resource = Changes::between(&old, &new, &entry.namespace, &mut secrets).objects.pop();
        for notes in [&mut difference.unknowns, &mut difference.warnings] {
            let mut seen = std::collections::HashSet::new();
            *notes = notes
                .iter()
                .map(|note| secrets.message(note))
                .filter(|note| seen.insert(note.clone()))
                .collect();
        }
        let differs =
            difference.resource.is_some() || difference.changes.is_some() || !difference.unknowns.is_empty();
        Ok(differs.then_some(difference))
    }

    async fn compare_releases(
        &mut self,
        [before, after]: [Option<&Entry>; 2],
        difference: &mut Difference,
        secrets: &mut Secrets,
    ) -> Result<(), Error> {
        if after.is_none() && before.is_some_and(|entry| leaves_its_objects(&entry.object)) {
            difference.warnings.push("deleting it leaves its objects in place".into());
            return Ok(());
        }
        let (mut unknowns, mut recipes) = (Vec::new(), Vec::new());
        for (side, entry) in self.sides.into_iter().zip([before, after]) {
            recipes.push(match entry {
                Some(entry) => {
                    side.recipe(entry, &mut self.downloads, secrets, &mut unknowns).await.map(Some)
                }
                None => Ok(None),
            });
        }
        if let [Ok(Some(old)), Ok(Some(new))] = &recipes[..] {
            if old.makes_the_same_revision_as(new)
                && self.sides[0].opaque(before) == self.sides[1].opaque(after)
            {
                return Ok(());
            }
            difference.warnings.extend(old.republished_as(new));
        }
        for (chart, recipe) in difference.charts.iter_mut().zip(&recipes) {
            *chart = recipe.as_ref().ok().and_then(Option::as_ref).and_then(Recipe::chart);
        }
        difference.unknowns = unknowns;

        let replay = Replay::default();
        let mut render = |recipe: Result<Option<Recipe>, Error>| match recipe? {
            Some(recipe) => recipe.render(self.assumptions, &replay, secrets, &mut difference.unknowns),
            None => Ok(Rendering::default()),
        };
        let mut renderings = recipes.into_iter().map(&mut render).collect::<Vec<_>>().into_iter();
        let (Some(old), Some(new)) = (renderings.next(), renderings.next()) else { return Ok(()) };
        let why_not = match (old, new) {
            (Ok(old), Ok(new)) => {
                difference.changes =
                    Some(old.changes_to(&new, [before, after].map(|it| it.is_some()), secrets));
                difference.warnings.extend(new.warnings);
                let varying = Vec::from_iter(replay.functions()).join(", ");
                let note = format!(
                    "what {varying} gave is the same on both sides, and a real revision may change it"
                );
                difference.unknowns.extend((!varying.is_empty()).then_some(note));
                return Ok(());
            }
            (_, Err(error)) if error.kind != ErrorKind::Unavailable => return Err(error),
            (_, Err(error)) => error.message,
            (Err(error), _) => format!("in the base, {}", error.message),
        };
        difference.unknowns.push(format!("its objects cannot be compared: {why_not}"));
        let differs = |field: &&str| {
            before.zip(after).is_some_and(|(a, b)| a.object["spec"][field] != b.object["spec"][field])
        };
        difference
            .warnings
            .extend(INPUTS.into_iter().filter(differs).map(|field| format!("spec.{field} has changed")));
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
