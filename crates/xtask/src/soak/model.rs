//! What the soak has asked for, and so what the cluster must come to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde_json::Value;
use windlass_cluster::{Address, Object};

use super::TIMEOUT;
use super::application::{Application, DesiredState};
use super::data::{Data, Listing, Violation};
use super::journal::Journal;
use crate::admin::{Admin, eventually, is_ready};

/// The operator waits half a minute at most for a spec and its source to come to rest, and then acts on what there is.
/// So the edits of one Release go on for this long at most, and are followed by a delay.
const LONGEST_BURST: Duration = Duration::from_secs(15);
const AFTER_BURST: Duration = Duration::from_secs(10);

pub(super) struct Model {
    pub(super) applications: BTreeMap<Application, Requested>,
    pub(super) data: Data,
    pub(super) journal: Journal,
    pub(super) edits: u32,
}

/// What the soak has requested for one application.
#[derive(Default)]
pub(super) struct Requested {
    /// The name of its resource.
    pub(super) name: String,
    /// None once it has been deleted.
    pub(super) desired: Option<DesiredState>,
    /// The newest installation, even if that has been deleted.
    pub(super) installation: Option<u32>,
    pub(super) has_lost_source: bool,
    pub(super) pending_request: Option<PendingRequest>,
    /// When the current burst of changes to its spec and source began, and when the last of them was made.
    burst: Option<(Instant, Instant)>,
}

/// A request whose effect would be in doubt if the application were edited before the operator has handled it.
pub(super) enum PendingRequest {
    Prune(String),
    Rename,
}

impl Requested {
    pub(super) fn may_change_inputs(&self) -> bool {
        self.burst.is_none_or(|(first, last)| first.elapsed() < LONGEST_BURST || last.elapsed() > AFTER_BURST)
    }

    pub(super) fn note_change_of_inputs(&mut self) {
        let ongoing = self.burst.filter(|(_, last)| last.elapsed() <= AFTER_BURST);
        self.burst = Some((ongoing.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
    }
}

impl Model {
    pub(super) fn new() -> Self {
        let applications = Application::all()
            .map(|application| (application, Requested { name: application.name(), ..Requested::default() }));
        Self {
            applications: applications.collect(),
            data: Data::default(),
            journal: Journal::new(),
            edits: 0,
        }
    }

    pub(super) fn requested(&mut self, application: Application) -> &mut Requested {
        self.applications.entry(application).or_default()
    }

    pub(super) fn note(&mut self, application: Application, text: &str) {
        let Requested { name, installation, .. } = &self.applications[&application];
        if installation.is_some() {
            self.journal.note(*installation, &format!("{name}: {text}"));
        }
    }

    /// Where an application's resource belongs, and what is there, which is null if nothing is.
    pub(super) async fn find(
        &self,
        admin: &Admin,
        application: Application,
    ) -> anyhow::Result<(Address, Value)> {
        let resource = application.resource(
            &self.applications[&application].name,
            DesiredState { parts: 1, ..DesiredState::default() },
        );
        eventually(TIMEOUT, async || {
            let address = admin.address(&resource, "").await?;
            let live = admin.client.get(&address).await?;
            Ok((address, live.unwrap_or_default()))
        })
        .await
    }

    /// Whether the operator has yet to handle a request, which is forgotten once it has.
    pub(super) fn is_waiting(&mut self, application: Application, live: &Value) -> bool {
        match &self.applications[&application].pending_request {
            Some(PendingRequest::Rename) if !is_ready(live) => return true,
            Some(PendingRequest::Prune(request))
                if !application.state(live).items("/handled/prune").contains(&request.as_str().into()) =>
            {
                return true;
            }
            Some(PendingRequest::Prune(_)) => {
                let refused = retained(application, live);
                self.data.pruned.retain(|uid| !refused.contains(uid));
            }
            _ => {}
        }
        self.requested(application).pending_request = None;
        false
    }

    /// Fails if a claim or a password has changed unasked, or if a hook has run with half-applied inputs.
    pub(super) async fn check_data(&mut self, admin: &Admin) -> anyhow::Result<()> {
        let listing = eventually(TIMEOUT, async || Listing::read(admin).await).await?;
        let left_behind = match self.data.compare(&listing) {
            Ok(left_behind) => left_behind,
            Err(violation) => return Err(self.explain(admin, violation).await),
        };
        for address in &left_behind {
            eventually(TIMEOUT, async || admin.delete(address).await).await?;
        }
        Ok(())
    }

    async fn explain(&mut self, admin: &Admin, violation: Violation) -> anyhow::Error {
        let Violation { installation, message } = violation;
        self.journal.note(Some(installation), "the soak notices");
        let mut status = Value::Null;
        let owner =
            self.applications.iter().find(|(_, requested)| requested.installation == Some(installation));
        if let Some((application, _)) = owner
            && let Ok((_, live)) = self.find(admin, *application).await
        {
            status = live["status"].clone();
        }
        anyhow!("{message}, after this:\n{}\nstatus: {status}", self.journal.sequence(installation))
    }
}

/// The UIDs of the objects that a resource lists as retained.
pub(super) fn retained(application: Application, live: &Value) -> BTreeSet<String> {
    application.state(live).items("/retained").iter().map(|object| object.text("/uid").to_owned()).collect()
}
