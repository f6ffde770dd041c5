//! Names things by their path under `.Values`, for errors and warnings.
//!
//! Values do not carry their paths. A path is searched for when one is needed, which is seldom.

use std::collections::VecDeque;

use foldhash::HashSet;

use crate::go::{quote::quoted, unicode};
use crate::{Map, Value};

/// How many values a search looks at, and how long a path it follows.
const MAX_VISITS: usize = 200_000;
const MAX_PATH: usize = 500;

#[derive(Default)]
pub(super) struct Paths {
    /// The dot of the file being rendered.
    root: Value,
}

impl Paths {
    pub(super) fn begin(&mut self, root: &Value) {
        self.root = root.clone();
    }

    /// The path of `key` in `map`, if that map is somewhere under `.Values`.
    pub(super) fn of_entry(&self, map: &Map, key: &[u8]) -> Option<String> {
        self.find(|value| value.as_map().is_some_and(|other| other.is_same(map))).map(|path| join(&path, key))
    }

    /// The shortest path to a wanted value.
    pub(super) fn find(&self, wanted: impl Fn(&Value) -> bool) -> Option<String> {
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
