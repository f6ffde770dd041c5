//! Patterns for paths, in the two syntaxes that Helm uses.
//!
//! Both compile to one small automaton, so matching takes time in proportion to pattern times path.

use std::ops::RangeInclusive;
use std::str::Chars;

/// How deep `{a,{b,c}}` may nest.
const MAX_NESTING: usize = 32;

/// A pattern for paths.
#[derive(Clone, Debug)]
pub struct Wildcard(Vec<Instruction>);

#[derive(Clone, Debug)]
enum Instruction {
    Literal(char),
    /// `?`: any character but `/`.
    One,
    /// `*`, or `**`, which crosses `/`.
    Many {
        crosses: bool,
    },
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
    /// Continues at any of these later instructions, without consuming a character.
    Branch(Vec<usize>),
}

impl Wildcard {
    /// Reads the syntax of `.helmignore` and `--show-only`: `*`, `?`, `[a-z]`, `[^a-z]` and `\`.
    pub fn shell(pattern: &str) -> Option<Self> {
        let mut rest = pattern.chars();
        let mut steps = Vec::new();
        while let Some(c) = rest.next() {
            steps.push(match c {
                '*' => Instruction::Many { crosses: false },
                '?' => Instruction::One,
                '[' => shell_class(&mut rest)?,
                '\\' => Instruction::Literal(rest.next()?),
                _ => Instruction::Literal(c),
            });
        }
        Some(Self(steps))
    }

    /// Reads the syntax of `.Files.Glob`: `*`, `**`, `?`, `[a-z]`, `[abc]`, `[!abc]`, `{a,b}` and `\`.
    pub fn glob(pattern: &str) -> Option<Self> {
        let mut steps = Vec::new();
        glob_sequence(&mut pattern.chars(), &mut steps, 0)?;
        Some(Self(steps))
    }

    /// Whether the whole of `path` matches.
    pub fn matches(&self, path: &str) -> bool {
        self.matches_counting(path, &mut 0)
    }

    /// As [`Wildcard::matches`], adding the work that it took to `steps`.
    pub(crate) fn matches_counting(&self, path: &str, steps: &mut usize) -> bool {
        let weight = self
            .0
            .iter()
            .map(|step| if let Instruction::Class { ranges, .. } = step { ranges.len() } else { 1 });
        let weight = weight.sum::<usize>() + 1;
        *steps += weight;
        let mut active = vec![false; self.0.len() + 1];
        let mut next = active.clone();
        active[0] = true;
        for c in path.chars() {
            *steps += weight;
            self.skip_ahead(&mut active);
            next.fill(false);
            for (at, step) in self.0.iter().enumerate().filter(|&(at, _)| active[at]) {
                match step {
                    Instruction::Literal(literal) => next[at + 1] |= c == *literal,
                    Instruction::One => next[at + 1] |= c != '/',
                    Instruction::Many { crosses } => next[at] |= *crosses || c != '/',
                    Instruction::Class { negated, ranges } => {
                        next[at + 1] |= ranges.iter().any(|range| range.contains(&c)) != *negated;
                    }
                    Instruction::Branch(_) => {}
                }
            }
            if !next.contains(&true) {
                return false;
            }
            std::mem::swap(&mut active, &mut next);
        }
        self.skip_ahead(&mut active);
        active[self.0.len()]
    }

    /// Adds the instructions that are reachable without consuming a character. Jumps only go forward, so one loop finds
    /// them all.
    fn skip_ahead(&self, active: &mut [bool]) {
        for (at, step) in self.0.iter().enumerate() {
            match step {
                Instruction::Many { .. } if active[at] => active[at + 1] = true,
                Instruction::Branch(targets) if active[at] => {
                    for &target in targets {
                        active[target] = true;
                    }
                }
                _ => {}
            }
        }
    }
}

fn eat(rest: &mut Chars, wanted: char) -> bool {
    rest.as_str().strip_prefix(wanted).map(|after| *rest = after.chars()).is_some()
}

fn shell_class(rest: &mut Chars) -> Option<Instruction> {
    let node = |rest: &mut Chars| match rest.next()? {
        '-' | ']' => None,
        '\\' => rest.next(),
        other => Some(other),
    };
    let negated = eat(rest, '^');
    let mut ranges = Vec::new();
    while ranges.is_empty() || !eat(rest, ']') {
        let low = node(rest)?;
        ranges.push(low..=if eat(rest, '-') { node(rest)? } else { low });
    }
    Some(Instruction::Class { negated, ranges })
}

/// Reads up to the end of the pattern or of one alternative, and says whether another alternative follows.
fn glob_sequence(rest: &mut Chars, steps: &mut Vec<Instruction>, nesting: usize) -> Option<bool> {
    while let Some(c) = rest.next() {
        match c {
            ',' | '}' if nesting > 0 => return Some(c == ','),
            '{' if nesting == MAX_NESTING => return None,
            '{' => glob_alternatives(rest, steps, nesting + 1)?,
            '*' => steps.push(Instruction::Many { crosses: eat(rest, '*') }),
            '?' => steps.push(Instruction::One),
            '[' => steps.push(glob_class(rest)?),
            '\\' => steps.extend(rest.next().map(Instruction::Literal)),
            _ => steps.push(Instruction::Literal(c)),
        }
    }
    Some(false)
}

fn glob_alternatives(rest: &mut Chars, steps: &mut Vec<Instruction>, nesting: usize) -> Option<()> {
    let fork = steps.len();
    let mut starts = Vec::new();
    let mut exits = Vec::new();
    steps.push(Instruction::Branch(Vec::new()));
    let mut more = true;
    while more {
        starts.push(steps.len());
        more = glob_sequence(rest, steps, nesting)?;
        exits.push(steps.len());
        steps.push(Instruction::Branch(Vec::new()));
    }
    steps[fork] = Instruction::Branch(starts);
    for exit in exits {
        steps[exit] = Instruction::Branch(vec![steps.len()]);
    }
    Some(())
}

/// A class here is either one range or a list of characters, never both.
fn glob_class(rest: &mut Chars) -> Option<Instruction> {
    let negated = eat(rest, '!');
    let mut ranges = Vec::new();
    if rest.clone().nth(1) == Some('-') {
        let low = rest.next()?;
        let high = rest.nth(1)?;
        return (low <= high && eat(rest, ']'))
            .then(|| Instruction::Class { negated, ranges: vec![low..=high] });
    }
    while !eat(rest, ']') {
        eat(rest, '\\');
        ranges.push(rest.next().map(|c| c..=c)?);
    }
    (!ranges.is_empty()).then_some(Instruction::Class { negated, ranges })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stops_at_a_slash_and_only_a_glob_has_a_double_star() {
        assert!(Wildcard::shell("a/*.y?ml").unwrap().matches("a/b.yaml"));
        assert!(!Wildcard::shell("**.yaml").unwrap().matches("a/b.yaml"));
        assert!(Wildcard::glob("**.yaml").unwrap().matches("a/b.yaml"));
    }

    #[test]
    fn alternatives_nest_and_may_be_empty() {
        let pattern = Wildcard::glob("f{,s/*.{js,t[!a-r]}}").unwrap();

        assert_eq!(
            ["f", "fs/a.js", "fs/a.ts", "fs/a.tb"].map(|path| pattern.matches(path)),
            [true, true, true, false]
        );
    }

    #[test]
    fn malformed_classes_are_refused() {
        assert!(["[", "[]", "[a-]", "a\\"].iter().all(|pattern| Wildcard::shell(pattern).is_none()));
        assert!(["[", "[]", "[a-z0-9]", "[z-a]"].iter().all(|pattern| Wildcard::glob(pattern).is_none()));
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!Wildcard::glob(&"*a".repeat(50)).unwrap().matches(&("a".repeat(200) + "b")));
    }
}
