//! Running a chart's tests on request. Their result changes nothing else.

use windlass_api::release::TestResult;
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::HookEvent;
use windlass_cluster::Severity;

use super::hooks::Run;
use super::{Pass, Step};
use crate::digest::Digest;
use crate::objects::objects_in;

impl Pass<'_> {
    pub(super) async fn test(&mut self) -> Result<Step, ReconcileError> {
        let Some(entry) = self.state.deployed().cloned() else { return Ok(Step::Again) };
        // A test's log may show any secret of the revision.
        objects_in(&self.record_of(&entry).await?, &mut self.memory.secrets).await?;
        let occasion =
            format!("@{}", Digest::new("").text(self.asks.test.as_deref().unwrap_or_default()).short(12));
        let run = Run { entry: &entry, event: HookEvent::Test, occasion: &occasion };
        let (passed, message) = match self.run_hooks(&run).await {
            Ok(Some(waiting)) => {
                self.testing = Some(waiting);
                return Ok(Step::Again);
            }
            Ok(None) => match self.steps(&run).await?.0.iter().filter(|step| step.runs()).count() {
                0 => (true, "the chart has no tests".to_owned()),
                1 => (true, "1 test passed".to_owned()),
                count => (true, format!("{count} tests passed")),
            },
            Err(fault) if self.may_pass(&fault) => return Err(fault),
            Err(fault) => (false, self.memory.secrets.message(&fault.message)),
        };
        let (severity, reason) = if passed {
            (Severity::Normal, Reason::TestsPassed)
        } else {
            (Severity::Warning, Reason::TestsFailed)
        };
        self.state.handled.test.clone_from(&self.asks.test);
        self.state.tests = Some(TestResult { revision: entry.revision, passed, message: message.clone() });
        self.save(self.standing()).await?;
        self.record_event(severity, reason, &message).await;
        if !passed {
            self.clear_hooks(&run, false).await?;
        }
        Ok(Step::Again)
    }
}
