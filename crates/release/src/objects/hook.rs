//! One hook: putting it in place, learning how it went, and clearing it away.

use serde_json::{Value, json};
use windlass_api::{Fault, Reason};
use windlass_bundle::{DeletePolicy, HookEvent};
use windlass_cluster::{Address, Object};

use super::health::Health;
use super::ownership::Ownership;
use super::{HOOK_RUN, HOOKS, Kinds, Site, Summary, Target, about, is_crd, is_job};
use crate::Secrets;
use crate::digest::Digest;
use crate::record::Record;

/// One object of one run of hooks.
pub(crate) struct HookStep {
    pub(crate) target: Target,
    policies: Vec<DeletePolicy>,
    /// The label's value, by which a later pass or a later process knows the object as this step's.
    token: String,
}

/// How far a hook has got.
pub(crate) enum HookState {
    Done,
    /// What an earlier run left under its name has not gone yet.
    Occupied,
    /// It runs, or has failed.
    Unfinished(Health),
}

impl HookStep {
    /// Whether it has to finish. Other hooks are done once they exist.
    pub(crate) fn runs(&self) -> bool {
        runs(&self.target.address)
    }

    pub(crate) fn goes_on_success(&self) -> bool {
        self.has(&DeletePolicy::HookSucceeded)
    }

    fn has(&self, policy: &DeletePolicy) -> bool {
        let is_default = self.policies.is_empty() && *policy == DeletePolicy::BeforeHookCreation;
        // Deleting a CRD would take all its objects along.
        (is_default || self.policies.contains(policy)) && !is_crd(&self.target.body)
    }

    fn made(&self, summary: &Summary) -> bool {
        summary.hook_run.as_deref() == Some(&self.token)
    }

    fn state(&self, health: Health) -> HookState {
        match health {
            _ if !self.runs() => HookState::Done,
            Health::Completed => HookState::Done,
            Health::Ready => HookState::Unfinished(Health::Waiting("it has not finished".into())),
            other => HookState::Unfinished(other),
        }
    }
}

fn runs(address: &Address) -> bool {
    is_job(address) || (address.resource.kind == "Pod" && address.resource.group.is_empty())
}

impl Site {
    /// The hooks of an event, in the order to run them. `run` tells this run of them from any other.
    pub(crate) fn hook_steps(
        &self,
        record: &Record,
        event: HookEvent,
        run: &str,
        kinds: &Kinds,
    ) -> Result<Vec<HookStep>, Fault> {
        let mut hooks: Vec<_> =
            record.hooks.iter().enumerate().filter(|(_, hook)| hook.events.contains(&event)).collect();
        hooks.sort_by_key(|(_, hook)| (hook.weight, &hook.name));
        let mut steps = Vec::<HookStep>::new();
        for (position, hook) in hooks {
            for (index, mut object) in hook.objects()?.into_iter().enumerate() {
                let token = Digest::new(run).json(&json!([position, index])).short(20);
                // A name that the API server made up would be lost with its answer.
                if object.name().is_empty()
                    && let Some(prefix) = object["metadata"]["generateName"].as_str()
                {
                    object["metadata"]["name"] = json!(format!("{prefix:.58}{token:.5}"));
                }
                let mut target = self.target(object, kinds, &mut Vec::new())?;
                target.body["metadata"]["labels"][HOOK_RUN] = json!(token);
                steps.retain(|earlier| earlier.runs() || earlier.target.address != target.address);
                steps.push(HookStep { target, policies: hook.delete_policies.clone(), token });
            }
        }
        Ok(steps)
    }

    /// Starts a hook unless it has been started, and says how far it has got.
    pub(crate) async fn run_hook(&self, step: &HookStep) -> Result<HookState, Fault> {
        let Target { address, body } = &step.target;
        // With a TTL of zero, the watch is the only witness of a Job's end.
        match self.objects.sighting(address, HOOKS).filter(|seen| step.made(&seen.summary)) {
            Some(seen) if !seen.gone || seen.summary.health.has_ended() => {
                return Ok(step.state(seen.summary.health));
            }
            Some(_) if step.runs() => {
                return Err(Fault::passing(
                    Reason::HookFailed,
                    format!("{address} was deleted before it finished"),
                ));
            }
            _ => {}
        }
        let mut live = None;
        if let Some((found, summary)) = self.observe(address, HOOKS).await? {
            if step.made(&summary) {
                return Ok(step.state(summary.health));
            }
            if self.make_room(step, &found).await? {
                if self.get(address).await?.is_some() {
                    return Ok(HookState::Occupied);
                }
            } else {
                live = Some(found);
            }
        }
        let applied = self.apply(address, body, live.as_ref()).await.map_err(about(address))?;
        Ok(step.state(self.objects.saw(address, HOOKS, &applied).health))
    }

    /// Deletes what has a hook's name, if it has to go, and says whether it had to.
    async fn make_room(&self, step: &HookStep, live: &Value) -> Result<bool, Fault> {
        let address = &step.target.address;
        let is_hook = live.annotation("helm.sh/hook").is_some() || is_crd(live);
        match self.name.ownership(live) {
            Ownership::Other(release) => {
                let message = format!("{address} belongs to the release {release}");
                return Err(Fault::passing(Reason::OwnershipConflict, message));
            }
            nobody @ Ownership::Nobody if !is_hook && !self.policy.take_ownership => {
                return Err(nobody.conflict(address));
            }
            _ => {}
        }
        // Helm would refuse to go on past a Job that an earlier failure left, whatever has been mended since.
        let must_go = step.has(&DeletePolicy::BeforeHookCreation) || step.runs() || live.is_terminating();
        if must_go {
            self.delete(address, live).await?;
        }
        Ok(must_go)
    }

    /// Whether a hook is at work, as opposed to finished, not started or unable to start.
    pub(crate) async fn is_at_work(&self, step: &HookStep, secrets: &mut Secrets) -> Result<bool, Fault> {
        let Some((live, summary)) = self.observe(&step.target.address, HOOKS).await? else {
            return Ok(false);
        };
        Ok(step.made(&summary)
            && !summary.health.has_ended()
            && (self.has_running_container(&live).await || self.trouble(&live, secrets).await.is_none()))
    }

    /// Deletes a hook if its policy says so for how it went. One that is `abandoned` unfinished goes in any case.
    pub(crate) async fn clear_hook(&self, step: &HookStep, abandoned: bool) -> Result<(), Fault> {
        let may_go =
            step.goes_on_success() || (step.runs() && (abandoned || step.has(&DeletePolicy::HookFailed)));
        let live = if may_go { self.get(&step.target.address).await? } else { None };
        let Some(live) = live.filter(|live| live.label(HOOK_RUN) == Some(&step.token)) else { return Ok(()) };
        let goes = match step.state(Health::of(&live)) {
            HookState::Done => step.goes_on_success(),
            HookState::Unfinished(health) if abandoned && !health.has_ended() => true,
            _ => step.has(&DeletePolicy::HookFailed),
        };
        if goes { self.delete(&step.target.address, &live).await } else { Ok(()) }
    }
}
