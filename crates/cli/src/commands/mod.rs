//! One module for each command.

mod adopt;
mod apply;
mod approve;
mod catalogue;
mod chart_source;
mod cluster;
mod completion;
mod delete;
mod demo;
mod deploy;
mod doctor;
mod execute;
mod flags;
mod follow;
mod helm_operator;
mod history;
mod import;
mod install;
mod list;
mod logging;
mod manifests;
mod output;
mod plan;
mod plan_offline;
mod prune;
mod requests;
mod run;
mod sandbox;
mod status;
mod store;
mod target;
mod template;
mod ui;
mod values;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use windlass_client::Ask;

/// Delivers applications to Kubernetes clusters.
#[derive(Parser)]
#[command(
    name = "windlass",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 changes found (with --exit-code)."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Store resources from files, and follow them until they are ready
    Apply(apply::Apply),
    /// Install or upgrade a chart in one line, as `helm upgrade --install` does
    Deploy(Box<deploy::Deploy>),
    /// Show what applying files would do, and store nothing
    Plan(plan::Plan),
    /// Show a plan that is held, and release it
    Approve(approve::Approve),
    /// List releases, or resources of another kind
    #[command(alias = "ls")]
    List(list::List),
    /// Show a release, its objects and their pods, and why any is not ready
    Status(status::Status),
    /// List a release's revisions
    History(history::History),
    /// Show what sets two revisions apart
    Diff(history::Diff),
    /// Restore an earlier revision, until the inputs next change
    Rollback(requests::Rollback),
    /// Try again now, whatever failed
    Retry(requests::Request),
    /// Leave a resource alone
    Suspend(requests::Request),
    /// Look after a suspended resource again
    Resume(requests::Request),
    /// Run a chart's tests
    Test(requests::Request),
    /// Read repositories' indexes now
    Sync(requests::Sync),
    /// List the data that has left a release, ask, and delete it
    Prune(prune::Prune),
    /// Delete resources, and uninstall their releases
    Delete(delete::Delete),
    /// Render a chart, as `helm template` does
    Template(Box<template::Template>),
    /// Print our resources for a Compose file, a dice.yml, or Flux's or KubeSphere's resources
    Import(import::Import),
    /// Print or apply the Releases that take over what Helm has installed
    Adopt(adopt::Adopt),
    /// Check the installation and your rights, and say how to mend them
    Doctor(doctor::Doctor),
    /// Run the operator in the foreground
    Run(Box<run::Run>),
    /// Carry out the order of an executor's Job
    #[command(hide = true)]
    Execute(execute::Execute),
    /// Install or upgrade the operator in a cluster
    Install(Box<install::Install>),
    /// Remove the operator from a cluster, and leave all that it installed
    Uninstall(install::Uninstall),
    /// Print what `install` would put in a cluster, or write its Helm chart
    Manifests(Box<manifests::Manifests>),
    /// Find charts in the catalogue
    Search(catalogue::Search),
    /// Print a chart's description, values, README or versions
    #[command(subcommand)]
    Show(catalogue::Show),
    /// Upload a chart or plain YAML as a Package
    Push(catalogue::Push),
    /// Plan or carry out an upgrade of Kubernetes itself
    #[command(subcommand)]
    Cluster(Box<cluster::Action>),
    /// Serve custom resources with charts, in place of operator-sdk's Helm operator
    #[command(subcommand)]
    HelmOperator(helm_operator::Action),
    /// Serve the web console on loopback, with your own rights
    Ui(ui::Ui),
    /// Show the main job, in a local cluster that is started for it
    Demo(demo::Demo),
    /// Start or stop a local Kubernetes control plane with simulated nodes
    #[command(subcommand)]
    Sandbox(sandbox::Action),
    /// Print the script that makes a shell complete commands and flags
    #[command(alias = "completions")]
    Completion(completion::Completion),
}

/// Tried first, since setting up every command's flags takes a tenth as long as a small render. Help and errors are
/// left to [`Cli`].
#[derive(Parser)]
enum FastPath {
    Template(Box<template::Template>),
}

impl Cli {
    /// Reads the arguments, which are those of a subcommand if the binary is called by its name.
    pub(crate) fn read() -> Self {
        if helm_operator::Alias::is_called() {
            return Self { command: Command::HelmOperator(helm_operator::Alias::parse().action) };
        }
        let arguments = flags::after_command(std::env::args_os().collect());
        if let Ok(FastPath::Template(template)) = FastPath::try_parse_from(&arguments) {
            return Self { command: Command::Template(template) };
        }
        Self::parse_from(arguments)
    }

    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        // Those that return here have more to say with their exit status than done or failed.
        let done = match self.command {
            Command::Apply(apply) => online(apply.run()),
            Command::Deploy(deploy) => deploy.run(),
            Command::Plan(plan) => return online(plan.run()),
            Command::Approve(approve) => online(approve.run()),
            Command::List(list) => online(list.run()),
            Command::Status(status) => online(status.run()),
            Command::History(history) => online(history.run()),
            Command::Diff(diff) => return online(diff.run()),
            Command::Rollback(rollback) => online(rollback.run()),
            Command::Retry(request) => online(request.run(Ask::Retry)),
            Command::Suspend(request) => online(request.run(Ask::Suspend)),
            Command::Resume(request) => online(request.run(Ask::Resume)),
            Command::Test(request) => online(request.run(Ask::Test)),
            Command::Sync(sync) => online(sync.run()),
            Command::Prune(prune) => online(prune.run()),
            Command::Delete(delete) => online(delete.run()),
            Command::Template(template) => template.run(),
            Command::Import(import) => import.run(),
            Command::Adopt(adopt) => online(adopt.run()),
            Command::Doctor(doctor) => return online(doctor.run()),
            Command::Execute(execute) => online(execute.run()),
            Command::Run(run) => return online(run.run()),
            Command::Install(install) => install.run(),
            Command::Uninstall(uninstall) => online(uninstall.run()),
            Command::Manifests(manifests) => manifests.run(),
            Command::Search(search) => online(search.run()),
            Command::Show(show) => online(show.run()),
            Command::Push(push) => online(push.run()),
            Command::Cluster(action) => online(action.run()),
            Command::HelmOperator(action) => action.run(),
            Command::Ui(ui) => online(ui.run()),
            Command::Demo(demo) => online(demo.run()),
            Command::Sandbox(action) => action.run(),
            Command::Completion(completion) => completion.run(),
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// Runs a command that uses the network. Offline commands skip this set-up, since start-up time counts.
fn online<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // This fails only when a provider is already installed, which serves as well.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::heap::keep_compact();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the async runtime")?;
    let result = runtime.block_on(command);
    // A blocking thread, such as one in a kubeconfig's command, may never end.
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    result
}

/// Completes on Ctrl-C or SIGTERM, which from this call on no longer end the process.
fn interrupted() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_command_has_flags_that_clash() {
        super::Cli::command().debug_assert();
    }
}
