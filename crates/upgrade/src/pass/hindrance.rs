//! What keeps a node from starting.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::cluster_upgrade::NodePhase;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;

use super::{Pass, Report, SOON, Status};
use crate::cluster_api::Family;
use crate::{api, some_of, window};

const LATER: Duration = Duration::from_mins(1);

impl Pass<'_> {
    /// Why no node may start just now. Even an error is only that, since nodes under way must carry on.
    pub(super) async fn hindrance(&self, status: &Status) -> Option<Report> {
        let found = async {
            if let Some(report) = self.restraint()? {
                return Ok(Some(report));
            }
            // A fault that shows only after a while must not spread to the other nodes.
            if let Some(report) = self.awaited(status, &api::nodes(&self.site.target, "").await?) {
                return Ok(Some(report));
            }
            self.keep_paused(status).await
        };
        found.await.unwrap_or_else(|fault: ReconcileError| Some(fault.into()))
    }

    /// Names the nodes that count as done, and are not Ready at the version.
    pub(super) fn awaited(&self, status: &Status, all: &[Value]) -> Option<Report> {
        let done: HashSet<_> =
            status.nodes.iter().filter(|it| it.phase == NodePhase::Done).map(|it| &*it.name).collect();
        let describe =
            |node: &Value| Some(format!("{}: {}", node.name(), api::shortfall(node, self.version)?));
        let awaited: Vec<_> =
            all.iter().filter(|node| done.contains(node.name())).filter_map(describe).collect();
        let message = format!("waiting for {}", some_of(&awaited, "; "));
        (!awaited.is_empty()).then(|| Report::waiting(Reason::AwaitingNodes, message, SOON))
    }

    /// Why nothing new may begin just now.
    pub(super) fn restraint(&self) -> Result<Option<Report>, ReconcileError> {
        if is_on(self.upgrade.annotations(), SUSPEND) {
            return Ok(Some(Report::waiting(
                Reason::Suspended,
                format!("the annotation {SUSPEND} is set"),
                LATER,
            )));
        }
        let is_open = window::is_open(self.upgrade.spec.window.as_ref(), Timestamp::now())?;
        Ok((!is_open)
            .then(|| Report::waiting(Reason::OutsideWindow, "waiting for the maintenance window", LATER)))
    }

    /// Pauses Cluster API, again if someone has let it go, and says what has yet to notice.
    pub(super) async fn keep_paused(&self, status: &Status) -> Result<Option<Report>, ReconcileError> {
        let Some(owner) = &status.cluster_api else { return Ok(None) };
        let busy = Family::read(self.site, owner).await?.pause(self.site, &self.holder).await?;
        Ok(busy.map(|busy| Report::waiting(Reason::Upgrading, format!("waiting for {busy} to pause"), SOON)))
    }
}
