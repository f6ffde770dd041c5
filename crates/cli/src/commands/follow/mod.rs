//! Following errands to their end, and telling how each ended.

mod progress;

use std::time::{Duration, Instant};

use anyhow::bail;
use clap::Args;
use futures::StreamExt;
use serde::Serialize;
use windlass_api::Reason;
use windlass_client::{Error, ErrorKind, Session, Sight, Standing, Status, Verdict, Waiter};
use windlass_cluster::Address;

use self::progress::Progress;
use super::output::Output;
use crate::terminal::tree::{self, Detail};
use crate::terminal::{self, Styled, Tone};

const PAUSE: Duration = Duration::from_millis(250);
/// How long a fault that may pass has to last, with nothing else on its way.
const GRACE: Duration = Duration::from_secs(5);
/// How long the operator may take to notice something before that is worth a word.
const SILENCE: Duration = Duration::from_secs(15);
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
    errand: Waiter,
    sight: Option<Sight>,
}

struct Follower<'a> {
    session: &'a Session,
    output: Output,
    progress: Progress,
    pending: Vec<Followed>,
    endings: Vec<Ending>,
    /// Those that have ended without getting ready, and so hold up their dependants.
    setbacks: Vec<Address>,
}

impl Waiting {
    /// Follows errands, and prints how each ended. It fails if one of them does.
    pub(super) async fn follow(&self, session: &Session, errands: Vec<Waiter>) -> anyhow::Result<()> {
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
    pub(super) async fn follow_step(&self, session: &Session, errands: Vec<Waiter>) -> anyhow::Result<()> {
        failures(self.run(session, errands).await?)
    }

    async fn run(&self, session: &Session, errands: Vec<Waiter>) -> anyhow::Result<Vec<Ending>> {
        let pending = errands.into_iter().map(|errand| Followed { errand, sight: None }).collect();
        let mut follower = Follower {
            session,
            output: self.output,
            progress: Progress::start(),
            pending,
            endings: Vec::new(),
            setbacks: Vec::new(),
        };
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
        let started = Instant::now();
        let mut stuck_since = None;
        let mut has_warned = false;
        while !self.pending.is_empty() {
            let round = Instant::now();
            self.look().await?;
            self.progress.show(&self.pending);
            stuck_since = self.is_stuck().then(|| stuck_since.unwrap_or(round));
            let gives_up = stuck_since.is_some_and(|since| round - since > GRACE);
            while let Some(index) = self.pending.iter().position(|it| gives_up || it.has_ended()) {
                let ended = self.pending.remove(index);
                self.conclude(ended).await?;
            }
            let is_unanswered = self.pending.iter().any(|it| it.errand.is_unanswered());
            if is_unanswered && !has_warned && started.elapsed() > SILENCE {
                has_warned = true;
                self.progress.above(|| {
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
        let mut setbacks: Vec<_> = self.setbacks.iter().collect();
        let mut hopeful: Vec<_> = self.pending.iter().collect();
        while let Some(index) = hopeful.iter().position(|it| it.falters() || it.waits_for_one_of(&setbacks)) {
            setbacks.push(&hopeful.swap_remove(index).errand.subject().address);
        }
        hopeful.is_empty()
    }

    async fn conclude(&mut self, Followed { errand, sight }: Followed) -> anyhow::Result<()> {
        let Some(Sight { status, verdict }) = sight else { return Ok(()) };
        let mut text = Styled::new();
        let mut error = None;
        let mut notes = String::new();
        match verdict.unwrap_or_else(|| self.kept_waiting(&status)) {
            Verdict::Done(message) => {
                text = tree::headline(Standing::Ready, &status.summary, &message);
                if errand.has_new_revision() {
                    if self.progress.is_live() {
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
        if let Some(remark) =
            status.remarks.iter().find(|remark| remark.reason.parse() == Ok(Reason::Retained))
            && errand.has_new_revision()
        {
            text.append(&terminal::labelled(Tone::Warning, "retained", &remark.message));
        }
        if !notes.trim().is_empty() {
            text.end().lines("", Tone::Plain, notes.trim_end().trim_start_matches('\n'));
        }
        if self.output.is_for_people() {
            self.progress.show(&self.pending);
            self.progress.above(|| terminal::print(&text))?;
        }
        // One that was ready when it was suspended still is, and ends with no error.
        let standing = status.summary.standing;
        let is_ready = standing == Standing::Ready || (standing == Standing::Suspended && error.is_none());
        if !is_ready {
            self.setbacks.push(errand.subject().address.clone());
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

    async fn notes(&self, errand: &Waiter, status: &Status) -> String {
        let notes = match &status.unseen {
            Some(error) => Err(error.clone()),
            None => self.session.notes(errand.subject()).await,
        };
        notes.unwrap_or_else(|error| {
            self.progress.above(|| {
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
}

impl Followed {
    fn has_ended(&self) -> bool {
        self.sight.as_ref().is_some_and(|it| it.verdict.is_some()) && !self.falters()
    }

    fn falters(&self) -> bool {
        matches!(self.sight, Some(Sight { verdict: Some(Verdict::Faltering(_)), .. }))
    }

    fn waits_for_one_of(&self, others: &[&Address]) -> bool {
        let subject = self.errand.subject();
        subject.summary().known_reason() == Some(Reason::DependencyNotReady)
            && subject.dependencies().iter().any(|it| others.contains(&it))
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
