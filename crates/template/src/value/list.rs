//! Slices, and parts of them that share their items.

use std::cell::{Ref, RefCell};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::{Str, Type, Value, drop_contents, memory, types};

/// A Go slice. Its length is fixed: build a `Vec<Value>` and convert it.
#[derive(Clone)]
pub struct List {
    shared: Rc<ListData>,
    go_type: &'static Type,
}

struct ListData {
    // Mutable only because Sprig's `sortAlpha` sorts a `[]string` in place.
    items: RefCell<Vec<Value>>,
    /// A subslice has no items of its own. It refers to a range of a list that is not itself a subslice.
    part_of: Option<(List, Range<usize>)>,
    nil: bool,
}

impl ListData {
    fn take(&mut self) -> Vec<Value> {
        let mut items = self.items.take();
        memory::release(items.len() * size_of::<Value>());
        items.extend(self.part_of.take().map(|(whole, _)| whole.into()));
        items
    }
}

impl Drop for ListData {
    fn drop(&mut self) {
        memory::release(size_of::<Self>());
        drop_contents(self.take(), |items| items);
    }
}

impl List {
    /// A slice of the given type.
    pub fn typed(go_type: &'static Type, items: Vec<Value>) -> Self {
        Self::build(go_type, items, false)
    }

    /// A nil slice: empty, but `null` in JSON.
    pub fn nil(go_type: &'static Type) -> Self {
        Self::build(go_type, Vec::new(), true)
    }

    /// A `[]string`.
    pub fn strings(items: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        Self::typed(&types::STRING_LIST, items.into_iter().map(|item| Value::String(item.into())).collect())
    }

    fn build(go_type: &'static Type, items: Vec<Value>, nil: bool) -> Self {
        memory::acquire(size_of::<ListData>() + items.len() * size_of::<Value>());
        Self { shared: Rc::new(ListData { items: RefCell::new(items), part_of: None, nil }), go_type }
    }

    /// Go's `list[range]`, which shares the items. A subslice of a subslice may extend to the end of the whole list.
    pub(crate) fn part(&self, range: Range<usize>) -> Option<Self> {
        let (whole, Range { start, .. }) = self.place();
        let range = start.checked_add(range.start)?..start.checked_add(range.end)?;
        whole.items().get(range.clone())?;
        memory::acquire(size_of::<ListData>());
        let part = ListData { items: RefCell::default(), part_of: Some((whole.clone(), range)), nil: false };
        Some(Self { shared: Rc::new(part), go_type: self.go_type })
    }

    /// The list that holds the items, and where.
    fn place(&self) -> (&Self, Range<usize>) {
        match &self.shared.part_of {
            Some((whole, range)) => (whole, range.clone()),
            None => (self, 0..self.shared.items.borrow().len()),
        }
    }

    /// The Go type.
    pub fn go_type(&self) -> &'static Type {
        self.go_type
    }

    /// Whether this is a nil slice.
    pub fn is_nil(&self) -> bool {
        self.shared.nil
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items().len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`.
    pub fn get(&self, index: usize) -> Option<Value> {
        self.items().get(index).cloned()
    }

    /// The items.
    pub fn items(&self) -> Ref<'_, [Value]> {
        let (whole, range) = self.place();
        Ref::map(whole.shared.items.borrow(), |items| &items[range])
    }

    /// Sorts a `[]string` where it stands.
    pub(crate) fn sort_strings(&self) {
        let (whole, range) = self.place();
        whole.shared.items.borrow_mut()[range].sort_by(|a, b| a.as_string().cmp(&b.as_string()));
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.shared, &other.shared)
    }

    pub(super) fn into_unshared(self) -> impl Iterator<Item = Value> {
        Rc::into_inner(self.shared).map(|mut shared| shared.take()).unwrap_or_default().into_iter()
    }
}

/// A `[]interface{}`.
impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self::typed(&types::LIST, items)
    }
}

/// A `[]interface{}`.
impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.go_type == other.go_type
            && self.is_nil() == other.is_nil()
            && (self.is_same(other) || *self.items() == *other.items())
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items().fmt(f)
    }
}
