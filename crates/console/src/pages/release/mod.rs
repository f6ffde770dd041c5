//! One release or service group. Its pages share a heading, with the actions, and tabs.

pub(super) mod actions;
pub(super) mod events;
mod graph;
pub(super) mod history;
mod objects;
pub(super) mod overview;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use maud::{Markup, html};
use serde::Deserialize;
use windlass_api::annotations::ROLLBACK;
use windlass_api::{Release, ServiceGroup};
use windlass_client::{Kind, Session, Standing, Subject, Summary};
use windlass_cluster::Object;

use super::Heading;
use super::form::address_of;
use crate::app::App;
use crate::reply::Problem;
use crate::widgets::{Badge, Icon, Tone, action, link, tabs};

/// The resource that a request's path names, as it is now.
pub(super) struct Named {
    pub(super) subject: Subject,
    pub(super) summary: Summary,
    /// It has the user's way to the release's cluster.
    pub(super) session: Session,
    /// Of its first page.
    pub(super) path: String,
}

impl FromRequestParts<Arc<App>> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Names {
            section: String,
            namespace: String,
            name: String,
        }
        let names = Path::from_request_parts(parts, app).await;
        let Path(Names { section, namespace, name }) = names.map_err(|_| Problem::missing("such page"))?;
        let (address, mirror) = match &*section {
            "releases" => (address_of::<Release>(&namespace, &name)?, &app.releases),
            "groups" => (address_of::<ServiceGroup>(&namespace, &name)?, &app.groups),
            _ => return Err(Problem::missing("such page")),
        };
        mirror.start();
        let subject = app.session.read(&address).await?;
        let summary = subject.summary();
        let session = app.session_for(&subject.object);
        Ok(Self { path: path_to(&summary), summary, session, subject })
    }
}

impl Named {
    /// All that a deletion's question goes by, for the answer to carry.
    fn before_deletion(&self) -> String {
        format!("{}.{}", self.subject.object.uid(), self.subject.keeps_objects())
    }

    /// The same for a diff or a plan against what runs, which a rollback changes with no change to the spec.
    pub(super) fn before_change(&self) -> String {
        let object = &self.subject.object;
        let newest = self.subject.state().history.last().map_or(0, |it| it.revision);
        format!("{}.{newest}.{}", object.uid(), object.annotation(ROLLBACK).unwrap_or_default())
    }

    /// Whether it has a chart or a Package, and so values.
    pub(super) fn has_values(&self) -> bool {
        self.subject.kind() == Kind::Release && self.subject.object["spec"]["manifests"].is_null()
    }

    /// The top of a live page on which `tab` is chosen.
    fn top(&self, tab: &str) -> Markup {
        html! { (self.heading().beside(badge(self.summary.standing)).actions(self.buttons())) (self.tabs(tab)) }
    }

    /// The same without what would go out of date.
    pub(super) fn still_top(&self, tab: &str) -> Markup {
        html! { (self.heading()) (self.tabs(tab)) }
    }

    fn heading(&self) -> Heading<'_> {
        Heading::new(&self.summary.name).under("Releases", "/releases", &self.summary.namespace)
    }

    fn tabs(&self, chosen: &str) -> Markup {
        let views = [("Overview", ""), ("Values", "/values"), ("History", "/history"), ("Events", "/events")];
        let views = views.into_iter().filter(|(name, _)| *name != "Values" || self.has_values());
        tabs(views.map(|(name, view)| (name, format!("{}{view}", self.path))), chosen)
    }

    fn buttons(&self) -> Markup {
        let to = |verb| format!("{}/{verb}", self.path);
        let delete = link(&to("delete"), &[("seen", &self.before_deletion())]);
        let effect = if self.subject.keeps_objects() {
            "Its objects stay in the cluster.".to_owned()
        } else {
            let data = self.subject.data_warning().map(|warning| format!(" {warning}")).unwrap_or_default();
            format!("This uninstalls its objects.{data}")
        };
        let question = format!("Delete {}? {effect}", self.subject.address);
        html! {
            @if self.subject.is_suspended() {
                (action("Resume", "primary", &to("resume"), None))
            } @else if self.summary.standing != Standing::Deleting {
                @if self.summary.standing == Standing::Failed { (action("Retry", "primary", &to("retry"), None)) }
                @if self.has_values() && self.summary.revision.is_some() { (action("Run tests", "", &to("test"), None)) }
                (action("Suspend", "", &to("suspend"), None))
            }
            @if self.summary.standing != Standing::Deleting { (action("Delete", "danger", &delete, Some(&question))) }
        }
    }
}

pub(super) fn path_to(summary: &Summary) -> String {
    let section = if summary.kind == "ServiceGroup" { "groups" } else { "releases" };
    format!("/{section}/{}/{}", summary.namespace, summary.name)
}

pub(super) fn badge(standing: Standing) -> Badge<'static> {
    match standing {
        Standing::Failed => Tone::Bad.badge("Failed"),
        Standing::Held => Tone::Held.badge("Needs approval"),
        Standing::Progressing => Tone::Busy.badge("Progressing"),
        Standing::Deleting => Tone::Busy.badge("Deleting"),
        Standing::Suspended => Tone::Idle.badge("Suspended").with(Icon::Pause),
        Standing::Ready => Tone::Good.badge("Ready"),
    }
}
