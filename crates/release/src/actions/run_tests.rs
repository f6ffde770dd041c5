//! Running a chart's tests on request.

use windlass_api::Reason;
use windlass_api::release::TestResult;
use windlass_bundle::HookEvent;
use windlass_cluster::Severity;

use super::{ActionReconciler, Next};
use crate::digest::Digest;
use crate::error::ActionError;
use crate::managed_release::ManagedRelease;
use crate::objects::{ReadinessWait, objects_in};
use crate::operations::hooks::{HookRun, HookRunner};
use crate::operations::new_crds::CrdChanges;
use crate::status::StatusWriter;

/// Runs the deployed revision's test hooks. Their result is reported, and changes nothing else.
pub(crate) struct RunTests<'a> {
    /// The value of the request, which tells this run from earlier ones.
    pub(crate) request: &'a str,
    pub(crate) status: StatusWriter<'a>,
    pub(crate) readiness_wait: &'a mut ReadinessWait,
    pub(crate) crd_changes: &'a mut CrdChanges,
}

impl ActionReconciler for RunTests<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        let Self { request, status, readiness_wait, crd_changes } = self;
        let Some(entry) = release.state.deployed().cloned() else { return Ok(Next::Observe) };
        // A test's log may show any secret of the revision, so those secrets are learnt first.
        objects_in(&release.read(&entry).await?, release.secrets).await?;
        let suffix = format!("@{}", Digest::new("").text(request).short(12));
        let run = HookRun { entry: &entry, event: HookEvent::Test, suffix: &suffix };
        let runner = HookRunner { status: &status, readiness_wait, crd_changes };
        let (passed, message) = match runner.run(release, &run).await {
            Ok(Some(waiting)) => return Ok(Next::AwaitTests(waiting)),
            Ok(None) => match run.load(release).await?.0.iter().filter(|hook| hook.runs()).count() {
                0 => (true, "the chart has no tests".to_owned()),
                1 => (true, "1 test passed".to_owned()),
                count => (true, format!("{count} tests passed")),
            },
            Err(error) if release.should_retry(&error) => return Err(error.into()),
            Err(error) => (false, release.secrets.message(&error.message)),
        };
        release.state.handled.test = Some(request.to_owned());
        release.state.tests = Some(TestResult { revision: entry.revision, passed, message: message.clone() });
        status.save(release, status.idle(release)).await?;
        if passed {
            release.record_event(Severity::Normal, Reason::TestsPassed, &message).await;
        } else {
            release.record_event(Severity::Warning, Reason::TestsFailed, &message).await;
            run.clean_up(release, false).await?;
        }
        Ok(Next::Observe)
    }
}
