//! Benchmarks. Each compares a release build with the tool that it replaces, in one run, and prints Markdown.

mod index;
mod measure;
mod render;

use clap::{Parser, Subcommand};

/// Tasks for working on Windlass.
#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Reproduce the figures in docs/
    #[command(subcommand)]
    Bench(Bench),
}

#[derive(Subcommand)]
enum Bench {
    /// Time and memory of `windlass template`, against `helm template`
    Render(render::Render),
    /// Time and memory of a Repository's sync, against `helm repo add`
    Index(index::Index),
}

fn main() -> anyhow::Result<()> {
    let Task::Bench(bench) = Task::parse();
    match bench {
        Bench::Render(render) => render.run(),
        Bench::Index(index) => index.run(),
    }
}
