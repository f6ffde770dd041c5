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
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::{Release, ServiceGroup};
use windlass_client::{Kind, Standing, Subject, Summary};

use super::Heading;
use super::form::address_of;
use crate::app::App;
use crate::reply::Problem;
use crate::widgets::{Badge, Icon, Tone, action, tabs};

/// The resource that a request's path names, as it is now.
pub(super) struct Named {
    pub(super) subject: Subject,
    pub(super) summary: Summary,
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
        Ok(Self::new(app.session.read(&address).await?))
    }
}

impl Named {
    fn new(subject: Subject) -> Self {
        let summary = subject.summary();
        Self { path: path_to(&summary), summary, subject }
    }

    /// Whether it has a chart or a Package, and so values.
    pub(super) fn has_values(&self) -> bool {
        self.subject.kind() == Kind::Release && self.subject.object["spec"]["manifests"].is_null()
    }

    fn is_suspended(&self) -> bool {
        let annotations = Deserialize::deserialize(&self.subject.object["metadata"]["annotations"]);
        is_on(&annotations.unwrap_or_default(), SUSPEND)
    }

    /// The top of the page on which `tab` is chosen.
    pub(super) fn top(&self, tab: &str) -> Markup {
        let Self { summary, path, .. } = self;
        let views = [("Overview", ""), ("Values", "/values"), ("History", "/history"), ("Events", "/events")];
        let views = views.into_iter().filter(|(name, _)| *name != "Values" || self.has_values());
        let heading = Heading::new(&summary.name).under("Releases", "/releases", &summary.namespace);
        html! {
            // The editor is not live, so it shows nothing that would go out of date.
            @if tab == "Values" { (heading) } @else { (heading.beside(badge(summary.standing)).actions(self.buttons())) }
            (tabs(views.map(|(name, view)| (name, format!("{path}{view}"))), tab))
        }
    }

    fn buttons(&self) -> Markup {
        let to = |verb| format!("{}/{verb}", self.path);
        let is_orphaned = self.is_suspended() || self.subject.object["spec"]["deletionPolicy"] == "Orphan";
        let effect =
            if is_orphaned { "Its objects stay in the cluster." } else { "This uninstalls its objects." };
        let question = format!("Delete {}? {effect}", self.subject.address);
        html! {
            @if self.is_suspended() {
                (action("Resume", "primary", &to("resume"), None))
            } @else if self.summary.standing != Standing::Deleting {
                @if self.summary.standing == Standing::Failed { (action("Retry", "primary", &to("retry"), None)) }
                @if self.has_values() && self.summary.revision.is_some() { (action("Run tests", "", &to("test"), None)) }
                (action("Suspend", "", &to("suspend"), None))
            }
            @if self.summary.standing != Standing::Deleting { (action("Delete", "danger", &to("delete"), Some(&question))) }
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
