//! Parses the structure of a template: text, blocks and definitions. Pipelines are in `pipeline`.

use std::sync::Arc;

use foldhash::HashMap;

use super::lexer::{Kind, Lexer, Next, Token};
use super::{Branch, Command, Definition, Node, Operand, Parsed, Pipeline, Run, Span, Tree, Variable};
use super::{literal, syntax_error};
use crate::error::{Frame, UnlocatedError};
use crate::funcs::Function;
use crate::go::{quote::quoted, strings};
use crate::limits::{LEVELS_PER_STACK_CHECK, Stack};
use crate::{Dialect, Error, ErrorKind, Str};

/// How deep blocks and parentheses may nest in one file. Each `else if` is a level.
const MAX_NESTING: usize = 10_000;

pub(crate) fn parse(
    name: Arc<str>,
    source: Str,
    dialect: Dialect,
    extra: &'static [Function],
) -> Result<Tree, Error> {
    let mut parser = Parser {
        lexer: Lexer::new(&source),
        token: Token { kind: Kind::End, span: Span::default(), after_space: false },
        dialect,
        extra,
        tree: Tree::sized_for(&source),
        nodes: Vec::with_capacity(32),
        commands: Vec::with_capacity(16),
        operands: Vec::with_capacity(16),
        scope: Scope::default(),
        nesting: 0,
    };
    let parsed = match u32::try_from(source.len()) {
        Ok(_) => parser.file(&name),
        Err(_) => syntax_error(Span::default(), "the template is larger than 4 GiB"),
    };
    let tree = parser.tree;
    match parsed {
        Ok(root) => Ok(Tree { name, source, root, ..tree }),
        Err(syntax_error) => {
            let frame = Frame { file: name, source, span: syntax_error.span.range(), definition: None };
            Err(UnlocatedError::new(ErrorKind::Syntax, syntax_error.message).at(frame))
        }
    }
}

pub(super) struct Parser<'s> {
    pub(super) lexer: Lexer<'s>,
    /// The next token of the current action. The lexer is positioned after it.
    pub(super) token: Token,
    pub(super) dialect: Dialect,
    /// Functions besides the dialect's.
    pub(super) extra: &'static [Function],
    pub(super) tree: Tree,
    /// Parts of the lists that are still open, innermost last. A finished list moves to the tree in one piece.
    nodes: Vec<Node>,
    pub(super) commands: Vec<Command>,
    pub(super) operands: Vec<Operand>,
    pub(super) scope: Scope<'s>,
    nesting: usize,
}

/// What may be named at the current point of the current definition.
#[derive(Default)]
pub(super) struct Scope<'s> {
    /// Each name's number, and how many of its declarations are in force.
    names: HashMap<&'s [u8], (Variable, usize)>,
    declarations: Vec<&'s [u8]>,
    open_ranges: usize,
}

impl<'s> Scope<'s> {
    pub(super) fn declare(&mut self, name: &'s [u8]) -> Variable {
        if name == b"$" {
            return Variable::ROOT;
        }
        let fresh = Variable(self.names.len() + 1);
        let (variable, in_force) = self.names.entry(name).or_insert((fresh, 0));
        *in_force += 1;
        self.declarations.push(name);
        *variable
    }

    pub(super) fn resolve(&self, name: &[u8]) -> Option<Variable> {
        if name == b"$" {
            return Some(Variable::ROOT);
        }
        self.names.get(name).filter(|(_, in_force)| *in_force > 0).map(|(variable, _)| *variable)
    }

    fn forget_after(&mut self, kept: usize) {
        for name in self.declarations.drain(kept..) {
            self.names.entry(name).and_modify(|(_, in_force)| *in_force -= 1);
        }
    }
}

/// What ended a list of nodes.
enum ListEnd {
    End(Span),
    /// The parser is positioned at the token after the keyword.
    Else(Span),
    EndOfFile,
}

impl<'s> Parser<'s> {
    #[inline]
    pub(super) fn advance(&mut self) -> Parsed<Token> {
        Ok(std::mem::replace(&mut self.token, self.lexer.token()?))
    }

    pub(super) fn text(&self) -> &'s [u8] {
        self.lexer.text_of(self.token.span)
    }

    pub(super) fn unexpected<T>(&self, context: &str) -> Parsed<T> {
        syntax_error(self.token.span, format!("unexpected {} in {context}", quoted(self.text())))
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return syntax_error(
                self.token.span,
                format!("nesting goes deeper than the limit of {MAX_NESTING} levels"),
            );
        }
        self.nesting += 1;
        let checks_stack = self.nesting.is_multiple_of(LEVELS_PER_STACK_CHECK);
        let stack = if checks_stack { Stack::for_bytes(0) } else { Stack::Enough };
        let parsed = stack.run(|| parse(self));
        self.nesting -= 1;
        parsed
    }

    fn file(&mut self, name: &str) -> Parsed<Definition> {
        let root = match self.list()? {
            (body, ListEnd::EndOfFile) => self.definition_of(body),
            (_, ListEnd::End(span)) => return syntax_error(span, "unexpected {{end}}"),
            (_, ListEnd::Else(span)) => return syntax_error(span, "unexpected {{else}}"),
        };
        // A file may define a template of its own name, and the rule for two definitions applies.
        let own = self.tree.definitions.remove(name.as_bytes());
        prevailing(own, root, name.as_bytes(), Span::default())
    }

    fn list(&mut self) -> Parsed<(Run<Node>, ListEnd)> {
        let start = self.nodes.len();
        let stop = loop {
            let (text, next) = self.lexer.text()?;
            if !text.is_empty() {
                self.nodes.push(Node::Text(text));
            }
            match next {
                Next::Action(opening) => {
                    if let Some(stop) = self.action(opening)? {
                        break stop;
                    }
                }
                Next::Comment => {}
                Next::EndOfFile => break ListEnd::EndOfFile,
            }
        };
        Ok((self.tree.nodes.adopt(&mut self.nodes, start), stop))
    }

    /// Parses an action into the open list, or says how it ends the list.
    fn action(&mut self, opening: Span) -> Parsed<Option<ListEnd>> {
        self.advance()?;
        let word = self.text();
        let span = opening.to(self.token.span);
        let node = match word {
            b"if" | b"with" | b"range" => self.nested(Self::block)?,
            b"end" => {
                self.lone_word("{{end}}")?;
                return Ok(Some(ListEnd::End(span)));
            }
            b"else" => {
                self.advance()?;
                return Ok(Some(ListEnd::Else(span)));
            }
            b"define" if self.nesting == 0 => {
                let (name, _) = self.template_name("define clause")?;
                self.expect_end("define clause")?;
                self.nested(|parser| parser.define(name, span))?;
                return Ok(None);
            }
            b"template" | b"block" => self.template(word == b"block")?,
            b"break" => self.loop_control(Node::Break, "{{break}}")?,
            b"continue" => self.loop_control(Node::Continue, "{{continue}}")?,
            _ => Node::Action(self.pipeline("command", Kind::End)?),
        };
        self.nodes.push(node);
        Ok(None)
    }

    fn expect_end(&self, context: &str) -> Parsed<()> {
        if self.token.kind == Kind::End { Ok(()) } else { self.unexpected(context) }
    }

    fn lone_word(&mut self, context: &str) -> Parsed<()> {
        self.advance()?;
        self.expect_end(context)
    }

    fn loop_control(&mut self, node: Node, context: &str) -> Parsed<Node> {
        if self.scope.open_ranges == 0 {
            return syntax_error(self.token.span, format!("{context} outside {{{{range}}}}"));
        }
        self.lone_word(context).map(|()| node)
    }

    /// Parses `if`, `with` or `range`, from that word to its `end`.
    fn block(&mut self) -> Parsed<Node> {
        let (context, node): (_, fn(Branch) -> Node) = match self.text() {
            b"if" => ("if", Node::If),
            b"with" => ("with", Node::With),
            _ => ("range", Node::Range),
        };
        let keyword = self.advance()?.span;
        let declared = self.scope.declarations.len();
        let pipeline = self.pipeline(context, Kind::End)?;
        let is_range = context == "range";
        self.scope.open_ranges += usize::from(is_range);
        let (body, stop) = self.list()?;
        self.scope.open_ranges -= usize::from(is_range);
        let otherwise = match stop {
            ListEnd::End(_) => Run::default(),
            ListEnd::Else(_) if !is_range && self.text() == context.as_bytes() => {
                let chained = self.nested(Self::block)?;
                self.tree.nodes.add(chained)
            }
            ListEnd::Else(_) => {
                self.expect_end("else")?;
                self.list_to_end(keyword)?
            }
            ListEnd::EndOfFile => return never_closed(keyword),
        };
        self.scope.forget_after(declared);
        Ok(node(Branch { pipeline, body, otherwise }))
    }

    fn list_to_end(&mut self, opener: Span) -> Parsed<Run<Node>> {
        match self.list()? {
            (body, ListEnd::End(_)) => Ok(body),
            (_, ListEnd::Else(span)) => syntax_error(span, "expected {{end}}; found {{else}}"),
            (_, ListEnd::EndOfFile) => never_closed(opener),
        }
    }

    /// Steps over a keyword and the name that follows it.
    fn template_name(&mut self, context: &str) -> Parsed<(Str, Span)> {
        let keyword = self.advance()?.span;
        if !matches!(self.token.kind, Kind::String | Kind::RawString) {
            return self.unexpected(context);
        }
        Ok((self.string()?, keyword.to(self.advance()?.span)))
    }

    pub(super) fn string(&self) -> Parsed<Str> {
        match literal::string(self.token.kind, self.text()) {
            Some(string) => Ok(string),
            None => syntax_error(
                self.token.span,
                "invalid syntax: the string has an escape that Go does not know",
            ),
        }
    }

    /// Parses `template`, or `block`, which defines what it calls.
    fn template(&mut self, defines: bool) -> Parsed<Node> {
        let context = if defines { "block clause" } else { "template clause" };
        let (name, span) = self.template_name(context)?;
        let has_data = defines || self.token.kind != Kind::End;
        let data = if has_data { self.pipeline(context, Kind::End)? } else { Pipeline::default() };
        if defines {
            self.nested(|parser| parser.define(name.clone(), span))?;
        }
        Ok(Node::Template { name: self.tree.strings.add(name), span, data })
    }

    fn define(&mut self, name: Str, span: Span) -> Parsed<()> {
        let outer = std::mem::take(&mut self.scope);
        let body = self.list_to_end(span)?;
        self.scope = outer;
        let earlier = self.tree.definitions.get(&name).copied();
        let definition = prevailing(earlier, self.definition_of(body), &name, span)?;
        self.tree.definitions.insert(name, definition);
        Ok(())
    }

    fn definition_of(&self, body: Run<Node>) -> Definition {
        let is_blank = |node: &Node| match node {
            Node::Text(span) => strings::trim_space(self.lexer.text_of(*span)).is_empty(),
            _ => false,
        };
        Definition { body, blank: self.tree.nodes[body].iter().all(is_blank) }
    }
}

/// Within one file, a name may be defined again only if one of the two definitions is blank.
fn prevailing(earlier: Option<Definition>, later: Definition, name: &[u8], span: Span) -> Parsed<Definition> {
    match earlier.filter(|earlier| !earlier.blank) {
        None => Ok(later),
        Some(earlier) if later.blank => Ok(earlier),
        Some(_) => syntax_error(span, format!("multiple definition of template {}", quoted(name))),
    }
}

fn never_closed<T>(opener: Span) -> Parsed<T> {
    syntax_error(opener, "unexpected EOF: this block has no {{end}}")
}
