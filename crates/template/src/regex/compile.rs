//! A pattern's tree to a program.

use super::Anchor;
use super::parse::Node;
use crate::error::Fault;
use crate::limits::Budget;

/// A step that holds leads to the next one, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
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

/// The steps, and how many are forks.
pub(super) fn compile(root: &Node, budget: &Budget) -> Result<(Vec<Step>, usize), Fault> {
    let mut compiler = Compiler { steps: Vec::new(), forks: 0, budget };
    compiler.node(root)?;
    compiler.steps.push(Step::Match);
    Ok((compiler.steps, compiler.forks))
}

struct Compiler<'a> {
    steps: Vec<Step>,
    forks: usize,
    budget: &'a Budget,
}

impl Compiler<'_> {
    /// Compiles a node, and says whether it can match nothing.
    fn node(&mut self, node: &Node) -> Result<bool, Fault> {
        self.budget.reserve(2 * size_of_val(&*self.steps))?;
        self.budget.descend(|| {
            let mut leaf = |step| {
                self.steps.push(step);
                Ok(matches!(step, Step::Anchor(_)))
            };
            match node {
                Node::Char(c) => leaf(Step::Char(*c)),
                Node::Class(class) => leaf(Step::Class(*class)),
                Node::Anchor(anchor) => leaf(Step::Anchor(*anchor)),
                Node::Group(number, inner) => {
                    self.steps.push(Step::Save(2 * number));
                    self.node(inner).inspect(|_| self.steps.push(Step::Save(2 * number + 1)))
                }
                Node::Sequence(nodes) => {
                    nodes.iter().try_fold(true, |empty, node| Ok(self.node(node)? && empty))
                }
                Node::Choice(nodes) => self.choice(nodes),
                Node::Repeat { node, min, max, lazy } => self.repeat(node, *min, *max, *lazy),
            }
        })
    }

    /// Leaves room for a step whose target is not known yet.
    fn gap(&mut self) -> usize {
        self.steps.push(Step::Match);
        self.steps.len() - 1
    }

    /// Fills a gap with a choice between `body` and whatever is compiled next.
    fn fork(&mut self, gap: usize, body: usize, lazy: bool) {
        let (first, second) = if lazy { (self.steps.len(), body) } else { (body, self.steps.len()) };
        self.steps[gap] = Step::Fork { number: self.forks, first, second };
        self.forks += 1;
    }

    fn choice(&mut self, nodes: &[Node]) -> Result<bool, Fault> {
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
            self.steps[exit] = Step::Jump(self.steps.len());
        }
        Ok(empty)
    }

    fn repeat(&mut self, node: &Node, min: usize, max: Option<usize>, lazy: bool) -> Result<bool, Fault> {
        let mut optional = Vec::new();
        let mut last = 0;
        let mut empty = false;
        for copy in 0..max.unwrap_or(min.max(1)) {
            if copy >= min {
                optional.push(self.gap());
            }
            last = self.steps.len();
            empty = self.node(node)?;
        }
        match (max, optional.first()) {
            (Some(_), _) => {}
            // Going back to the first fork would rank an empty turn of the loop below leaving it.
            (None, Some(&entry)) if !empty => self.steps.push(Step::Jump(entry)),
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
