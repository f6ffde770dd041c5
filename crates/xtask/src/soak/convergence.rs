//! Whether the cluster has come to hold all that the soak asked for, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use windlass_cluster::{Object, Resource};

use super::NAMESPACE;
use super::chart::ROLE;
use super::data::Listing;
use super::model::Model;
use super::subject::{Kind, Subject, Wish};
use crate::admin::{Admin, is_ready};

/// Fails until the slips are corrected and the cluster has converged. Counts the resources and their objects.
pub(super) async fn check(model: &Model, admin: &Admin) -> anyhow::Result<(usize, usize)> {
    check_resources(model, admin).await?;
    let wishes: Vec<_> =
        model.subjects.iter().filter_map(|(subject, asked)| Some((*subject, asked.wish?))).collect();
    let wanted: BTreeSet<_> = wishes.iter().flat_map(|(subject, wish)| objects_of(*subject, *wish)).collect();
    let found = objects(admin).await?;
    let data = Listing::read(admin).await?;
    let missing_data =
        wishes.iter().flat_map(|(subject, wish)| data_of(*subject, *wish)).filter(|name| !data.has(name));
    let missing: Vec<_> = wanted.difference(&found).cloned().chain(missing_data).collect();
    let orphans: Vec<_> = found.difference(&wanted).collect();
    ensure!(missing.is_empty() && orphans.is_empty(), "missing: {missing:?}\nleft over: {orphans:?}");
    check_records(admin, wishes.len()).await?;
    Ok((wishes.len(), found.len()))
}

async fn check_resources(model: &Model, admin: &Admin) -> anyhow::Result<()> {
    for (subject, asked) in &model.subjects {
        let (address, live) = model.find(admin, *subject).await?;
        let (is_right, should_be) = match asked.wish {
            Some(wish) => (is_ready(&live) && !wish.has_slip() && !asked.has_lost_source, "ready"),
            None => (live.is_null(), "gone"),
        };
        ensure!(
            is_right,
            "{address} is not {should_be}, after this:\n{}\nstatus: {}",
            model.journal.sequence(asked.installation.unwrap_or_default()),
            live["status"]
        );
    }
    let releases = Resource::of::<windlass_api::Release>();
    for release in admin.actor.list_metadata(&releases, NAMESPACE, "").await?.items("/items") {
        let is_current = model.subjects.values().any(|asked| asked.name == release.name());
        ensure!(is_current, "the Release {} was renamed, and has not gone", release.name());
    }
    Ok(())
}

/// Each subject has one deployed record and none that is pending, and no record is of anything else.
async fn check_records(admin: &Admin, subjects: usize) -> anyhow::Result<()> {
    let records = admin.actor.list_metadata(&Resource::of::<Secret>(), NAMESPACE, "owner=helm").await?;
    let mut statuses = BTreeMap::<_, Vec<_>>::new();
    for record in records.items("/items") {
        statuses.entry(record.label("name")).or_default().extend(record.label("status"));
    }
    for (name, statuses) in &mut statuses {
        statuses.retain(|status| !["superseded", "failed"].contains(status));
        ensure!(statuses == &["deployed"], "the records of {name:?} are {statuses:?}");
    }
    ensure!(statuses.len() == subjects, "there are records of {:?}", statuses.keys());
    Ok(())
}

/// What [`objects`] must find of a subject. A Service has no image.
fn objects_of(subject: Subject, wish: Wish) -> Vec<String> {
    let mut services: Vec<_> = (0..wish.parts).map(|part| format!("{}-{part}", subject.name())).collect();
    let deployment = |name: &String| format!("Deployment {} {}", subject.object_name(name), wish.image());
    let mut objects: Vec<_> = services.iter().map(deployment).collect();
    objects.push(format!("StatefulSet {} db:1", subject.object_name(&wish.set())));
    if subject.kind == Kind::Group {
        services.push(wish.set());
    }
    for name in services {
        objects.extend([format!("Service {} ", subject.object_name(&name)), format!("Service {name} ")]);
    }
    objects
}

/// The names of a subject's claims and passwords.
fn data_of(subject: Subject, wish: Wish) -> Vec<String> {
    let mut names =
        vec![subject.object_name(&wish.claim()), format!("pages-{}-0", subject.object_name(&wish.set()))];
    if subject.kind != Kind::Group {
        names.extend(["seed", "login"].map(|end| format!("{}-{end}", wish.prefix())));
    }
    names
}

/// Kind, name and image of all that a subject could have made, but for its data.
async fn objects(admin: &Admin) -> anyhow::Result<BTreeSet<String>> {
    let kinds = [
        Resource::of::<Deployment>(),
        Resource::of::<StatefulSet>(),
        Resource::of::<Service>(),
        Resource::of::<ConfigMap>(),
    ];
    let mut found = BTreeSet::new();
    for kind in kinds {
        for object in admin.actor.list(&kind, NAMESPACE, &format!("!{ROLE}")).await?.items("/items") {
            if !["kubernetes", "kube-root-ca.crt"].contains(&object.name()) {
                let image = object.text("/spec/template/spec/containers/0/image");
                found.insert(format!("{} {} {image}", kind.kind, object.name()));
            }
        }
    }
    Ok(found)
}
