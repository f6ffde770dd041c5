//! Generates charts, values and documents, and compares what we make of each with what Helm does.
//!
//! `WINDLASS_TEST_SEED` chooses other cases, and `WINDLASS_TEST_SCALE` multiplies their number.

mod documents;
mod formats;
mod schemas;
mod values;

use std::fs;
use std::process::Command;

use fastrand::Rng;
use windlass_chart::{Dialect, Error, Rendered, SetAs, UserValues};
use windlass_testkit::{pack_chart, tools};

use crate::Files;

/// A chart with what a user gives it.
pub(crate) struct Case {
    pub files: Files,
    pub values_files: Vec<String>,
    /// Flags such as `--set` with their arguments, in the order in which Helm applies them.
    pub sets: Vec<(&'static str, String)>,
}

impl Case {
    pub(crate) fn new(files: Files) -> Self {
        Self { files, values_files: Vec::new(), sets: Vec::new() }
    }

    pub(crate) fn render(&self, dialect: Dialect) -> Result<Rendered, Error> {
        let mut values = UserValues::default();
        for text in &self.values_files {
            values.merge(UserValues::from_yaml(text, dialect)?);
        }
        for (flag, argument) in &self.sets {
            let how = match *flag {
                "--set-json" => SetAs::Json,
                "--set-string" => SetAs::String,
                "--set-literal" => SetAs::Literal,
                _ => SetAs::Typed,
            };
            values.set(argument, how)?;
        }
        self.files.render_with(&values, |request| request.dialect = dialect)
    }

    /// The manifest, or the refusal.
    fn ours(&self, dialect: Dialect) -> Result<String, String> {
        self.render(dialect)
            .map(|rendered| rendered.bundle.manifest_text().trim_end().to_owned())
            .map_err(|error| error.report())
    }

    fn helms(&self, dialect: Dialect) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let mut helm =
            Command::new(if dialect == Dialect::Helm3 { tools::helm3() } else { tools::helm4() }.unwrap());
        helm.args(["template", "demo", "chart.tgz"]).current_dir(&folder).env("KUBECONFIG", "/dev/null");
        fs::write(folder.path().join("chart.tgz"), pack_chart(&self.files.0).unwrap()).unwrap();
        for (number, text) in self.values_files.iter().enumerate() {
            fs::write(folder.path().join(number.to_string()), text).unwrap();
            helm.arg(format!("--values={number}"));
        }
        let output = helm
            .args(self.sets.iter().map(|(flag, argument)| format!("{flag}={argument}")))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Asserts that both refuse the case, or that both print the same. Says whether it rendered.
    pub(crate) fn assert_same(&self, dialect: Dialect) -> bool {
        // Helm walks Go maps in a random order, which in rare corners changes its result.
        const ATTEMPTS: usize = 8;
        let ours = self.ours(dialect);
        if !(0..ATTEMPTS).any(|_| self.helms(dialect).ok() == ours.clone().ok()) {
            let show = |outcome: Result<String, String>| outcome.unwrap_or_else(|refusal| refusal);
            let inputs = self.files.0.iter().filter(|(path, _)| !path.contains("templates/"));
            let inputs: Vec<_> =
                inputs.map(|(path, data)| format!("{path}: {}", String::from_utf8_lossy(data))).collect();
            let inputs = inputs.join("\n");
            let helms = self.helms(dialect);
            let Self { values_files, sets, .. } = self;
            let values = values_files.join("\n-f ");
            panic!("{inputs}\n-f {values}\n{sets:?}\n{dialect:?}:\n{}\nours:\n{}", show(helms), show(ours));
        }
        ours.is_ok()
    }
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// `count` things from a generator.
fn generate<T>(dialect: Dialect, count: usize, mut generator: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    let mut rng = Rng::with_seed(setting("WINDLASS_TEST_SEED", 0) as u64 * 2 + dialect as u64);
    (0..count * setting("WINDLASS_TEST_SCALE", 1)).map(|_| generator(&mut rng)).collect()
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Up to `most` choices, run together.
fn mix(rng: &mut Rng, choices: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, choices)).collect()
}
