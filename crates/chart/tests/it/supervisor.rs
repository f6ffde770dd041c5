//! A supervisor hears of what a render is about to use, and can interrupt the render without damaging the chart.

use std::cell::Cell;
use std::rc::Rc;

use windlass_chart::{Capabilities, Chart, Dialect, Error, RenderRequest, Rendered, UserValues};
use windlass_template::supervisor::{Interrupted, Supervisor, Usage, supervise};

use crate::{Files, release};

const MIB: usize = 1 << 20;

/// Interrupts the work as soon as its usage meets a condition, and from then on.
struct StopWhen<F> {
    condition: F,
    has_stopped: Cell<bool>,
}

impl<F: Fn(Usage) -> bool> Supervisor for StopWhen<F> {
    fn check(&self, usage: Usage) -> Result<(), Interrupted> {
        self.has_stopped.update(|has_stopped| has_stopped || (self.condition)(usage));
        if self.has_stopped.get() { Err(Interrupted) } else { Ok(()) }
    }
}

fn is_interrupted<T>(
    condition: impl Fn(Usage) -> bool + 'static,
    work: impl FnOnce() -> Result<T, Error>,
) -> bool {
    let supervisor = Rc::new(StopWhen { condition, has_stopped: Cell::new(false) });
    let result = supervise(supervisor.clone(), work);
    assert_eq!(result.is_err(), supervisor.has_stopped.get());
    result.is_err()
}

fn render(chart: &Chart) -> Result<Rendered, Error> {
    let capabilities = Capabilities::offline(Dialect::Helm4, None, &[])?;
    chart.render(&RenderRequest::new(release(), &UserValues::default(), &capabilities))
}

#[test]
fn large_values_and_texts_are_reported_and_a_small_render_stays_small() {
    let needs_much_memory = |template: &str| {
        is_interrupted(|usage| usage.bytes > 2 * MIB, || render(&Files::template(template).load()?))
    };

    assert!(needs_much_memory(r#"{{ $_ := repeat 30000000 "x" }}"#));
    assert!(needs_much_memory("{{ $_ := until 1000000 }}"));
    assert!(needs_much_memory(r#"{{ $m := dict }}{{ range 100000 }}{{ $m = dict "next" $m }}{{ end }}"#));
    assert!(!needs_much_memory("name: {{ .Release.Name | upper }}"));
}

#[test]
fn a_costly_function_is_reported_before_it_runs() {
    let chart = Files::template(r#"{{ genPrivateKey "rsa" | fail }}"#).load().unwrap();

    assert!(is_interrupted(|usage| usage.steps > 2_000_000, || render(&chart)));
}

#[test]
fn loading_a_chart_is_supervised() {
    let files = Files::template("").with("large", vec![0; 3 * MIB]);

    assert!(is_interrupted(|usage| usage.bytes > 2 * MIB, || files.load()));
}

#[test]
fn a_chart_still_renders_after_an_interruption_at_any_point() {
    let schema = r#"{"properties": {"name": {"pattern": "^[a-z]+$"}}}"#;
    let files = Files::template("name: {{ .Values.name }}")
        .with("values.yaml", "name: web")
        .with("values.schema.json", schema);
    for allowed_checks in 0.. {
        let chart = files.load().unwrap();
        let checks = Cell::new(0);

        let was_interrupted =
            is_interrupted(move |_| checks.replace(checks.get() + 1) == allowed_checks, || render(&chart));

        assert_eq!(render(&chart).unwrap().bundle.manifest[0].text, "name: web");
        if !was_interrupted {
            assert!(allowed_checks > 3, "{allowed_checks}");
            break;
        }
    }
}
