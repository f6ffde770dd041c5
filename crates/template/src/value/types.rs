//! Go types. Other crates add their own as `static` items.

use super::{Method, Value};

/// A Go type: what `typeOf` and `kindOf` report, and which methods its values have.
#[derive(Debug)]
pub struct Type {
    /// The name as `%T` prints it, which also identifies the type.
    pub name: &'static str,
    /// The kind.
    pub kind: Kind,
    /// For a map or a slice, the type of its elements. `None` stands for `interface{}`.
    pub element: Option<&'static Type>,
    /// The methods. They hide map keys and fields of the same name.
    pub methods: &'static [Method],
    /// Whether the methods belong to a pointer to the type. An action then prints a value by its `String`
    /// method, while a function, which gets a copy, prints its fields.
    pub(crate) by_pointer: bool,
}

impl Type {
    /// A type without methods whose elements, if it has any, are `interface{}`.
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, element: None, methods: &[], by_pointer: false }
    }

    /// Sets the type of the elements.
    #[must_use]
    pub const fn of(self, element: &'static Type) -> Self {
        Self { element: Some(element), ..self }
    }

    /// Sets the methods.
    #[must_use]
    pub const fn with_methods(self, methods: &'static [Method]) -> Self {
        Self { methods, ..self }
    }

    /// Sets methods that Go declares on a pointer to the type.
    #[must_use]
    pub const fn with_pointer_methods(self, methods: &'static [Method]) -> Self {
        Self { methods, by_pointer: true, ..self }
    }

    pub(crate) fn method(&self, name: &[u8]) -> Option<&'static Method> {
        self.methods.iter().find(|method| method.name.as_bytes() == name)
    }

    /// What a map of this type gives for a missing key.
    pub(crate) fn zero_element(&self) -> Value {
        match self.element {
            Some(element) if *element == BYTES => Value::bytes(""),
            Some(element) if *element == STRING => "".into(),
            _ => Value::Nil,
        }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.name == other.name
    }
}

/// Go's `reflect.Kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are Go's own words")]
pub enum Kind {
    Invalid,
    Bool,
    Int,
    Int64,
    Uint8,
    Uint64,
    Float64,
    Complex128,
    String,
    Slice,
    Map,
    Struct,
    Pointer,
}

impl Kind {
    /// The name as `kindOf` gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Int64 => "int64",
            Self::Uint8 => "uint8",
            Self::Uint64 => "uint64",
            Self::Float64 => "float64",
            Self::Complex128 => "complex128",
            Self::String => "string",
            Self::Slice => "slice",
            Self::Map => "map",
            Self::Struct => "struct",
            Self::Pointer => "ptr",
        }
    }
}

pub(crate) static NIL: Type = Type::new("<nil>", Kind::Invalid);
pub(crate) static BOOL: Type = Type::new("bool", Kind::Bool);
pub(crate) static INT: Type = Type::new("int", Kind::Int);
pub(crate) static INT64: Type = Type::new("int64", Kind::Int64);
pub(crate) static UINT8: Type = Type::new("uint8", Kind::Uint8);
pub(crate) static UINT64: Type = Type::new("uint64", Kind::Uint64);
pub(crate) static FLOAT64: Type = Type::new("float64", Kind::Float64);

/// `string`.
pub static STRING: Type = Type::new("string", Kind::String);
/// `[]byte`.
pub static BYTES: Type = Type::new("[]uint8", Kind::Slice).of(&UINT8);
/// `[]interface{}`.
pub static LIST: Type = Type::new("[]interface {}", Kind::Slice);
/// `[]string`.
pub static STRING_LIST: Type = Type::new("[]string", Kind::Slice).of(&STRING);
/// `map[string]interface{}`.
pub static MAP: Type = Type::new("map[string]interface {}", Kind::Map);
/// `map[string]string`.
pub static STRING_MAP: Type = Type::new("map[string]string", Kind::Map).of(&STRING);
/// `[]map[string]interface{}`, which TOML's arrays of tables decode to.
pub static MAP_LIST: Type = Type::new("[]map[string]interface {}", Kind::Slice).of(&MAP);
