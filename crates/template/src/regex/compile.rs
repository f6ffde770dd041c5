//! Compiles a pattern's tree into a program.

use super::Anchor;
use super::parse::Node;
use crate::error::UnlocatedError;
use crate::limits::Budget;

/// An instruction that succeeds continues at the next one, unless it is a jump or a fork.
#[derive(Clone, Copy, Debug)]
pub(super) enum Instruction {
    Char(char),
    Class(usize),
    Anchor(Anchor),
    /// Notes the position in a slot: a group's number doubled for its start, and one more for its end.
    Save(usize),
    Jump(usize),
    /// Tries `first`, and `second` if that fails.
    Fork {
        number: usize,
        first: usize,
        second: usize,
    },
    Match,
}

/// Returns the instructions, and the number of forks among them.
pub(super) fn compile(root: &Node, budget: &Budget) -> Result<(Vec<Instruction>, usize), UnlocatedError> {
    let mut compiler = Compiler { instructions: Vec::new(), forks: 0, budget };
    compiler.node(root)?;
    compiler.instructions.push(Instruction::Match);
    Ok((compiler.instructions, compiler.forks))
}

struct Compiler<'a> {
    instructions: Vec<Instruction>,
    forks: usize,
    budget: &'a Budget,
}

impl Compiler<'_> {
    /// Compiles a node, and says whether it can match nothing.
    fn node(&mut self, node: &Node) -> Result<bool, UnlocatedError> {
        self.budget.reserve(2 * size_of_val(&*self.instructions))?;
        self.budget.descend(|| {
            let mut leaf = |step| {
                self.instructions.push(step);
                Ok(matches!(step, Instruction::Anchor(_)))
            };
            match node {
                Node::Char(c) => leaf(Instruction::Char(*c)),
                Node::Class(class) => leaf(Instruction::Class(*class)),
                Node::Anchor(anchor) => leaf(Instruction::Anchor(*anchor)),
                Node::Group(number, inner) => {
                    self.instructions.push(Instruction::Save(2 * number));
                    self.node(inner).inspect(|_| self.instructions.push(Instruction::Save(2 * number + 1)))
                }
                Node::Sequence(nodes) => {
                    nodes.iter().try_fold(true, |empty, node| Ok(self.node(node)? && empty))
                }
                Node::Choice(nodes) => self.choice(nodes),
                Node::Repeat { node, min, max, lazy } => self.repeat(node, *min, *max, *lazy),
            }
        })
    }

    /// Leaves room for an instruction whose target is not known yet.
    fn gap(&mut self) -> usize {
        self.instructions.push(Instruction::Match);
        self.instructions.len() - 1
    }

    /// Fills a gap with a choice between `body` and whatever is compiled next.
    fn fork(&mut self, gap: usize, body: usize, lazy: bool) {
        let (first, second) =
            if lazy { (self.instructions.len(), body) } else { (body, self.instructions.len()) };
        self.instructions[gap] = Instruction::Fork { number: self.forks, first, second };
        self.forks += 1;
    }

    fn choice(&mut self, nodes: &[Node]) -> Result<bool, UnlocatedError> {
        let Some((last, others)) = nodes.split_last() else { return Ok(true) };
        let mut exits = Vec::new();
        let mut empty = false;
        for node in others {
            let gap = self.gap();
            empty |= self.node(node)?;
            exits.push(self.gap());
            self.fork(gap, gap + 1, false);
        }
        empty |= self.node(last)?;
        for exit in exits {
            self.instructions[exit] = Instruction::Jump(self.instructions.len());
        }
        Ok(empty)
    }

    fn repeat(
        &mut self,
        node: &Node,
        min: usize,
        max: Option<usize>,
        lazy: bool,
    ) -> Result<bool, UnlocatedError> {
        let mut optional = Vec::new();
        let mut last = 0;
        let mut empty = false;
        for copy in 0..max.unwrap_or(min.max(1)) {
            if copy >= min {
                optional.push(self.gap());
            }
            last = self.instructions.len();
            empty = self.node(node)?;
        }
        match (max, optional.first()) {
            (Some(_), _) => {}
            // Jumping back to the first fork would rank an empty iteration of the loop below leaving the loop.
            (None, Some(&entry)) if !empty => self.instructions.push(Instruction::Jump(entry)),
            (None, _) => {
                let gap = self.gap();
                self.fork(gap, last, lazy);
            }
        }
        for gap in optional {
            self.fork(gap, gap + 1, lazy);
        }
        Ok(empty || min == 0)
    }
}
