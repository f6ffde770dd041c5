//! Names things by their path under `.Values`, for errors and warnings.
//!
//! Values do not carry their paths. A path is searched for when one is needed, which is seldom.

use std::cell::RefCell;
use std::collections::VecDeque;

use foldhash::HashSet;

use crate::error::Harmless;
use crate::go::{float, quote::quoted, strings, unicode};
use crate::{Map, Str, Value};

/// How many printed numbers a render follows up.
const MAX_WARNINGS: usize = 32;
/// How many values a search looks at, and how long a path it follows.
const MAX_VISITS: usize = 200_000;
const MAX_PATH: usize = 500;

#[derive(Default)]
pub(super) struct Paths {
    /// The dot of the file being rendered.
    root: Value,
    /// Where a number that prints with an exponent was last read.
    last_read: RefCell<Option<Place>>,
    printed: RefCell<Vec<Printed>>,
    /// How many of `printed` earlier files have dealt with.
    settled: usize,
    warnings: Vec<String>,
}

type Place = (Map, Str);

struct Printed {
    number: f64,
    place: Option<Place>,
}

/// Whether this is a whole number that Go's `%v` would not print as one.
pub(super) fn prints_with_exponent(number: f64) -> bool {
    (1e6..1e21).contains(&number.abs()) && number.fract() == 0.0
}

impl Paths {
    pub(super) fn begin(&mut self, root: &Value) {
        self.root = root.clone();
    }

    #[cold]
    pub(super) fn read(&self, map: &Map, key: &[u8]) {
        self.last_read.replace(Some((map.clone(), key.into())));
    }

    pub(super) fn printed(&self, number: f64) {
        let place = self.last_read.borrow().clone().filter(|(map, key)| map.get(key) == Some(number.into()));
        let identity = |place: &Option<Place>| place.as_ref().map(|(map, key)| (map.identity(), key.clone()));
        let is_repeat = |seen: &Printed| {
            seen.number.to_bits() == number.to_bits() && identity(&seen.place) == identity(&place)
        };
        let mut printed = self.printed.borrow_mut();
        if printed.len() < MAX_WARNINGS && !printed.iter().any(is_repeat) {
            printed.push(Printed { number, place });
        }
    }

    /// Warns of the values whose exponent form reached a file's output.
    pub(super) fn finish(&mut self, file: &str, output: &[u8]) {
        let mut printed = self.printed.take();
        for entry in printed.split_off(self.settled) {
            let Printed { number, place } = &entry;
            let text = float::general(number.abs(), None);
            if !strings::contains(output, text.as_bytes()) {
                continue;
            }
            let exact = place.as_ref().and_then(|(map, key)| self.of_entry(map, key));
            if let Some(path) = exact.or_else(|| self.find(|value| *value == Value::Float(*number))) {
                self.warnings.push(format!(
                    "{}: {} prints with an exponent, as in Helm; quote the number or pipe it through int64",
                    Harmless(file),
                    Harmless(&path)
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

    /// The path of `key` in `map`, if that map is somewhere under `.Values`.
    pub(super) fn of_entry(&self, map: &Map, key: &[u8]) -> Option<String> {
        self.find(|value| value.as_map().is_some_and(|other| other.is_same(map))).map(|path| join(&path, key))
    }

    /// The shortest path to a wanted value.
    fn find(&self, wanted: impl Fn(&Value) -> bool) -> Option<String> {
        let mut queue = VecDeque::from([(".Values".to_owned(), self.root.as_map()?.get("Values")?)]);
        let mut seen = HashSet::default();
        let mut room = MAX_VISITS;
        while let Some((path, value)) = queue.pop_front() {
            let queued = queue.len();
            match value {
                _ if wanted(&value) => return Some(path),
                _ if path.len() > MAX_PATH => {}
                Value::Map(map) if seen.insert(map.identity()) => {
                    let entries = map.entries();
                    let children = entries.iter().take(room).filter(|(key, _)| key.len() <= MAX_PATH);
                    queue.extend(children.map(|(key, value)| (join(&path, key), value.clone())));
                }
                Value::List(list) => {
                    let items = list.items();
                    let children = items.iter().take(room).enumerate();
                    queue.extend(children.map(|(index, item)| (format!("{path}[{index}]"), item.clone())));
                }
                _ => {}
            }
            room -= queue.len() - queued;
        }
        None
    }
}

fn join(path: &str, key: &[u8]) -> String {
    if !key.is_empty() && unicode::chars(key).all(|c| c == '-' || unicode::is_word(c)) {
        format!("{path}.{}", String::from_utf8_lossy(key))
    } else {
        format!("{path}[{}]", quoted(key))
    }
}
