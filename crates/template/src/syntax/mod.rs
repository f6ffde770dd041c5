//! Template text to a [`Tree`].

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
struct Mistake {
    span: Span,
    message: String,
}

type Parsed<T> = Result<T, Box<Mistake>>;

#[cold]
fn mistake<T>(span: Span, message: impl Into<String>) -> Parsed<T> {
    Err(Box::new(Mistake { span, message: message.into() }))
}
