//! Computes pipelines, operands, variables and fields.

use super::call::Arguments;
use super::{Context, Renderer, Slot, present};
use crate::error::UnlocatedError;
use crate::syntax::{Constant, Operand, Pipeline, Span, Term, Variable};
use crate::{Error, Value};

impl Renderer<'_> {
    pub(super) fn pipeline(&mut self, cx: &Context<'_>, pipeline: &Pipeline) -> Result<Slot, Error> {
        let mut piped = None;
        let mut previous: &[Operand] = &[];
        for command in &cx.tree.commands[pipeline.commands] {
            let operands = &cx.tree.operands[*command];
            let Some((head, written)) = operands.split_first() else { continue };
            match self.command(cx, head, Arguments { written, piped }) {
                Ok(result) => piped = Some(result.and_then(present)),
                Err(error) => return Err(error.record_nil_path(|| self.first_nil(cx, written, previous))),
            }
            previous = operands;
        }
        let result = piped.flatten();
        for target in &cx.tree.operands[pipeline.targets] {
            match target.term {
                Term::Variable(variable) if !pipeline.assigns => {
                    self.variables.push((variable, result.clone()));
                }
                _ => self.assign(cx, target, result.clone())?,
            }
        }
        Ok(result)
    }

    pub(super) fn assign(&mut self, cx: &Context<'_>, target: &Operand, value: Slot) -> Result<(), Error> {
        if let Term::Variable(variable) = target.term {
            *self.variable(cx, variable, target.span)? = value;
        }
        Ok(())
    }

    fn variable(&mut self, cx: &Context<'_>, variable: Variable, span: Span) -> Result<&mut Slot, Error> {
        let visible = &mut self.variables[cx.first_variable..];
        let Some(index) = visible.iter().rposition(|(name, _)| *name == variable) else {
            return Err(cx.error(span, format!("undefined variable: {}", cx.spelling(span))));
        };
        self.state.budget.charge((visible.len() - index) / 16);
        Ok(&mut visible[index].1)
    }

    /// Evaluates an operand that stands alone.
    pub(super) fn operand(&mut self, cx: &Context<'_>, operand: &Operand) -> Result<Slot, Error> {
        self.command(cx, operand, Arguments::NONE)
    }

    /// Evaluates an operand with arguments, which go to its last field if it has any.
    fn command(&mut self, cx: &Context<'_>, head: &Operand, arguments: Arguments<'_>) -> Result<Slot, Error> {
        self.state.budget.spend(1).map_err(|error| cx.error(head.span, error))?;
        if !head.fields.is_empty() {
            let receiver = self.term(cx, head)?;
            return self.fields(cx, head, receiver, arguments);
        }
        match head.term {
            Term::Function(function) => self.function(cx, head.span, function, arguments).map(Some),
            _ if arguments.is_empty() => self.term(cx, head),
            _ => Err(cx
                .error(head.span, format!("can't give argument to non-function {}", cx.spelling(head.span)))),
        }
    }

    fn term(&mut self, cx: &Context<'_>, operand: &Operand) -> Result<Slot, Error> {
        let span = operand.span;
        Ok(Some(match &operand.term {
            Term::Dot => return Ok(cx.dot.cloned()),
            Term::Variable(variable) => return self.variable(cx, *variable, span).cloned(),
            Term::Group(pipeline) => {
                return self.nested(|error| cx.error(span, error), |this| this.pipeline(cx, pipeline));
            }
            Term::Function(function) => self.function(cx, span, function, Arguments::NONE)?,
            Term::Bool(boolean) => Value::Bool(*boolean),
            Term::String(string) => Value::String(cx.tree.strings.first(*string).clone()),
            Term::Number(number) => match cx.tree.numbers.first(*number).untyped {
                Constant::Int(integer) => Value::Int(integer),
                Constant::Float(float) => Value::Float(float),
                Constant::Complex(complex) => Value::object(complex),
                Constant::Overflow => {
                    return Err(cx.error(span, format!("{} overflows int", cx.spelling(span))));
                }
            },
            Term::Nil => return Err(cx.error(span, "nil is not a command")),
        }))
    }

    fn fields(
        &mut self,
        cx: &Context<'_>,
        operand: &Operand,
        receiver: Slot,
        mut arguments: Arguments<'_>,
    ) -> Result<Slot, Error> {
        let Some(mut receiver) = receiver else { return Ok(None) };
        let path = cx.tree.text(operand.fields);
        self.state.budget.charge_bytes(path.len());
        let mut end = operand.fields.range().start;
        let mut owner = Value::Nil;
        for name in path[1..].split(|&byte| byte == b'.') {
            let span = Span::new(end..end + 1 + name.len());
            end = span.range().end;
            let is_last = end == operand.fields.range().end;
            let next = if let Some(method) = receiver.go_type().method(name) {
                let arguments = if is_last { arguments.take() } else { Arguments::NONE };
                self.method(cx, span, &receiver, method, arguments)?
            } else if let Some(value) = self.field(&receiver, name) {
                if is_last && !arguments.is_empty() {
                    let name = String::from_utf8_lossy(name);
                    return Err(cx.error(span, format!("{name} is not a method but has arguments")));
                }
                value
            } else {
                return Err(self.no_such_field(cx, operand, span, &owner, &receiver));
            };
            owner = std::mem::replace(&mut receiver, next);
        }
        Ok(Some(receiver))
    }

    #[inline]
    fn field(&self, receiver: &Value, name: &[u8]) -> Option<Value> {
        match receiver {
            Value::Map(map) => Some(self.state.entry(map, name)),
            Value::Object(object) if name.first()?.is_ascii_uppercase() => {
                object.field(str::from_utf8(name).ok()?)
            }
            _ => None,
        }
    }

    /// The error for a `receiver` that has no field at `span`. `owner` is the value that the receiver was read from.
    #[cold]
    fn no_such_field(
        &self,
        cx: &Context<'_>,
        operand: &Operand,
        span: Span,
        owner: &Value,
        receiver: &Value,
    ) -> Error {
        let field = cx.spelling(span);
        if !receiver.is_nil() {
            return cx.error(
                span,
                format!("can't evaluate field {} in type {}", &field[1..], receiver.go_type().name),
            );
        }
        let written = cx.spelling(Span::new(operand.span.range().start..span.range().start));
        let key = written.rsplit('.').next().unwrap_or_default();
        let path = owner.as_map().and_then(|owner| self.state.paths.of_entry(owner, key.as_bytes()));
        let path = path.or_else(|| (!written.is_empty()).then(|| written.to_string()));
        cx.error(
            span,
            UnlocatedError::from(format!("nil pointer evaluating interface {{}}{field}")).with_nil_path(path),
        )
    }

    /// The path of the first nil among a command's arguments and the lone operand that was piped to it.
    #[cold]
    fn first_nil(&mut self, cx: &Context<'_>, written: &[Operand], previous: &[Operand]) -> Option<String> {
        let piped = previous.first().filter(|_| previous.len() == 1);
        written.iter().chain(piped).find_map(|operand| self.nil_path(cx, operand))
    }

    /// The path of an operand, if it is plain fields of the dot or a variable and they lead to nil.
    fn nil_path(&mut self, cx: &Context<'_>, operand: &Operand) -> Option<String> {
        if operand.fields.is_empty() || !matches!(operand.term, Term::Dot | Term::Variable(_)) {
            return None;
        }
        let mut keys = cx.tree.text(operand.fields)[1..].split(|&byte| byte == b'.');
        let last = keys.next_back()?;
        let owner = keys.try_fold(self.term(cx, operand).ok()??, |value, key| value.as_map()?.get(key));
        let owner =
            owner.as_ref()?.as_map().filter(|owner| owner.get(last).is_none_or(|value| value.is_nil()))?;
        self.state.paths.of_entry(owner, last).or_else(|| Some(cx.spelling(operand.span).into_owned()))
    }
}

impl<'c> Context<'c> {
    pub(super) fn spelling(&self, span: Span) -> std::borrow::Cow<'c, str> {
        String::from_utf8_lossy(self.tree.text(span))
    }
}
