//! `windlass ui`: serves the console.

use std::collections::HashMap;

use anyhow::{Context, anyhow};
use clap::Args;
use kube::config::Kubeconfig;
use windlass_console::{Console, Settings};

use super::flags::Place;
use super::target::Target;
use crate::terminal::{print_verbatim, say};

#[derive(Args)]
#[command(mut_arg("namespace", |it| it.help("List only this namespace [default: all, or the context's if you may not list all]")))]
pub(super) struct Ui {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// The kubeconfig's context that leads to a member cluster; may be repeated
    #[arg(long, value_name = "MEMBER=CONTEXT", value_parser = member_context)]
    member_context: Vec<(String, String)>,
    #[command(flatten)]
    place: Place,
}

impl Ui {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.place.enter().await?;
        let place = self.place;
        let mut members = HashMap::new();
        for (member, context) in self.member_context {
            let target = Target { kubeconfig: place.target.kubeconfig.clone(), context: Some(context) };
            members.insert(member, target.connect().await?);
        }
        let cluster = context(&place.target);
        let port = self.port.unwrap_or(0);
        let settings = Settings { cluster: cluster.clone(), namespace: place.namespace, members, port };
        let console = Console::bind(session, settings).await.map_err(|error| {
            anyhow!("cannot listen on port {port}: {error}\nhint: without --port, any that is free is taken")
        })?;
        let interrupted = super::interrupted()?;
        say(format_args!(
            "Open the console for {cluster} here. Until Ctrl-C, whoever has this address can act as you."
        ));
        print_verbatim(&format!("{}\n", console.url()))?;
        tokio::select! {
            () = interrupted => Ok(()),
            served = console.serve() => Ok(served?),
        }
    }
}

/// The name of the kubeconfig's context. A pod has none.
fn context(target: &Target) -> String {
    let kubeconfig = || target.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    target
        .context
        .clone()
        .or_else(|| kubeconfig().ok()?.current_context)
        .unwrap_or_else(|| "this cluster".into())
}

fn member_context(text: &str) -> anyhow::Result<(String, String)> {
    let (member, context) =
        text.split_once('=').context("the console shows many members, so name one: MEMBER=CONTEXT")?;
    Ok((member.to_owned(), context.to_owned()))
}
