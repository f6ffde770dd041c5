//! `windlass approve`: shows the plan that awaits approval, and approves it.

use anyhow::{bail, ensure};
use clap::Args;
use windlass_client::{Kind, UserRequest};

use crate::flags::MemberFlags;
use crate::terminal::{self, Styled, Tone};
use crate::wait::WaitFlags;

#[derive(Args)]
pub(super) struct Approve {
    /// The release, as NAME or KIND/NAME
    name: String,
    /// Show the plan without approving it
    #[arg(long, conflicts_with_all = ["yes", "digest"])]
    show: bool,
    /// Approve the plan without asking, but only if it has this digest
    #[arg(long)]
    digest: Option<String>,
    /// Approve whichever plan awaits approval, without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    connection: MemberFlags,
}

impl Approve {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.connection.session().await?;
        let resource = session.find(&self.name, Kind::RELEASES).await?;
        let plan = session.plan_for_approval(&resource).await?;
        let address = &resource.address;
        let mut text = Styled::new();
        text.strong(Tone::Plain, address).plain(": awaiting approval");
        text.add(Tone::Faint, format_args!(" (digest {})", plan.digest)).end();
        text.append(&terminal::changes(&plan.changes, true))
            .strong(Tone::Plain, "Plan: ")
            .plain(&plan.summary)
            .end();
        if self.show {
            self.wait.output.print(&plan, || text)?;
        } else if self.wait.output.is_text() {
            terminal::print(&text)?;
        } else {
            terminal::eprint(&text);
        }
        plan.read_error.iter().for_each(terminal::warn);
        if self.show {
            return Ok(());
        }
        if !self.yes && self.digest.is_none() {
            if !terminal::is_interactive() {
                let command = session.command("approve", address);
                bail!(
                    "there is no terminal to ask on\nhint: to approve this plan, run `{command} --digest {}`",
                    plan.digest
                );
            }
            ensure!(
                terminal::confirm("Approve it?")?,
                "the plan was not approved\nhint: it awaits approval until the release's inputs change"
            );
        }
        // The resource is read again, because it may have changed while the user was reading the plan.
        let resource = session.read(address).await?;
        let waiter =
            session.request(&resource, &UserRequest::Approve(self.digest.unwrap_or(plan.digest))).await?;
        self.wait.until_done(&session, vec![waiter]).await
    }
}
