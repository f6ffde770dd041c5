//! Recovers a repository, a chart and a version from KubeSphere's IDs.
//!
//! An application's ID is `REPOSITORY-CHART`, and a version's ID appends `-VERSION`. KubeSphere replaces a name
//! that is too long or not valid in an ID with a hash. Then only its Application and ApplicationVersion objects
//! have the name.

use windlass_api::release::ChartRef;
use windlass_services::syntax::is_domain;

use crate::objects::{Conversion, Kind, SourceObject};

const REPOSITORY: &str = "/metadata/labels/application.kubesphere.io~1repo-name";
const ORIGINAL_NAME: &str = "/metadata/annotations/application.kubesphere.io~1app-originalName";
const UPLOADS: &str = "upload";
const NAME_HASH: usize = 10;
const VERSION_HASH: usize = 12;

/// Warns and returns `None` if the chart cannot be determined.
pub(super) fn identify<'a>(
    conversion: &Conversion<'a>,
    release: &SourceObject<'a>,
    application_id: &'a str,
    version_id: &'a str,
) -> Option<ChartRef> {
    let application = conversion.find(Kind::Application, release.namespace, application_id);
    let version = conversion.find(Kind::ApplicationVersion, release.namespace, version_id);
    let stated = |pointer| {
        [application, version, Some(release)].into_iter().flatten().find_map(|object| object.text(pointer))
    };

    let repositories =
        conversion.objects.values().filter(|object| matches!(object.kind, Kind::Repo | Kind::HelmRepo));
    let prefixes: Vec<_> =
        repositories.map(|object| object.name).filter(|name| after(application_id, name).is_some()).collect();
    let repository = stated(REPOSITORY).or(prefixes.first().copied().filter(|_| prefixes.len() == 1));
    if repository == Some(UPLOADS) {
        release.skip("its chart was uploaded: use `windlass adopt`, which can upload it again");
        return None;
    }
    let name =
        stated(ORIGINAL_NAME).or_else(|| unless_hashed(after(application_id, repository?)?, NAME_HASH));
    let version = version.and_then(|version| version.text("/spec/versionName"));
    let version = version.or_else(|| unless_hashed(after(version_id, application_id)?, VERSION_HASH));
    let (Some(repository), Some(name), Some(version)) =
        (repository.filter(|name| is_domain(name)), name, version)
    else {
        release.skip(
            "its IDs do not identify its chart: import it with its Repo, Application and ApplicationVersion, or use \
             `windlass adopt`",
        );
        return None;
    };
    Some(ChartRef {
        repository: repository.to_owned(),
        name: name.to_owned(),
        version: Some(version.to_owned()),
        ..ChartRef::default()
    })
}

fn after<'a>(id: &'a str, prefix: &str) -> Option<&'a str> {
    id.strip_prefix(prefix)?.strip_prefix('-').filter(|rest| !rest.is_empty())
}

fn unless_hashed(part: &str, digits: usize) -> Option<&str> {
    (part.len() != digits || !part.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(part)
}
