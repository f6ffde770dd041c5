//! Flux's and KubeSphere's resources as Repositories and Releases.
//!
//! Their releases are running, so each Release is made to take one over as it stands, and to write nothing if it
//! cannot. What has no faithful counterpart is left out whole, with a warning.

mod cut_over;
mod flux;
mod kubesphere;
mod original;
mod syntax;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::cut_over::Step;
use self::original::{Kind, Original};
use super::field::Field;
use super::node::Node;
use super::{Context, Imported, Options, Remark};

/// A document as it was written, and as Kubernetes would read it.
pub(super) type Document = (Node, Value);

/// The objects of an import, and what has been made of them.
struct Conversion<'a> {
    options: &'a Options,
    originals: BTreeMap<(Kind, Option<&'a str>, &'a str), Original<'a>>,
    /// By the place of their kind in the output, their namespace and their name.
    resources: BTreeMap<(usize, Option<String>, String), Value>,
    /// The objects whose releases are to be taken over.
    handed_over: Vec<Original<'a>>,
}

/// What others need comes first.
const OUTPUT_ORDER: [&str; 4] = ["Secret", "MemberCluster", "Repository", "Release"];

pub(super) fn convert(context: Context<'_>, file: &str, documents: &[Document]) -> Result<Imported, Remark> {
    let originals = Original::all(documents, context.options, &context.warnings)?;
    let mut conversion = Conversion {
        options: context.options,
        originals: BTreeMap::new(),
        resources: BTreeMap::new(),
        handed_over: Vec::new(),
    };
    for original in &originals {
        let earlier = conversion.originals.insert(original.key(), original.clone());
        if earlier.is_some_and(|earlier| earlier.json["spec"] != original.json["spec"]) {
            return Err(original.root.remark("it is given twice, with different specs\nhint: keep one"));
        }
    }
    for original in &originals {
        match original.kind {
            Kind::HelmRelease => flux::release(&mut conversion, original)?,
            Kind::HelmRepository | Kind::OciRepository => flux::repository(&mut conversion, original)?,
            Kind::ApplicationRelease => kubesphere::release(&mut conversion, original)?,
            Kind::Repo | Kind::HelmRepo => kubesphere::repository(&mut conversion, original)?,
            // These only say which chart a release has.
            Kind::HelmChart | Kind::Application | Kind::ApplicationVersion => {}
        }
    }
    flux::check_dependencies(&conversion)?;
    let cut_over = cut_over::steps(&conversion.handed_over, context.options);
    let resources: Vec<_> = conversion.resources.into_values().collect();
    let is_foreign = originals.is_empty();
    let warnings = context.warnings.into_sorted();
    if resources.is_empty() {
        return Err(Remark::about(file, nothing_to_print(is_foreign, &warnings)));
    }
    Ok(Imported { resources, warnings, cut_over })
}

fn nothing_to_print(is_foreign: bool, warnings: &[Remark]) -> String {
    let reasons = warnings.iter().map(|warning| format!("\n  {warning}")).collect::<Vec<_>>().concat();
    if is_foreign && warnings.is_empty() {
        "it lists no objects\nhint: give `kubectl get` the right namespace, or -A".to_owned()
    } else if is_foreign {
        format!(
            "it holds Kubernetes objects, and none that can be converted{reasons}\n\
             hint: a Release installs those as they are, from spec.manifests"
        )
    } else {
        format!(
            "nothing in it can be converted{reasons}\n\
             hint: import a release together with its source, or use `windlass adopt`"
        )
    }
}

impl<'a> Conversion<'a> {
    fn find(&self, kind: Kind, namespace: Option<&'a str>, name: &'a str) -> Option<&Original<'a>> {
        self.originals.get(&(kind, namespace, name))
    }

    /// Adds a Secret with what an object holds in the open.
    fn add_secret(
        &mut self,
        name: &str,
        namespace: Option<&str>,
        data: BTreeMap<String, ByteString>,
        source: &Field,
    ) -> Result<(), Remark> {
        source.warn(format!("the output has it in the Secret {name}: keep that out of Git"));
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: namespace.map(Into::into),
            ..ObjectMeta::default()
        };
        self.add(&Secret { metadata, data: Some(data), ..Secret::default() }, source)
    }

    /// Adds a resource to the output. Several objects may ask for the same one.
    fn add(&mut self, resource: &impl Serialize, asker: &Field) -> Result<(), Remark> {
        let resource = json!(resource);
        let text = |pointer| resource.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        let [kind, name] = ["/kind", "/metadata/name"].map(|pointer| text(pointer).unwrap_or_default());
        let place = OUTPUT_ORDER.iter().position(|it| *it == kind).unwrap_or_default();
        match self.resources.entry((place, text("/metadata/namespace"), name.clone())) {
            Entry::Vacant(entry) => drop(entry.insert(resource)),
            Entry::Occupied(entry) if *entry.get() == resource => {}
            Entry::Occupied(_) => {
                let clash =
                    format!("another object makes a different {kind} {name}\nhint: import them apart");
                return Err(asker.remark(clash));
            }
        }
        Ok(())
    }
}

/// Reads a repository's URL, which no message may quote.
fn repository_url(url: &Field) -> Result<String, Remark> {
    let text = url.text()?.trim();
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    if rest.is_empty() || !["https", "http", "oci", "s3"].contains(&&*scheme.to_ascii_lowercase()) {
        return Err(url.remark("it must start with https://, http://, oci:// or s3://"));
    }
    if rest.split('/').next().is_some_and(|authority| authority.contains('@')) {
        url.warn("it holds a login, and so does the output: keep that out of Git");
    }
    Ok(text.to_owned())
}
