//! One module for each command.

mod catalogue;
mod chart_source;
mod cluster;
mod demo;
mod execute;
mod helm_operator;
mod import;
mod install;
mod logging;
mod manifests;
mod output;
mod run;
mod sandbox;
mod store;
mod target;
mod template;
mod values;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

/// Delivers applications to Kubernetes clusters.
#[derive(Parser)]
#[command(name = "windlass", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Render a chart, as `helm template` does
    Template(Box<template::Template>),
    /// Print the ServiceGroup for a Compose file or a dice.yml
    Import(import::Import),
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
    /// Show the main job, in a local cluster that is started for it
    Demo(demo::Demo),
    /// Start or stop a local Kubernetes control plane with simulated nodes
    #[command(subcommand)]
    Sandbox(sandbox::Action),
}

impl Cli {
    /// Reads the arguments, which are those of a subcommand if the binary is called by its name.
    pub(crate) fn read() -> Self {
        if helm_operator::Alias::is_called() {
            return Self { command: Command::HelmOperator(helm_operator::Alias::parse().action) };
        }
        Self::parse()
    }

    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Template(template) => template.run().map(|()| ExitCode::SUCCESS),
            Command::Import(import) => import.run().map(|()| ExitCode::SUCCESS),
            Command::Execute(execute) => online(execute.run()).map(|()| ExitCode::SUCCESS),
            Command::Run(run) => online(run.run()),
            Command::Install(install) => install.run().map(|()| ExitCode::SUCCESS),
            Command::Uninstall(uninstall) => online(uninstall.run()).map(|()| ExitCode::SUCCESS),
            Command::Manifests(manifests) => manifests.run().map(|()| ExitCode::SUCCESS),
            Command::Search(search) => online(search.run()).map(|()| ExitCode::SUCCESS),
            Command::Show(show) => online(show.run()).map(|()| ExitCode::SUCCESS),
            Command::Push(push) => online(push.run()).map(|()| ExitCode::SUCCESS),
            Command::Cluster(action) => online(action.run()).map(|()| ExitCode::SUCCESS),
            Command::HelmOperator(action) => action.run().map(|()| ExitCode::SUCCESS),
            Command::Demo(demo) => online(demo.run()).map(|()| ExitCode::SUCCESS),
            Command::Sandbox(action) => action.run(),
        }
    }
}

/// Runs a command that uses the network. Offline commands skip this set-up, since start-up time counts.
fn online<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // This fails only when a provider is already installed, which serves as well.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    tokio::runtime::Runtime::new().context("cannot start the async runtime")?.block_on(command)
}

/// Completes on Ctrl-C or SIGTERM, which from this call on no longer end the process.
fn interrupted() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
