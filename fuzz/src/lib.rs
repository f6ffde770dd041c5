//! What the fuzz targets share. An input that has several parts separates them with NUL bytes.

use std::hint::black_box;

use windlass_chart::{Capabilities, Chart, ReleaseInfo, RenderRequest, UserValues};
use windlass_template::{Dialect, Error, Limits, Map, Options, Renderer, Set, Template};

/// Low enough that a slow input is one which gets around a limit.
pub const LIMITS: Limits = Limits { steps: 100_000, output: 1 << 20, memory: 16 << 20, depth: 200 };

/// The parts of an input. Those that it lacks are empty.
pub fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |&byte| byte == 0);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// Lets the length of an input choose between the dialects.
pub fn dialect(input: &[u8]) -> Dialect {
    if input.len().is_multiple_of(2) { Dialect::Helm4 } else { Dialect::Helm3 }
}

/// Renders a template, and words its error if it has one.
pub fn render(source: &[u8], dot: Map, dialect: Dialect) -> Result<Vec<u8>, Error> {
    let mut set = Set::new();
    let rendered = Template::parse("fuzz", source, dialect).and_then(|template| {
        set.add(&template);
        let options = Options { dialect, limits: LIMITS, ..Options::default() };
        Renderer::new(&set, options).render("fuzz", &dot.into())
    });
    rendered.inspect_err(|error| drop(black_box((error.to_string(), error.report()))))
}

/// Runs each action on its own, with the input's first three parts as `.a`, `.b` and `.c`.
pub fn try_actions(input: &[u8], actions: &[&str]) {
    for action in actions {
        let dot = ["a", "b", "c"].into_iter().zip(parts::<3>(input)).collect();
        let _ = render(format!("{{{{ {action} }}}}").as_bytes(), dot, dialect(input));
    }
}

/// Renders a chart offline, and words its error if it has one.
pub fn render_chart(chart: &Chart, values: &UserValues, dialect: Dialect) {
    let release =
        ReleaseInfo { name: "fuzz".into(), namespace: "fuzz".into(), revision: 1, is_upgrade: false };
    let rendered = Capabilities::offline(dialect, None, &[]).and_then(|capabilities| {
        chart.render(&RenderRequest {
            dialect,
            limits: LIMITS,
            ..RenderRequest::new(release, values, &capabilities)
        })
    });
    let _ = black_box(rendered.map_err(|error| (error.to_string(), error.report())));
}
