//! Checks that an upload is what its Package says.

use bytes::Bytes;
use windlass_api::package::{PackageFormat, PackageSpec, Stored};
use windlass_api::{Package, Reason, ReconcileError};
use windlass_bundle::Bundle;
use windlass_chart::Chart;
use windlass_release::within_render_limits;
use windlass_source::Artifact;
use windlass_source::index::{About, VersionConstraint};
use windlass_source::store::{ArtifactKind, Preview};

use crate::runtime::Kind;

pub(super) async fn inspect(package: &Package, bytes: Bytes) -> Result<(Stored, Preview), ReconcileError> {
    let spec = package.spec.clone();
    within_render_limits(&package.key().namespace, move || check(&spec, &bytes)).await
}

fn check(spec: &PackageSpec, bytes: &[u8]) -> Result<(Stored, Preview), ReconcileError> {
    let size = bytes.len();
    let (stored, preview) = match (spec.format, Artifact::parse(ArtifactKind::Package, bytes)?) {
        (PackageFormat::Chart, Artifact::Chart(chart)) => describe(spec, &chart)?,
        (PackageFormat::Manifests, Artifact::Yaml(text)) => {
            let invalid = |problem: String| ReconcileError::terminal(Reason::InvalidManifest, problem);
            if !VersionConstraint::new(Some(">=0.0.0-0"), None).admits(&spec.version) {
                return Err(invalid(format!("{:?} is not a version such as 1.2.3", spec.version)));
            }
            Bundle::from_yaml("the upload", &text).map_err(|error| invalid(error.to_string()))?;
            Default::default()
        }
        (format, _) => {
            return Err(ReconcileError::terminal(
                Reason::InvalidChart,
                format!("its bytes are not of the format {format:?}"),
            ));
        }
    };
    Ok((Stored { size, ..stored }, preview))
}

fn describe(spec: &PackageSpec, chart: &Chart) -> Result<(Stored, Preview), ReconcileError> {
    let metadata = chart.metadata().clone();
    if (&metadata.name, &metadata.version) != (&spec.name, &spec.version) {
        let name = metadata.name;
        let version = metadata.version;
        let message = format!("the archive holds {name} {version}, not {} {}", spec.name, spec.version);
        return Err(ReconcileError::terminal(Reason::InvalidChart, message));
    }
    let about = About {
        description: metadata.description,
        icon: metadata.icon,
        home: metadata.home,
        keywords: metadata.keywords,
        deprecated: metadata.deprecated,
    };
    let About { description, icon, home, keywords, .. } = about.bounded();
    let app_version = metadata.app_version.chars().take(128).collect();
    Ok((Stored { size: 0, app_version, description, icon, home, keywords }, Preview::of(chart)))
}
