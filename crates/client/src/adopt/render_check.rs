//! Checks that the Release would render the objects that are deployed. Adoption applies nothing, so the changes of a
//! post-renderer would otherwise be undone without notice by the first small upgrade.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_api::release::{Approval, ReleaseSpec};
use windlass_bundle::{Bundle, Document};
use windlass_chart::{Capabilities, Chart, Dialect, ReleaseInfo, RenderRequest, UserValues};
use windlass_cluster::Apis;
use windlass_release::{Changes, Secrets, StoredContents, Verb};

use super::owner::FLUX;

const MAX_FIELDS_NAMED: usize = 5;

/// A Helm revision, and what is needed to render it again.
pub(super) struct RenderCheck<'a> {
    pub(super) release: ReleaseInfo,
    pub(super) contents: &'a StoredContents,
    pub(super) archive: &'a [u8],
    pub(super) apis: &'a Apis,
}

impl RenderCheck<'_> {
    /// Sets `integers` if that reproduces the revision better. If the render still differs, this sets manual approval
    /// and returns a warning.
    pub(super) fn adjust_spec(&self, spec: &mut ReleaseSpec) -> Option<String> {
        let dialect = if spec.helm == Some(3) { Dialect::Helm3 } else { Dialect::Helm4 };
        let why = match self.differences(dialect, false) {
            None => "its chart cannot be rendered here, to be compared with its release Secret".to_owned(),
            Some(mut differing_fields) => {
                // A number from `--set` is printed in digits, and the same from a file as `2.16e+07`.
                let in_digits =
                    (!differing_fields.is_empty()).then(|| self.differences(dialect, true)).flatten();
                if let Some(fewer) = in_digits.filter(|others| others.len() < differing_fields.len()) {
                    spec.integers = true;
                    differing_fields = fewer;
                }
                if differing_fields.is_empty() {
                    return None;
                }
                let more = differing_fields.len().saturating_sub(MAX_FIELDS_NAMED);
                let named: Vec<_> = differing_fields.into_iter().take(MAX_FIELDS_NAMED).collect();
                let more = if more > 0 { format!(" and {more} more") } else { String::new() };
                format!(
                    "its chart and values do not give {}{more}, as after a post-renderer",
                    named.join(", ")
                )
            }
        };
        spec.approval = Some(Approval::Manual);
        Some(format!("{why}, so its next change awaits approval"))
    }

    /// The fields in which a render differs from the stored manifest. Fields that also differ between two renders are
    /// random, and are left out.
    fn differences(&self, dialect: Dialect, integers: bool) -> Option<BTreeSet<String>> {
        let chart = Chart::from_archive(self.archive).ok()?;
        let values = UserValues::from_json(&self.contents.values).ok()?;
        let capabilities = Capabilities::new(self.apis.version(), self.apis.names()).ok()?;
        let render_as = |is_upgrade| {
            let release = ReleaseInfo { is_upgrade, ..self.release.clone() };
            let request =
                RenderRequest { dialect, integers, ..RenderRequest::new(release, &values, &capabilities) };
            objects(&chart.render(&request).ok()?.bundle.manifest)
        };
        // Many charts refuse an upgrade in which they cannot look up their passwords.
        let render = || render_as(self.release.is_upgrade).or_else(|| render_as(false));
        let stored = objects(&Bundle::parse_manifest(&self.contents.manifest).ok()?)?;
        let ours = render()?;
        let differing = self.differing_fields(&stored, &ours);
        if differing.is_empty() {
            return Some(differing);
        }
        Some(&differing - &self.differing_fields(&ours, &render()?))
    }

    fn differing_fields(&self, before: &[Value], after: &[Value]) -> BTreeSet<String> {
        let changes = Changes::between(before, after, &self.release.namespace, &mut Secrets::default());
        let differing_fields = changes.objects.into_iter().flat_map(|change| match change.verb {
            Verb::Change => {
                change.fields.iter().map(|field| format!("{} of {}", field.path, change.object)).collect()
            }
            _ => vec![change.object],
        });
        differing_fields.collect()
    }
}

/// Parses the objects, and removes the labels that Flux adds to each.
fn objects(documents: &[Document]) -> Option<Vec<Value>> {
    let mut objects = documents.iter().map(Document::objects).collect::<Result<Vec<_>, _>>().ok()?.concat();
    for metadata in objects.iter_mut().filter_map(|object| object.get_mut("metadata")?.as_object_mut()) {
        if let Some(Value::Object(mut labels)) = metadata.remove("labels") {
            labels.retain(|key, _| !key.starts_with(FLUX));
            metadata.extend((!labels.is_empty()).then(|| ("labels".to_owned(), labels.into())));
        }
    }
    Some(objects)
}
