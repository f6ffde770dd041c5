//! Go's `fmt`: this file reads format strings, `value` walks values and `scalar` lays out their leaves.

mod scalar;
mod value;

use super::{strings, unicode};
use crate::error::UnlocatedError;
use crate::exec::RenderState;
use crate::{Str, Value};

/// Go refuses a width or a precision above this.
const MAX_WIDTH: usize = 1_000_000;

/// Appends formatted values to a buffer, within the render's limits.
pub(crate) struct Printer<'a> {
    out: &'a mut Vec<u8>,
    state: &'a RenderState<'a>,
    spec: Spec,
}

/// What stands between a `%` and its verb.
#[derive(Clone, Copy, Default, PartialEq)]
struct Spec {
    plus: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    /// `%+v`.
    field_names: bool,
    /// `%#v`.
    go_syntax: bool,
    /// Set while a value is shown inside `%!d(...)`, where its `String` method is not used.
    complaining: bool,
    width: Option<usize>,
    precision: Option<usize>,
}

/// A value as `%v` prints it.
pub(crate) fn to_string(state: &RenderState<'_>, value: &Value) -> Result<Str, UnlocatedError> {
    if let Value::String(string) = value {
        return Ok(string.clone());
    }
    collect(state, |out| out.plain(value))
}

/// What `print` prints, as a string.
pub(crate) fn collect(
    state: &RenderState<'_>,
    print: impl FnOnce(&mut Printer<'_>) -> Result<(), UnlocatedError>,
) -> Result<Str, UnlocatedError> {
    state.build(|out| print(&mut Printer::new(out, state)))
}

impl<'a> Printer<'a> {
    pub(crate) fn new(out: &'a mut Vec<u8>, state: &'a RenderState<'a>) -> Self {
        Self { out, state, spec: Spec::default() }
    }

    /// `%v`.
    pub(crate) fn plain(&mut self, value: &Value) -> Result<(), UnlocatedError> {
        self.operand(value, 'v')
    }

    /// `fmt.Sprint`, which separates two operands when neither is a string.
    pub(crate) fn print(&mut self, values: &[Value]) -> Result<(), UnlocatedError> {
        for (index, value) in values.iter().enumerate() {
            if index > 0 && value.as_string().is_none() && values[index - 1].as_string().is_none() {
                self.write(" ");
            }
            self.plain(value)?;
        }
        Ok(())
    }

    /// `fmt.Sprintln`.
    pub(crate) fn println(&mut self, values: &[Value]) -> Result<(), UnlocatedError> {
        self.spaced(values).map(|()| self.write("\n"))
    }

    /// Prints operands with a space between each two.
    pub(crate) fn spaced<'v>(
        &mut self,
        values: impl IntoIterator<Item = &'v Value>,
    ) -> Result<(), UnlocatedError> {
        for (index, value) in values.into_iter().enumerate() {
            if index > 0 {
                self.write(" ");
            }
            self.plain(value)?;
        }
        Ok(())
    }

    /// `fmt.Sprintf`. Mistakes in the format are reported in the output, as Go does.
    pub(crate) fn printf(&mut self, format: &[u8], operands: &[Value]) -> Result<(), UnlocatedError> {
        let mut format = Format { rest: format, operands, next: 0, reordered: false, bad_index: false };
        loop {
            self.out.extend_from_slice(strings::take_while(&mut format.rest, |byte| byte != b'%'));
            if !strings::take_prefix(&mut format.rest, b"%") {
                break;
            }
            self.spec = format.spec(self.out);
            let Some((verb, width)) = unicode::decode(format.rest) else {
                self.write("%!(NOVERB)");
                break;
            };
            format.rest = &format.rest[width..];
            self.directive(verb, &mut format)?;
        }
        if format.reordered || format.next >= operands.len() {
            return Ok(());
        }
        self.spec = Spec::default();
        for (index, operand) in operands[format.next..].iter().enumerate() {
            self.write(if index == 0 { "%!(EXTRA " } else { ", " });
            self.with_type(operand)?;
        }
        self.write(")");
        Ok(())
    }

    fn directive(&mut self, verb: char, format: &mut Format<'_>) -> Result<(), UnlocatedError> {
        if verb == '%' {
            self.write("%");
        } else if format.bad_index {
            self.write(&format!("%!{verb}(BADINDEX)"));
        } else if let Some(operand) = format.operand() {
            if matches!(verb, 'v' | 'w') {
                self.spec.go_syntax = std::mem::take(&mut self.spec.sharp);
                self.spec.field_names = std::mem::take(&mut self.spec.plus);
            }
            self.operand(operand, verb)?;
        } else {
            self.write(&format!("%!{verb}(MISSING)"));
        }
        Ok(())
    }

    fn write(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}

/// A format string being read, and its place among the operands.
struct Format<'a> {
    rest: &'a [u8],
    operands: &'a [Value],
    next: usize,
    /// Whether any `[n]` was seen, after which unused operands are not reported.
    reordered: bool,
    bad_index: bool,
}

impl<'a> Format<'a> {
    fn operand(&mut self) -> Option<&'a Value> {
        self.operands.get(self.next).inspect(|_| self.next += 1)
    }

    fn spec(&mut self, complaints: &mut Vec<u8>) -> Spec {
        let mut spec = Spec::default();
        self.bad_index = false;
        if self.rest.first().is_some_and(u8::is_ascii_alphabetic) {
            return spec;
        }
        let flags = strings::take_while(&mut self.rest, |byte| b"+-# 0".contains(&byte));
        [spec.plus, spec.minus, spec.sharp, spec.space, spec.zero] =
            b"+-# 0".map(|flag| flags.contains(&flag));

        let mut indexed = self.index();
        if strings::take_prefix(&mut self.rest, b"*") {
            indexed = false;
            match self.star() {
                Some((width, negative)) => (spec.width, spec.minus) = (Some(width), spec.minus || negative),
                None => complaints.extend(b"%!(BADWIDTH)"),
            }
        } else {
            spec.width = take_number(&mut self.rest);
            self.bad_index |= indexed && spec.width.is_some();
        }
        if self.rest.len() > 1 && strings::take_prefix(&mut self.rest, b".") {
            self.bad_index |= indexed;
            indexed = self.index();
            if strings::take_prefix(&mut self.rest, b"*") {
                indexed = false;
                match self.star() {
                    Some((precision, false)) => spec.precision = Some(precision),
                    _ => complaints.extend(b"%!(BADPREC)"),
                }
            } else {
                spec.precision = take_number(&mut self.rest).or(Some(0));
            }
        }
        if !indexed {
            self.index();
        }
        spec
    }

    /// Reads an optional `[n]`, and says whether there was a well-formed one.
    fn index(&mut self) -> bool {
        if !strings::take_prefix(&mut self.rest, b"[") {
            return false;
        }
        self.reordered = true;
        let bracketed = strings::cut(self.rest, b']').filter(|_| self.rest.len() > 1);
        let number = bracketed.and_then(|(mut inside, after)| {
            self.rest = after;
            take_number(&mut inside).filter(|_| inside.is_empty())
        });
        match number {
            Some(number @ 1..) if number <= self.operands.len() => self.next = number - 1,
            _ => self.bad_index = true,
        }
        number.is_some()
    }

    /// The magnitude of the operand that a `*` stands for, and whether it is negative.
    fn star(&mut self) -> Option<(usize, bool)> {
        let number = self.operand()?.as_integer()?;
        let magnitude = usize::try_from(number.abs()).ok().filter(|&magnitude| magnitude <= MAX_WIDTH)?;
        Some((magnitude, number < 0))
    }
}

/// Reads digits. As in Go, a number that is far too long consumes the rest of the text.
fn take_number(text: &mut &[u8]) -> Option<usize> {
    let digits = strings::take_while(text, |byte| byte.is_ascii_digit());
    let add_digit = |total, digit: &u8| (total <= MAX_WIDTH).then(|| total * 10 + usize::from(digit - b'0'));
    let number = digits.iter().try_fold(0, add_digit);
    if number.is_none() {
        *text = b"";
    }
    number.filter(|_| !digits.is_empty())
}
