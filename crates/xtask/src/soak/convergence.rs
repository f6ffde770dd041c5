//! Whether the cluster has come to hold all that the soak asked for, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use windlass_cluster::{Object, Resource};

use super::NAMESPACE;
use super::application::{Application, DesiredState, Kind};
use super::chart::ROLE;
use super::data::Listing;
use super::model::Model;
use crate::admin::{Admin, is_ready};

/// Fails until the mistakes are corrected and the cluster has converged. Counts the resources and their objects.
pub(super) async fn check(model: &Model, admin: &Admin) -> anyhow::Result<(usize, usize)> {
    check_resources(model, admin).await?;
    let wishes: Vec<_> = model
        .applications
        .iter()
        .filter_map(|(application, requested)| Some((*application, requested.desired?)))
        .collect();
    let wanted: BTreeSet<_> =
        wishes.iter().flat_map(|(application, desired)| objects_of(*application, *desired)).collect();
    let found = objects(admin).await?;
    let data = Listing::read(admin).await?;
    let missing_data = wishes
        .iter()
        .flat_map(|(application, desired)| data_of(*application, *desired))
        .filter(|name| !data.has(name));
    let missing: Vec<_> = wanted.difference(&found).cloned().chain(missing_data).collect();
    let orphans: Vec<_> = found.difference(&wanted).collect();
    ensure!(missing.is_empty() && orphans.is_empty(), "missing: {missing:?}\nleft over: {orphans:?}");
    check_records(admin, wishes.len()).await?;
    Ok((wishes.len(), found.len()))
}

async fn check_resources(model: &Model, admin: &Admin) -> anyhow::Result<()> {
    for (application, requested) in &model.applications {
        let (address, live) = model.find(admin, *application).await?;
        let (is_right, should_be) = match requested.desired {
            Some(desired) => {
                (is_ready(&live) && !desired.has_mistake() && !requested.has_lost_source, "ready")
            }
            None => (live.is_null(), "gone"),
        };
        ensure!(
            is_right,
            "{address} is not {should_be}, after this:\n{}\nstatus: {}",
            model.journal.sequence(requested.installation.unwrap_or_default()),
            live["status"]
        );
    }
    let releases = Resource::of::<windlass_api::Release>();
    for release in admin.client.list_metadata(&releases, NAMESPACE, "").await?.items("/items") {
        let is_current = model.applications.values().any(|requested| requested.name == release.name());
        ensure!(is_current, "the Release {} was renamed, and has not gone", release.name());
    }
    Ok(())
}

/// Each application has one deployed release Secret and no pending one, and there are no others.
async fn check_records(admin: &Admin, applications: usize) -> anyhow::Result<()> {
    let records = admin.client.list_metadata(&Resource::of::<Secret>(), NAMESPACE, "owner=helm").await?;
    let mut statuses = BTreeMap::<_, Vec<_>>::new();
    for record in records.items("/items") {
        statuses.entry(record.label("name")).or_default().extend(record.label("status"));
    }
    for (name, statuses) in &mut statuses {
        statuses.retain(|status| !["superseded", "failed"].contains(status));
        ensure!(statuses == &["deployed"], "the records of {name:?} are {statuses:?}");
    }
    ensure!(statuses.len() == applications, "there are records of {:?}", statuses.keys());
    Ok(())
}

/// What [`objects`] must find of an application. A Service has no image.
fn objects_of(application: Application, desired: DesiredState) -> Vec<String> {
    let mut services: Vec<_> =
        (0..desired.parts).map(|part| format!("{}-{part}", application.name())).collect();
    let deployment =
        |name: &String| format!("Deployment {} {}", application.object_name(name), desired.image());
    let mut objects: Vec<_> = services.iter().map(deployment).collect();
    objects.push(format!("StatefulSet {} db:1", application.object_name(&desired.set())));
    if application.kind == Kind::Group {
        services.push(desired.set());
    }
    for name in services {
        objects.extend([format!("Service {} ", application.object_name(&name)), format!("Service {name} ")]);
    }
    objects
}

/// The names of an application's claims and passwords.
fn data_of(application: Application, desired: DesiredState) -> Vec<String> {
    let mut names = vec![
        application.object_name(&desired.claim()),
        format!("pages-{}-0", application.object_name(&desired.set())),
    ];
    if application.kind != Kind::Group {
        names.extend(["seed", "login"].map(|end| format!("{}-{end}", desired.prefix())));
    }
    names
}

/// Kind, name and image of all that an application could have made, but for its data.
async fn objects(admin: &Admin) -> anyhow::Result<BTreeSet<String>> {
    let kinds = [
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<Service>(),
        Resource::of::<ConfigMap>(),
    ];
    let mut found = BTreeSet::new();
    for kind in kinds {
        for object in admin.client.list(&kind, NAMESPACE, &format!("!{ROLE}")).await?.items("/items") {
            if !["kubernetes", "kube-root-ca.crt"].contains(&object.name()) {
                let image = object.text("/spec/template/spec/containers/0/image");
                found.insert(format!("{} {} {image}", kind.kind, object.name()));
            }
        }
    }
    Ok(found)
}
