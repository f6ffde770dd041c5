//! Following errands to their end: a live tree on a terminal, and a line for each change elsewhere.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::bail;
use clap::Args;
use futures::StreamExt;
use serde::Serialize;
use windlass_api::Reason;
use windlass_client::{Errand, Error, ErrorKind, Readiness, Session, Sight, Standing, Status, Verdict};

use super::flags::Output;
use crate::terminal::tree::{self, Detail};
use crate::terminal::{self, Live, Styled, Tone};

const PAUSE: Duration = Duration::from_millis(250);
/// How long a fault that may pass has to last, with nothing else on its way.
const GRACE: Duration = Duration::from_secs(5);
/// How long the operator may take to notice something before that is worth a word.
const SILENCE: Duration = Duration::from_secs(15);
/// Past this many, a live view has only a line for each.
const MOST_TREES: usize = 3;
const LOOKS_AT_ONCE: usize = 8;

/// The flags of a command that waits for the operator.
#[derive(Args)]
pub(super) struct Waiting {
    /// Return at once; the work goes on
    #[arg(long)]
    pub(super) no_wait: bool,
    /// How long to follow the work, which goes on after that
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    pub(super) timeout: windlass_api::Duration,
    #[command(flatten)]
    pub(super) output: Output,
}

/// How an errand ended, for `-o`.
#[derive(Serialize)]
struct Ending {
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    #[serde(skip_serializing_if = "String::is_empty")]
    notes: String,
}

struct Followed {
    errand: Errand,
    sight: Option<Sight>,
}

struct Follower<'a> {
    session: &'a Session,
    output: Output,
    live: Option<Live>,
    started: Instant,
    /// The last that was said of each resource and object, where there is no live view.
    said: HashMap<String, String>,
    pending: Vec<Followed>,
    endings: Vec<Ending>,
}

impl Waiting {
    /// Follows errands, and prints how each ended. It fails if one of them does.
    pub(super) async fn follow(&self, session: &Session, errands: Vec<Errand>) -> anyhow::Result<()> {
        if self.no_wait {
            let summaries: Vec<_> = errands.iter().map(|errand| errand.subject().summary()).collect();
            if let Some(errand) = errands.first().filter(|_| self.output.is_for_people()) {
                let command = session.command("status", &errand.subject().address);
                terminal::say(format_args!("The work goes on: `{command}` shows how it stands."));
            }
            return self.output.print(&summaries, Styled::new);
        }
        let endings = self.run(session, errands).await?;
        self.output.print(&endings, Styled::new)?;
        failures(endings)
    }

    /// As [`follow`](Self::follow), for a step on the way: `-o` prints nothing of it.
    pub(super) async fn follow_step(&self, session: &Session, errands: Vec<Errand>) -> anyhow::Result<()> {
        failures(self.run(session, errands).await?)
    }

    async fn run(&self, session: &Session, errands: Vec<Errand>) -> anyhow::Result<Vec<Ending>> {
        let pending = errands.into_iter().map(|errand| Followed { errand, sight: None }).collect();
        let (live, started, output) = (Live::start(), Instant::now(), self.output);
        let mut follower =
            Follower { session, output, live, started, said: HashMap::new(), pending, endings: Vec::new() };
        let why_not = tokio::select! {
            ended = follower.run() => ended.map(|()| String::new())?,
            () = tokio::time::sleep(self.timeout.0) => format!("not done after {}", self.timeout),
            () = super::interrupted()? => "no longer followed".to_owned(),
        };
        follower.finish(&why_not)
    }
}

impl Follower<'_> {
    async fn run(&mut self) -> anyhow::Result<()> {
        let (mut stuck_since, mut has_warned) = (None, false);
        while !self.pending.is_empty() {
            let round = Instant::now();
            self.look().await?;
            self.show();
            stuck_since = self.is_stuck().then(|| stuck_since.unwrap_or(round));
            let gives_up = stuck_since.is_some_and(|since| round - since > GRACE);
            while let Some(index) = self.pending.iter().position(|it| gives_up || it.has_ended()) {
                let ended = self.pending.remove(index);
                self.conclude(ended).await?;
            }
            if self.started.elapsed() > SILENCE
                && self.pending.iter().any(|it| it.errand.is_unanswered())
                && !std::mem::replace(&mut has_warned, true)
            {
                self.above(|| {
                    terminal::warn(
                        "the operator has said nothing so far\nhint: `windlass doctor` checks that it runs",
                    );
                });
            }
            if !self.pending.is_empty() {
                // The more there is to read, the less often it is read.
                tokio::time::sleep(PAUSE.max(round.elapsed() * 2)).await;
            }
        }
        Ok(())
    }

    async fn look(&mut self) -> anyhow::Result<()> {
        let looks = self.pending.iter_mut().map(|it| it.errand.look(self.session));
        let looks: Vec<_> = futures::stream::iter(looks).buffered(LOOKS_AT_ONCE).collect().await;
        for (Followed { errand, sight }, look) in self.pending.iter_mut().zip(looks) {
            match look {
                Ok(seen) => *sight = Some(seen),
                Err(error) if error.kind == ErrorKind::Unavailable && sight.is_some() => {}
                Err(error) => bail!(error.within(format!("cannot follow {}", errand.subject().address))),
            }
        }
        Ok(())
    }

    /// Whether all that is left falters, or waits for another of these that will not get ready.
    fn is_stuck(&self) -> bool {
        let unready =
            self.endings.iter().map(|it| &it.status.summary).filter(|it| it.standing != Standing::Ready);
        let mut setbacks: Vec<_> = unready.map(tree::title).collect();
        let mut hopeful: Vec<_> = self.pending.iter().collect();
        while let Some(index) = hopeful.iter().position(|it| it.falters() || it.waits_for_one_of(&setbacks)) {
            setbacks.push(hopeful.swap_remove(index).errand.subject().address.to_string());
        }
        hopeful.is_empty()
    }

    fn show(&mut self) {
        let statuses: Vec<_> =
            self.pending.iter().filter_map(|it| Some(&it.sight.as_ref()?.status)).collect();
        let Some(live) = &self.live else {
            let unfinished = self.pending.iter().filter(|it| !it.has_ended() || it.errand.has_new_revision());
            for (what, state) in unfinished.filter_map(|it| it.sight.as_ref()).flat_map(states) {
                if self.said.insert(what.clone(), state.clone()).as_ref() != Some(&state) {
                    terminal::say(format_args!("[{:>3}s] {what}: {state}", self.started.elapsed().as_secs()));
                }
            }
            return;
        };
        let mut view = Styled::new();
        for status in &statuses {
            view.append(&tree::headline(Standing::Progressing, &status.summary, activity(status)));
            if statuses.len() <= MOST_TREES {
                view.append(&tree::branches(status, Detail::Glance));
            }
        }
        live.show(&view);
    }

    async fn conclude(&mut self, Followed { errand, sight }: Followed) -> anyhow::Result<()> {
        let Some(Sight { status, verdict }) = sight else { return Ok(()) };
        let (mut text, mut error, mut notes) = (Styled::new(), None, String::new());
        match verdict.unwrap_or_else(|| self.kept_waiting(&status)) {
            Verdict::Done(message) => {
                text = tree::headline(Standing::Ready, &status.summary, &message);
                if errand.has_new_revision() {
                    if self.live.is_some() {
                        text.append(&tree::branches(&status, Detail::Glance));
                    }
                    notes = self.notes(&errand, &status).await;
                }
            }
            Verdict::Halted(why) => {
                text = tree::headline(Standing::Held, &status.summary, &why.message);
                text.append(
                    &why.hint.map(|hint| terminal::labelled(Tone::Busy, "hint", hint)).unwrap_or_default(),
                );
            }
            Verdict::Faltering(why) => {
                let hint =
                    why.hint.iter().map(String::as_str).chain(["the operator goes on by itself once it can"]);
                error = Some(Error { hint: Some(hint.collect::<Vec<_>>().join("; ")), ..why });
            }
            Verdict::Failed(why) => error = Some(why),
        }
        if !notes.trim().is_empty() {
            text.end().lines("", Tone::Plain, notes.trim_end().trim_start_matches('\n'));
        }
        if self.output.is_for_people() {
            self.show();
            self.above(|| terminal::print(&text))?;
        }
        self.endings.push(Ending { status, error, notes });
        Ok(())
    }

    /// One that waits for another has failed if any has.
    fn kept_waiting(&self, status: &Status) -> Verdict {
        let has_failure =
            self.endings.iter().any(|it| it.error.is_some()) || self.pending.iter().any(Followed::falters);
        if has_failure { Verdict::Failed(waiting(status)) } else { Verdict::Halted(waiting(status)) }
    }

    async fn notes(&self, errand: &Errand, status: &Status) -> String {
        let notes = match &status.unseen {
            Some(error) => Err(error.clone()),
            None => self.session.notes(errand.subject()).await,
        };
        notes.unwrap_or_else(|error| {
            self.above(|| {
                terminal::warn(error.within(format!("cannot show all of {}", errand.subject().address)));
            });
            String::new()
        })
    }

    /// All the endings. What is unfinished has failed, for a reason.
    fn finish(mut self, why_not: &str) -> anyhow::Result<Vec<Ending>> {
        for Followed { errand, sight } in self.pending {
            let address = &errand.subject().address;
            let Some(Sight { status, .. }) = sight else {
                bail!("{address}: {why_not}\nhint: check that the cluster answers")
            };
            let hint =
                format!("the work goes on: `{} --wait` follows it", self.session.command("status", address));
            let error = Some(waiting(&status).within(why_not).hint(hint));
            self.endings.push(Ending { status, error, notes: String::new() });
        }
        Ok(self.endings)
    }

    fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.live {
            Some(live) => live.above(write),
            None => write(),
        }
    }
}

impl Followed {
    fn has_ended(&self) -> bool {
        self.sight.as_ref().is_some_and(|it| it.verdict.is_some()) && !self.falters()
    }

    fn falters(&self) -> bool {
        matches!(self.sight, Some(Sight { verdict: Some(Verdict::Faltering(_)), .. }))
    }

    fn waits_for_one_of(&self, others: &[String]) -> bool {
        let Some(Sight { status: Status { summary, .. }, .. }) = &self.sight else { return false };
        summary.known_reason() == Some(Reason::DependencyNotReady)
            && others.iter().any(|other| summary.message.contains(&format!("{other} ")))
    }
}

fn failures(endings: Vec<Ending>) -> anyhow::Result<()> {
    let failure = |Ending { status, error, .. }| {
        let error = error?;
        let message = tree::in_two(&error.message).replace('\n', "\n  ");
        Some(Error { message, ..error }.within(tree::title(&status.summary)))
    };
    terminal::fail_with(endings.into_iter().filter_map(failure).collect())
}

fn waiting(status: &Status) -> Error {
    Error { hint: status.hint.clone(), ..Error::new(ErrorKind::Failed, &status.summary.message) }
}

/// What is going on, in one line. Until the operator has taken up a request, its last word is old news.
fn activity(status: &Status) -> &str {
    let testing = status.remarks.iter().find(|remark| remark.reason == Reason::Testing.to_string());
    match (testing, status.summary.standing) {
        (Some(testing), _) => terminal::brief(&testing.message),
        (None, Standing::Ready | Standing::Held | Standing::Suspended) => "waiting for the operator",
        // An object that is waited for has a line of its own.
        (None, Standing::Progressing)
            if status.objects.iter().any(|it| it.readiness == Readiness::Waiting) =>
        {
            terminal::brief(&status.summary.message).split(": waiting for ").next().unwrap_or_default()
        }
        (None, _) => terminal::brief(&status.summary.message),
    }
}

/// What there is to say of a resource and of each of its objects.
fn states(Sight { status, verdict }: &Sight) -> Vec<(String, String)> {
    let own = verdict.is_none().then(|| (tree::title(&status.summary), activity(status).to_owned()));
    let objects = status.objects.iter().filter(|it| it.readiness != Readiness::Missing).map(|object| {
        let slash = if object.namespace.is_empty() { "" } else { "/" };
        (
            format!("{} {}{slash}{}", object.kind, object.namespace, object.name),
            tree::state_of(object).replace('\n', " "),
        )
    });
    own.into_iter().chain(objects).collect()
}
