//! `windlass ui`: serves the console.

use anyhow::anyhow;
use clap::Args;
use kube::config::Kubeconfig;
use windlass_console::{Console, Settings};

use super::flags::Reach;
use super::output::print;
use super::target::Target;
use crate::terminal::say;

#[derive(Args)]
#[command(mut_arg("namespace", |it| it.help("List only this namespace [default: all, or the context's if you may not list all]")))]
pub(super) struct Ui {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    reach: Reach,
}

impl Ui {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (session, place) = (self.reach.enter().await?, self.reach.place);
        let (cluster, port) = (context(&place.target), self.port.unwrap_or(0));
        let settings = Settings { cluster: cluster.clone(), namespace: place.namespace, port };
        let console = Console::bind(session, settings).await.map_err(|error| {
            anyhow!("cannot listen on port {port}: {error}\nhint: without --port, any that is free is taken")
        })?;
        let interrupted = super::interrupted()?;
        say(format_args!(
            "Open the console for {cluster} here. Until Ctrl-C, whoever has this address can act as you."
        ));
        print(&format!("{}\n", console.url()))?;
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
