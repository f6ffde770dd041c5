//! Parses what stands inside an action.

use super::lexer::Kind;
use super::parser::Parser;
use super::{Command, Operand, Parsed, Pipeline, Run, Span, Term, literal, syntax_error};
use crate::funcs;
use crate::go::quote::quoted;

impl Parser<'_> {
    /// Parses up to the token `end`, and stays on it.
    pub(super) fn pipeline(&mut self, context: &str, end: Kind) -> Parsed<Pipeline> {
        let (targets, assigns) = self.targets(context)?;
        let start = self.commands.len();
        while self.token.kind != end {
            if self.token.kind == Kind::End {
                return syntax_error(self.token.span, "unclosed left paren");
            }
            let command = self.command(context)?;
            let head = self.tree.operands.first(command);
            let takes_input = !head.fields.is_empty()
                || matches!(head.term, Term::Function(_) | Term::Variable(_) | Term::Group(_));
            let stage = self.commands.len() - start + 1;
            if stage > 1 && !takes_input {
                return syntax_error(head.span, format!("non executable command in pipeline stage {stage}"));
            }
            self.commands.push(command);
        }
        if self.commands.len() == start {
            return syntax_error(self.token.span, format!("missing value for {context}"));
        }
        Ok(Pipeline { targets, assigns, commands: self.tree.commands.adopt(&mut self.commands, start) })
    }

    /// Parses a leading `$a :=`, `$a =` or, for a range, `$a, $b :=`.
    fn targets(&mut self, context: &str) -> Parsed<(Run<Operand>, bool)> {
        if self.token.kind != Kind::Variable {
            return Ok((Run::default(), false));
        }
        let start = self.operands.len();
        let mut assigns = false;
        while self.token.kind == Kind::Variable {
            let mut lookahead = self.lexer;
            let sign = lookahead.token()?.kind;
            if !matches!(sign, Kind::Declare | Kind::Assign | Kind::Comma) {
                break;
            }
            if sign == Kind::Comma && (context != "range" || self.operands.len() > start) {
                return syntax_error(self.token.span, format!("too many declarations in {context}"));
            }
            let term = Term::Variable(self.scope.declare(self.text()));
            let span = self.advance()?.span;
            self.operands.push(Operand { term, span, fields: Span::default() });
            self.advance()?;
            assigns = sign == Kind::Assign;
            if sign != Kind::Comma {
                break;
            }
            if self.token.kind != Kind::Variable {
                return syntax_error(self.token.span, "range can only initialize variables");
            }
        }
        Ok((self.tree.operands.adopt(&mut self.operands, start), assigns))
    }

    /// Parses operands, and the `|` after them if there is one.
    fn command(&mut self, context: &str) -> Parsed<Command> {
        let start = self.operands.len();
        let mut operand = self.operand(context)?;
        loop {
            self.operands.push(operand);
            match self.token.kind {
                Kind::End | Kind::Close => break,
                Kind::Pipe => {
                    self.advance()?;
                    break;
                }
                _ if self.token.after_space => operand = self.operand("operand")?,
                _ => return self.unexpected("operand"),
            }
        }
        Ok(self.tree.operands.adopt(&mut self.operands, start))
    }

    fn operand(&mut self, context: &str) -> Parsed<Operand> {
        let first = self.token;
        let term = self.term(context)?;
        let mut last = self.advance()?.span;
        let mut first_field = (first.kind == Kind::Field).then_some(first.span);
        while self.token.kind == Kind::Field && !self.token.after_space {
            if first_field.is_none()
                && !matches!(term, Term::Function(_) | Term::Variable(_) | Term::Group(_))
            {
                let term = quoted(self.lexer.text_of(first.span));
                return syntax_error(self.token.span, format!("unexpected . after term {term}"));
            }
            last = self.advance()?.span;
            first_field.get_or_insert(last);
        }
        let fields = first_field.map(|field| field.to(last)).unwrap_or_default();
        Ok(Operand { term, span: first.span.to(last), fields })
    }

    /// Parses a term, and stays on its last token.
    fn term(&mut self, context: &str) -> Parsed<Term> {
        let text = self.text();
        let span = self.token.span;
        Ok(match self.token.kind {
            Kind::Dot | Kind::Field => Term::Dot,
            Kind::Word => match text {
                _ if let Some(function) = funcs::find(text, self.dialect) => Term::Function(function),
                _ if let Some(function) = self.extra.iter().find(|function| function.is_named(text)) => {
                    Term::Function(function)
                }
                b"nil" => Term::Nil,
                b"true" | b"false" => Term::Bool(text == b"true"),
                b"block" | b"break" | b"continue" | b"define" | b"else" | b"end" | b"if" | b"range"
                | b"template" | b"with" => return self.unexpected(context),
                _ => return syntax_error(span, format!("function {} not defined", quoted(text))),
            },
            Kind::Variable => match self.scope.resolve(text) {
                Some(variable) => Term::Variable(variable),
                None => return syntax_error(span, format!("undefined variable {}", quoted(text))),
            },
            Kind::String | Kind::RawString => {
                let string = self.string()?;
                Term::String(self.tree.strings.add(string))
            }
            Kind::Number | Kind::Char => match literal::number(text) {
                Some(number) => Term::Number(self.tree.numbers.add(number)),
                None => {
                    return syntax_error(span, format!("illegal or overflowing number: {}", quoted(text)));
                }
            },
            Kind::Open => {
                self.advance()?;
                Term::Group(self.nested(|parser| parser.pipeline("parenthesized pipeline", Kind::Close))?)
            }
            _ => return self.unexpected(context),
        })
    }
}
