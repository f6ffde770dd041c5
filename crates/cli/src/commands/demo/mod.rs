//! `windlass demo`: the main job from start to end, with the operator and a repository in this process.

mod examples;
mod offer;
mod stage;
mod tour;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use tokio::sync::oneshot;
use windlass_client::Session;
use windlass_cluster::{Cluster, LeaseSettings};
use windlass_console::Console;
use windlass_operator::Settings;
use windlass_sandbox::{ChartServer, Sandbox, tools};

use self::stage::{NAMESPACE, Stage};
use self::tour::{RELEASE, Tour, heading, indented};
use super::target::Target;
use crate::terminal::{print_verbatim, say, shell_word};

#[derive(Args)]
pub(super) struct Demo {
    /// Tear down and exit at the end, rather than stay until Ctrl-C
    #[arg(long)]
    exit: bool,
    /// Use the existing cluster of this kubeconfig context, such as kind-kind, in place of a sandbox
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// Where the demo runs.
enum DemoTarget {
    Sandbox(Box<Sandbox>),
    /// Someone's cluster, by its context. It is left as it was found.
    Borrowed(String),
}

impl Demo {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let venue = self
            .context
            .clone()
            .map_or_else(DemoTarget::sandbox, |context| Ok(DemoTarget::Borrowed(context)))?;
        let cluster = venue.connect().await?;
        let mut stage = Stage::new(&cluster);
        let shown = match unless_interrupted(stage.set_up()).await {
            Ok(()) => Box::pin(self.with_operator(&venue, &cluster, &stage)).await,
            failed => failed,
        };
        match venue {
            DemoTarget::Sandbox(_) => shown,
            DemoTarget::Borrowed(_) => shown.and(unless_interrupted(stage.take_down()).await),
        }
    }

    async fn with_operator(
        &self,
        venue: &DemoTarget,
        cluster: &Cluster,
        stage: &Stage,
    ) -> anyhow::Result<()> {
        let (finish, finished) = oneshot::channel::<()>();
        let operator =
            windlass_operator::run(cluster, venue.settings(), async { finished.await.unwrap_or(()) });
        let show = async {
            let mut shown = self.show(venue, cluster, stage).await;
            say("\nRemoving all that the demo made.");
            if matches!(venue, DemoTarget::Borrowed(_)) {
                shown = shown.and(unless_interrupted(stage.clear()).await);
            }
            drop(finish);
            Ok(shown)
        };
        tokio::try_join!(operator, show)?.1
    }

    async fn show(&self, venue: &DemoTarget, cluster: &Cluster, stage: &Stage) -> anyhow::Result<()> {
        let server = ChartServer::start()?;
        unless_interrupted(stage.clear()).await?;
        unless_interrupted(Tour { stage, server: &server }.run()).await?;
        if !self.exit {
            let interrupted = super::interrupted()?;
            let console = venue.console(cluster).await?;
            heading("The console shows all of this, and can change it:")?;
            indented(&console.url())?;
            heading("The operator is still running. In another terminal:")?;
            indented(&venue.directions()?)?;
            print_verbatim("\nCtrl-C ends the demo and removes all that it made.\n")?;
            tokio::select! {
                () = interrupted => {}
                ended = console.serve() => ended?,
            }
        }
        Ok(())
    }
}

/// Ctrl-C ends one step, so that the clean-up after it still runs.
async fn unless_interrupted(step: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        done = step => done,
        () = super::interrupted()? => bail!("interrupted"),
    }
}

impl DemoTarget {
    fn sandbox() -> anyhow::Result<Self> {
        tools::kubernetes()?;
        say(format_args!(
            "Starting Kubernetes {} on loopback. Its nodes are simulated: pods become ready, but no container runs.",
            tools::sandbox_version()?
        ));
        Ok(Self::Sandbox(Box::new(Sandbox::start()?)))
    }

    async fn connect(&self) -> anyhow::Result<Cluster> {
        match self {
            Self::Sandbox(sandbox) => Ok(Cluster::connect(sandbox.config())?),
            Self::Borrowed(context) => {
                Target { context: Some(context.clone()), kubeconfig: None }.connect().await
            }
        }
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::new(LeaseSettings::new(NAMESPACE));
        // Nobody waits to take over, and a laptop that is busy for a while should not end the demo.
        settings.lease.duration = Duration::from_mins(1);
        settings.pace.floor = Duration::from_secs(3);
        settings.watch_namespace = matches!(self, Self::Borrowed(_)).then(|| NAMESPACE.to_owned());
        settings
    }

    /// It shows what the operator serves.
    async fn console(&self, cluster: &Cluster) -> anyhow::Result<Console> {
        let name = match self {
            Self::Sandbox(_) => "sandbox",
            Self::Borrowed(context) => context,
        };
        let settings = windlass_console::Settings {
            cluster: name.to_owned(),
            namespace: self.settings().watch_namespace,
            ..windlass_console::Settings::default()
        };
        Console::bind(Session::new(cluster.clone()).in_namespace(NAMESPACE), settings)
            .await
            .context("cannot start the console")
    }

    /// Shell commands that look at what the demo made.
    fn directions(&self) -> anyhow::Result<String> {
        let word = |path: &Path| shell_word(&path.to_string_lossy());
        let (exports, context, kube_context) = match self {
            Self::Sandbox(sandbox) => {
                let kubeconfig = word(sandbox.kubeconfig());
                let programs = word(&tools::kubernetes()?);
                let exports = format!("export KUBECONFIG={kubeconfig}\nexport PATH=\"$PATH\":{programs}\n");
                (exports, String::new(), String::new())
            }
            Self::Borrowed(context) => {
                let context = shell_word(context);
                (String::new(), format!(" --context {context}"), format!(" --kube-context {context}"))
            }
        };
        let patch = r#"'{"spec": {"values": {"greeting": "Ahoy"}}}'"#;
        Ok(format!(
            "{exports}\
             kubectl{context} -n {NAMESPACE} get repositories,charts,releases,pods\n\
             kubectl{context} -n {NAMESPACE} patch release {RELEASE} --type merge -p {patch}\n\
             helm{kube_context} -n {NAMESPACE} history {RELEASE}\n"
        ))
    }
}
