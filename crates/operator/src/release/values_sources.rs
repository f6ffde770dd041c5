//! Reading a Release's sources of values, and holding a change back until its inputs are whole.
//!
//! A spec and its sources are separate objects, which arrive one by one. A revision that is made in between would run
//! the old chart's hooks with the new values, or lack a value that is moving from one to the other.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;
use windlass_api::annotations::{APPLYING, INPUTS_STORED, RETRY};
use windlass_api::release::ValuesStatus;
use windlass_api::{Progress, Reason, ReconcileError, Release};
use windlass_cluster::{Address, Client, Object, Scope, Subscription};
use windlass_release::Outcome;
use windlass_terms::{optional, release as terms};

/// How long the spec and the sources must have been unchanged before a revision is made from them.
const QUIET_PERIOD: Duration = Duration::from_secs(5);
/// Sources that never come to rest delay a revision by no more than this.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Values that a release generates and then reads settle within fewer rounds than this.
const MOST_FEEDBACK: u32 = 4;
/// A change in another release's object this soon after a revision may be an answer to that revision.
const ECHO: Duration = Duration::from_secs(30);

/// The sources of one Release.
pub(super) struct ValuesSources {
    follower: Subscription<()>,
    hasher: RandomState,
    /// The generation of the spec and a hash of each source's data, as they were last read.
    seen: Option<(Option<i64>, Vec<u64>)>,
    /// When the changes that have not come to rest began, and when the last of them was seen.
    changing: Option<(Instant, Instant)>,
    /// The source that a revision last led to a change in, and that revision, which counts only once.
    fed: Option<(Address, Option<u32>)>,
    /// What status should say, once the sources have been read.
    status: Option<ValuesStatus>,
}

impl ValuesSources {
    pub(super) fn new(follower: Subscription<()>) -> Self {
        Self { follower, hasher: RandomState::new(), seen: None, changing: None, fed: None, status: None }
    }

    /// Reads the sources, and follows them from then on.
    pub(super) async fn read(
        &mut self,
        release: &Release,
        actor: &Client,
    ) -> Result<Vec<Option<Value>>, ReconcileError> {
        let addresses = terms::sources(release);
        for address in &addresses {
            self.follower.follow(address, Scope::Metadata);
        }
        self.follower.retain(|address, _| addresses.contains(address));

        let mut found = Vec::new();
        for address in &addresses {
            let object =
                actor.get(address).await.map_err(|error| ReconcileError::from(error).within(address))?;
            if let Some(object) = &object {
                self.follower.saw(address, Scope::Metadata, object);
            }
            found.push(object);
        }
        self.note(release, &addresses, &found)?;
        Ok(found)
    }

    /// What to store in status before the engine acts on the sources as they were just read.
    pub(super) fn take_status(&mut self) -> Option<ValuesStatus> {
        self.status.take()
    }

    fn note(
        &mut self,
        release: &Release,
        addresses: &[Address],
        found: &[Option<Value>],
    ) -> Result<(), ReconcileError> {
        let status = release.status.clone().unwrap_or_default();
        let retry = release.annotations().get(RETRY).filter(|retry| !retry.trim().is_empty());
        let retry = retry.filter(|retry| Some(*retry) != status.state.handled.retry.as_ref());
        let is_persons_retry = retry.is_some_and(|retry| !retry.starts_with(INPUTS_STORED));
        let has_new_spec = status.observed_generation != release.metadata.generation;

        let data = |object: &Option<Value>| {
            self.hasher.hash_one(object.as_ref().map(|object| (&object["data"], &object["binaryData"])))
        };
        let now = (release.metadata.generation, found.iter().map(data).collect::<Vec<_>>());
        let before = self.seen.replace(now.clone());
        // A new release has no earlier values that could be mixed with the new ones.
        let is_whole = found.is_empty()
            || (status.state.history.is_empty() && !optional::any_is_missing(release, found));
        if retry.is_some() || is_whole {
            self.changing = None;
        } else if before.as_ref() != Some(&now) {
            let ongoing = self.changing.filter(|_| self.time_to_rest().is_some());
            self.changing = Some((ongoing.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
        }

        let mut feedback = status.values_from.feedback;
        let earlier = before.map(|(_, hashes)| hashes).unwrap_or_default();
        let changed = (0..earlier.len().min(found.len())).find(|&index| earlier[index] != now.1[index]);
        if has_new_spec || retry.is_some() {
            feedback = 0;
        } else if let Some(index) = changed {
            let revision = status.state.history.last().map(|entry| entry.revision);
            if !found[index].as_ref().is_some_and(|source| is_output(source, release)) {
                feedback = 0;
            } else if self.fed.as_ref().is_none_or(|(_, counted)| *counted != revision) {
                feedback = MOST_FEEDBACK.min(feedback + 1);
                self.fed = Some((addresses[index].clone(), revision));
            }
        }

        if !is_persons_retry {
            optional::check(release, found)?;
        }
        self.status = Some(ValuesStatus { optional: optional::in_use(release, found), feedback });
        Ok(())
    }

    fn time_to_rest(&self) -> Option<Duration> {
        let (first, last) = self.changing?;
        Some(QUIET_PERIOD.checked_sub(last.elapsed())?.min(LONGEST_WAIT.checked_sub(first.elapsed())?))
    }

    /// Why no revision may be made from the inputs yet, if none may.
    pub(super) fn hold(
        &self,
        release: &impl ResourceExt,
        status: &ValuesStatus,
        is_upgrade: bool,
    ) -> Option<Outcome> {
        let reason = if is_upgrade { Reason::Upgrading } else { Reason::Installing };
        let waiting = |message: String| Outcome::new(Progress::Reconciling, reason, message);
        if release.annotations().contains_key(APPLYING) {
            return Some(waiting(format!(
                "`windlass apply` is storing its inputs; if that was interrupted, run it again or remove the annotation {APPLYING}"
            )));
        }
        if status.feedback >= MOST_FEEDBACK {
            let source = self
                .fed
                .as_ref()
                .map_or("a source in valuesFrom".to_owned(), |(source, _)| source.to_string());
            let message = format!(
                "each revision changes {source}, from which the release takes values, so no more are made"
            );
            return Some(ReconcileError::terminal(Reason::ValuesLoop, message).into());
        }
        let left = self.time_to_rest()?;
        Some(
            waiting("waiting a few seconds for the rest of a change to its spec and values".into())
                .requeue_after(left),
        )
    }
}

/// Whether a change in a source is likely to be the result of the Release's last revision.
fn is_output(source: &Value, release: &Release) -> bool {
    let Some(state) = release.status.as_ref().map(|status| &status.state) else { return false };
    let is_own =
        state.inventory.contains(&format!("/{}/{}/{}", source.kind(), source.namespace(), source.name()));
    let is_of_a_release =
        ["meta.helm.sh/release-name", "helm.sh/hook"].iter().any(|key| source.annotation(key).is_some());
    let is_recent = state.history.last().is_some_and(|entry| {
        Duration::try_from(Timestamp::now().duration_since(entry.time.0)).unwrap_or_default() < ECHO
    });
    // A hook's Job may write the source. A person who corrects a failing rollout lets no revision succeed.
    let is_during_revision = state.pending().is_some()
        && state
            .history
            .iter()
            .rev()
            .nth(1)
            .is_none_or(|entry| entry.has_succeeded() || !entry.hooks_done.is_empty());
    is_own || is_during_revision || (is_of_a_release && is_recent)
}
