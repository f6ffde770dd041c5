//! Health rules in CEL, with the meaning of Flux's `healthCheckExprs`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::common::ast::{EntryExpr, Expr, IdedExpr, operators};
use cel::{Context, Deadline, Env, Program, RuntimeOptions};
use serde_json::Value;
use windlass_api::release::HealthRule;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;

use super::readiness::{CHANGE_UNSEEN, Health, is_behind};

const MAX_ITERATIONS: u64 = 10_000;
const MAX_TIME: Duration = Duration::from_secs(1);
/// Each `+` can double a text or a list. The macros `filter`, `map` and `exists_one` contain one.
const MAX_ADDITIONS: usize = 8;
const MAX_DEPTH: usize = 32;
/// The parser recurses for each level of an expression before that depth can be checked. Only what it uses is mapped.
const PARSER_STACK: usize = 128 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(
        RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS).with_interrupt_check_frequency(1),
    );
    Arc::new(env)
});

pub(super) fn validate(check: &HealthRule) -> Result<(), ReconcileError> {
    for (name, source) in expressions(check) {
        compile(source).map_err(|why| {
            ReconcileError::terminal(
                Reason::InvalidSpec,
                format!("healthCheckExprs for {}: {name}: {why}", check.kind),
            )
        })?;
    }
    Ok(())
}

/// An expression that fails, as one does on a status that is not there yet, means that the object is not ready.
pub(super) fn evaluate(check: &HealthRule, object: &Value) -> Health {
    if is_behind(&object["status"], object) {
        return Health::Waiting(CHANGE_UNSEEN.into());
    }
    if object.is_terminating() {
        return Health::of(object);
    }
    let deadline = Deadline::after(MAX_TIME);
    let mut context = Context::with_env(Arc::clone(&ENV));
    context.set_interrupt(&deadline);
    for (name, field) in object.as_object().into_iter().flatten() {
        context.add_variable_from_value(name, to_cel(field));
    }
    for (name, source) in expressions(check) {
        // Other errors may quote the object, which can be a Secret.
        let result = compile(source).and_then(|program| match program.execute(&context) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("its result is not a boolean".to_owned()),
            Err(cel::ExecutionError::NoSuchKey(_) | cel::ExecutionError::UndeclaredReference(_)) => {
                Err("the object lacks a field that it reads".to_owned())
            }
            Err(_) => Err("it has an operand of the wrong type, or takes too long".to_owned()),
        });
        match (name, result) {
            (_, Ok(false)) => {}
            (_, Err(why)) => {
                return Health::Waiting(format!("its health rule `{name}` cannot be evaluated: {why}"));
            }
            ("current", Ok(true)) => return Health::Ready,
            ("failed", Ok(true)) => return Health::Stalled("its health rule `failed` is true".into()),
            (_, Ok(true)) => return Health::Waiting(format!("its health rule `{name}` is true")),
        }
    }
    Health::Waiting("its health rule `current` is false".into())
}

/// The expressions in the order of their evaluation, each with its field's name.
fn expressions(check: &HealthRule) -> impl Iterator<Item = (&'static str, &str)> {
    let all = [
        ("inProgress", check.in_progress.as_ref()),
        ("failed", check.failed.as_ref()),
        ("current", Some(&check.current)),
    ];
    all.into_iter().filter_map(|(name, source)| Some((name, source?.as_str())))
}

fn compile(source: &str) -> Result<Program, String> {
    stacker::grow(PARSER_STACK, || {
        let program = ENV
            .compile(source)
            .map_err(|errors| errors.errors.first().map(|error| error.msg.clone()).unwrap_or_default())?;
        check_size(program.expression(), None, 0, &mut 0)?;
        Ok(program)
    })
}

/// The interpreter has no limit on memory, so an expression must be unable to build a value much larger than its object.
/// `item` is the variable of the innermost macro.
fn check_size(
    expression: &IdedExpr,
    item: Option<&str>,
    depth: usize,
    additions: &mut usize,
) -> Result<(), String> {
    const LITERALS: &str = "a list or a map may hold only constants, and `map` may only select a field";
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
    }
    let mut check = |inner: &IdedExpr, item| check_size(inner, item, depth + 1, additions);
    let is_constant = |inner: &IdedExpr| matches!(inner.expr, Expr::Literal(_));
    match &expression.expr {
        Expr::Call(call) => {
            call.target.as_deref().into_iter().chain(&call.args).try_for_each(|inner| check(inner, item))?;
            *additions += usize::from(call.func_name == operators::ADD);
            if *additions > MAX_ADDITIONS {
                return Err(format!(
                    "it may use `+`, `filter`, `map` and `exists_one` {MAX_ADDITIONS} times in all"
                ));
            }
            Ok(())
        }
        Expr::Comprehension(each) => {
            [&each.iter_range, &each.accu_init, &each.result]
                .into_iter()
                .try_for_each(|inner| check(inner, item))?;
            [&each.loop_cond, &each.loop_step]
                .into_iter()
                .try_for_each(|inner| check(inner, Some(&each.iter_var)))
        }
        Expr::Select(select) => check(&select.operand, item),
        Expr::List(list) => match &list.elements[..] {
            [only] if item.is_some() && root_of(only) == item => Ok(()),
            elements => elements.iter().all(is_constant).then_some(()).ok_or(LITERALS.into()),
        },
        Expr::Map(map) => {
            let is_constant = |entry: &EntryExpr| matches!(entry, EntryExpr::MapEntry(entry) if is_constant(&entry.key) && is_constant(&entry.value));
            map.entries.iter().map(|entry| &entry.expr).all(is_constant).then_some(()).ok_or(LITERALS.into())
        }
        Expr::Struct(_) => Err(LITERALS.into()),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
    }
}

/// The variable that an expression selects a field of, if that is all that it does.
fn root_of(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Ident(name) => Some(name),
        Expr::Select(select) => root_of(&select.operand),
        _ => None,
    }
}

/// Kubernetes gives CEL whole numbers as signed integers, and the crate's own conversion does not.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.as_str(), to_cel(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rule(current: &str) -> HealthRule {
        HealthRule { current: current.into(), ..HealthRule::default() }
    }

    #[test]
    fn expressions_are_evaluated_in_the_order_of_flux() {
        let check = HealthRule {
            in_progress: Some(
                "status.conditions.filter(e, e.type == 'Issuing').exists(e, e.status == 'True')".into(),
            ),
            failed: Some("status.?errors.orValue(0) > 2".into()),
            ..rule(
                "status.conditions.map(e, e.type).exists(t, t in ['Done', 'Issued']) && spec.size + 1 == 3",
            )
        };
        let health = |status| {
            evaluate(&check, &json!({"metadata": {"generation": 2}, "spec": {"size": 2}, "status": status}))
        };
        let issuing = json!({"type": "Issuing", "status": "True"});
        let done = json!({"type": "Done", "status": "True"});
        assert_eq!(health(json!({"conditions": [done]})), Health::Ready);
        assert!(matches!(health(json!({"conditions": [done], "errors": 3})), Health::Stalled(_)));
        for status in [
            json!({"conditions": [issuing, done], "errors": 3}),
            json!({"conditions": [done], "observedGeneration": 1}),
            json!({"conditions": []}),
            json!({}),
        ] {
            assert!(matches!(health(status.clone()), Health::Waiting(_)), "{status}");
        }
    }

    #[test]
    fn an_expression_that_could_exhaust_the_operator_is_refused() {
        for source in [
            format!("size([kind]{}) > 0", ".map(a, a + a)".repeat(60)),
            format!("size({}) > 0", ["data.text"; 100].join(" + ")),
            "size(spec.items.map(item, spec)) > 0".to_owned(),
            "[[spec, spec]].exists(a, true)".to_owned(),
            format!("{}true{}", "(".repeat(1000), ")".repeat(1000)),
            format!("{}true", "!(".repeat(90)) + &")".repeat(90),
            format!("spec{}", ".a".repeat(1000)),
            "status.phase ==".to_owned(),
        ] {
            assert_eq!(validate(&rule(&source)).unwrap_err().reason, Reason::InvalidSpec, "{source}");
        }
    }

    #[test]
    fn an_error_does_not_quote_the_object() {
        let secret = json!({"data": {"password": "correct-horse"}});
        for source in ["int(data.password) > 1", "data[data.password] == ''", "data.password"] {
            let Health::Waiting(why) = evaluate(&rule(source), &secret) else { panic!("{source}") };
            assert!(!why.contains("horse"), "{why}");
        }
    }
}
