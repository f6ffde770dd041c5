//! `cargo xtask bench render`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use clap::Args;
use windlass_testkit::{pack_chart, tools};

use crate::measure::{self, Cost, median};
use crate::workspace::{self, Binary};

const WELL_KNOWN: [&str; 6] = [
    "stefanprodan/podinfo",
    "kubernetes/ingress-nginx",
    "bitnami/postgresql",
    "traefik/traefik",
    "argoproj/argo-cd",
    "prometheus-community/kube-prometheus-stack",
];
/// Both programs take the same arguments.
const ARGUMENTS: [&str; 5] =
    ["template", "demo", "--namespace=demo", "--kube-version=1.34.3", "--include-crds"];
/// How often a chart with a row of its own is rendered.
const RUNS: usize = 11;

#[derive(Args)]
pub(crate) struct Render {
    #[command(flatten)]
    binary: Binary,
}

/// Helm, then Windlass.
struct Programs([PathBuf; 2]);

impl Render {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let charts = workspace::shared("charts")?;
        let programs = Programs([tools::helm4()?, self.binary.path()?]);

        println!(
            "| Chart | Helm | Windlass | Speed-up | Helm's memory | Windlass's memory |\n|---|--:|--:|--:|--:|--:|"
        );
        for chart in WELL_KNOWN {
            programs.print_row(chart, &charts.join(format!("{chart}.tgz")))?;
        }
        let generated = tempfile::NamedTempFile::new()?;
        for (templates, services) in [(200, 200), (2000, 200), (1, 2000), (1, 20_000)] {
            fs::write(&generated, generate(templates, services)?)?;
            programs.print_row(
                &format!("templates: {templates}, services in values: {services}"),
                generated.path(),
            )?;
        }
        programs.print_summary(&charts)
    }
}

impl Programs {
    /// Runs the two in turn, so that both meet the same load. A chart that either refuses has no costs.
    fn compare(&self, chart: &Path, runs: usize) -> anyhow::Result<Option<[Cost; 2]>> {
        let mut costs = [Vec::new(), Vec::new()];
        for _ in 0..runs {
            for (program, costs) in self.0.iter().zip(&mut costs) {
                let mut command = Command::new(program);
                command.args(ARGUMENTS).arg(chart).env("KUBECONFIG", "/dev/null");
                let Some(cost) = measure::run(&mut command)? else { return Ok(None) };
                costs.push(cost);
            }
        }
        Ok(Some(costs.map(|costs| Cost::median(&costs))))
    }

    fn print_row(&self, name: &str, chart: &Path) -> anyhow::Result<()> {
        let [helm, ours] = self.compare(chart, RUNS)?.with_context(|| format!("{name} does not render"))?;
        println!(
            "| {name} | {:.0} ms | {:.1} ms | {:.1}× | {:.0} MiB | {:.0} MiB |",
            helm.seconds * 1e3,
            ours.seconds * 1e3,
            helm.seconds / ours.seconds,
            helm.peak_mib,
            ours.peak_mib,
        );
        Ok(())
    }

    fn print_summary(&self, charts: &Path) -> anyhow::Result<()> {
        let mut costs = Vec::new();
        for publisher in fs::read_dir(charts)? {
            for file in fs::read_dir(publisher?.path())? {
                let chart = file?.path();
                if chart.is_file() {
                    costs.extend(self.compare(&chart, 1)?);
                }
            }
        }
        let speed_ups = costs.iter().map(|[helm, ours]| helm.seconds / ours.seconds);
        let memory = costs.iter().map(|[helm, ours]| 100.0 * ours.peak_mib / helm.peak_mib);
        println!(
            "\nOver the {} charts that render with their default values, the median speed-up is {:.1}×.\n\
             Peak memory is {:.0}% of Helm's at the median, and at most {:.0}%.",
            costs.len(),
            median(speed_ups),
            median(memory.clone()),
            memory.fold(0.0, f64::max),
        );
        Ok(())
    }
}

/// A chart whose templates each print some services. One of them goes through all the services.
fn generate(templates: usize, services: usize) -> anyhow::Result<Vec<u8>> {
    let helpers = r#"{{ define "object" }}
---
kind: ConfigMap
metadata:
  name: {{ printf "%s-%s" .name .service.image.name | trunc 63 | trimSuffix "-" | quote }}
data: {{- toYaml .service | nindent 2 }}
{{ end }}"#;
    let all = r#"{{ range $name, $service := .Values.services }}{{ include "object" (dict "name" $name "service" $service) }}{{ end }}"#;
    let some = r#"{{ range until 10 }}{{ include "object" (dict "name" $.Template.Name "service" (get $.Values.services (print "s" .))) }}{{ end }}"#;
    let service = |n| {
        format!("  s{n}:\n    image: {{name: web, tag: '1.{n}'}}\n    ports: [80, 443]\n    enabled: true\n")
    };
    let mut files = vec![
        ("Chart.yaml".to_owned(), "{apiVersion: v2, name: generated, version: 1.0.0}".to_owned()),
        ("values.yaml".into(), format!("services:\n{}", (0..services).map(service).collect::<String>())),
        ("templates/_helpers.tpl".into(), helpers.into()),
        ("templates/all.yaml".into(), all.into()),
    ];
    files.extend((1..templates).map(|n| (format!("templates/{n}.yaml"), some.into())));
    Ok(pack_chart(&files)?)
}
