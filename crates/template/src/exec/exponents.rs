//! Warns of whole numbers from `.Values` that reach the output as `2.16e+07`.

use std::cell::RefCell;

use super::paths::Paths;
use crate::error::Sanitized;
use crate::go::{float, strings};
use crate::{Map, Str, Value};

/// How many printed numbers a render tracks.
const MAX_WARNINGS: usize = 32;

#[derive(Default)]
pub(super) struct Exponents {
    /// Where a number that prints with an exponent was last read.
    last_read: RefCell<Option<NumberLocation>>,
    printed: RefCell<Vec<Printed>>,
    /// How many entries of `printed` belong to earlier files.
    settled: usize,
    warnings: Vec<String>,
}

type NumberLocation = (Map, Str);

struct Printed {
    number: f64,
    place: Option<NumberLocation>,
}

/// Whether this is a whole number that Go's `%v` would not print as one.
pub(super) fn prints_with_exponent(number: f64) -> bool {
    (1e6..1e21).contains(&number.abs()) && number.fract() == 0.0
}

impl Exponents {
    #[cold]
    pub(super) fn read(&self, map: &Map, key: &[u8]) {
        self.last_read.replace(Some((map.clone(), key.into())));
    }

    pub(super) fn printed(&self, number: f64) {
        let place = self.last_read.borrow().clone().filter(|(map, key)| map.get(key) == Some(number.into()));
        let identity =
            |place: &Option<NumberLocation>| place.as_ref().map(|(map, key)| (map.identity(), key.clone()));
        let is_repeat = |seen: &Printed| {
            seen.number.to_bits() == number.to_bits() && identity(&seen.place) == identity(&place)
        };
        let mut printed = self.printed.borrow_mut();
        if printed.len() < MAX_WARNINGS && !printed.iter().any(is_repeat) {
            printed.push(Printed { number, place });
        }
    }

    /// Warns of the values whose exponent form reached a file's output.
    pub(super) fn finish(&mut self, file: &str, output: &[u8], paths: &Paths) {
        let mut printed = self.printed.take();
        for entry in printed.split_off(self.settled) {
            let Printed { number, place } = &entry;
            let text = float::general(number.abs(), None);
            if !strings::contains(output, text.as_bytes()) {
                continue;
            }
            let exact = place.as_ref().and_then(|(map, key)| paths.of_entry(map, key));
            if let Some(path) = exact.or_else(|| paths.find(|value| *value == Value::Float(*number))) {
                self.warnings.push(format!(
                    "{}: {} prints with an exponent, as in Helm; quote the number or pipe it through int64",
                    Sanitized(file),
                    Sanitized(&path)
                ));
            }
            printed.push(entry);
        }
        self.settled = printed.len();
        self.printed.replace(printed);
    }

    pub(super) fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}
