//! Parses a template's text into a [`Tree`].

mod lexer;
mod literal;
mod parser;
mod pipeline;
mod tree;

pub(crate) use literal::{Constant, Number};
pub(crate) use parser::parse;
pub(crate) use tree::{
    Branch, Command, Definition, Node, Operand, Pipeline, Run, Span, Term, Tree, Variable,
};

/// What is wrong with a template's text, and where.
struct SyntaxError {
    span: Span,
    message: String,
}

type Parsed<T> = Result<T, Box<SyntaxError>>;

#[cold]
fn syntax_error<T>(span: Span, message: impl Into<String>) -> Parsed<T> {
    Err(Box::new(SyntaxError { span, message: message.into() }))
}
