//! Semantic versions, and the object that `semver` gives.

use super::{CallResult, Function};
use crate::exec::RenderState;
use crate::semver::{Constraints, Version};
use crate::{Encoded, Kind, Method, Object, Param, Str, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("semver", |text: &Str| Value::object(Semver { version: parse(text)?, go_type: &POINTER })),
    function!("semverCompare", |state: &RenderState, range: &Str, version: &Str| {
        state.budget.spend(20 + range.len())?;
        Constraints::parse(&range.to_string_lossy())
            .map_err(|error| error.to_string())?
            .matches(&parse(version)?)
    }),
];

fn parse(text: &Str) -> CallResult<Version> {
    Ok(Version::parse(&text.to_string_lossy()).map_err(|error| format!("{error}: {text:?}"))?)
}

/// `semver` gives a pointer, and the methods that derive a version give a struct.
static POINTER: Type = Type::new("*semver.Version", Kind::Pointer).with_methods(&METHODS);
static STRUCT: Type = Type::new("semver.Version", Kind::Struct).with_methods(METHODS.split_at(BY_VALUE).0);

#[derive(Debug)]
struct Semver {
    version: Version,
    go_type: &'static Type,
}

impl Object for Semver {
    fn go_type(&self) -> &'static Type {
        self.go_type
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let version = &self.version;
        vec![
            ("major", Value::Uint64(version.major())),
            ("minor", Value::Uint64(version.minor())),
            ("patch", Value::Uint64(version.patch())),
            ("pre", version.prerelease().into()),
            ("metadata", version.metadata().into()),
            ("original", version.original().into()),
        ]
    }

    fn encoded(&self) -> Encoded {
        Encoded::Value(self.version.to_string().into())
    }
}

fn version(value: &Value) -> Result<&Version, String> {
    value.downcast::<Semver>().map(|semver| &semver.version).ok_or_else(|| "the version is nil".into())
}

macro_rules! getter {
    ($name:literal, |$version:ident| $body:expr) => {
        Method {
            name: $name,
            params: &[],
            call: |this, _| version(this).and_then(|$version| Ok(Value::from($body))),
        }
    };
}

macro_rules! comparison {
    ($name:literal, $judge:expr) => {
        Method {
            name: $name,
            params: &[Param::Typed(&POINTER)],
            call: |this, other| Ok(Value::from($judge(version(this)?.cmp(version(&other[0])?)))),
        }
    };
}

/// The number of methods, counted from the first, that the struct has as well as the pointer.
const BY_VALUE: usize = 12;

static METHODS: [Method; 19] = [
    getter!("String", |version| version.to_string()),
    getter!("Major", |version| Value::Uint64(version.major())),
    getter!("Minor", |version| Value::Uint64(version.minor())),
    getter!("Patch", |version| Value::Uint64(version.patch())),
    getter!("Prerelease", |version| version.prerelease()),
    getter!("Metadata", |version| version.metadata()),
    getter!("IncMajor", |version| derive(version, [version.major().wrapping_add(1), 0, 0], "", "")?),
    getter!("IncMinor", |version| {
        derive(version, [version.major(), version.minor().wrapping_add(1), 0], "", "")?
    }),
    getter!("IncPatch", |version| {
        let patch = version.patch().wrapping_add(version.prerelease().is_empty().into());
        derive(version, [version.major(), version.minor(), patch], "", "")?
    }),
    Method {
        name: "SetPrerelease",
        params: &[Param::String],
        call: |this, given| {
            let version = version(this)?;
            derive(version, numbers(version), label(&given[0])?, version.metadata())
        },
    },
    Method {
        name: "SetMetadata",
        params: &[Param::String],
        call: |this, given| {
            let version = version(this)?;
            derive(version, numbers(version), version.prerelease(), label(&given[0])?)
        },
    },
    getter!("Value", |version| version.to_string()),
    getter!("Original", |version| version.original()),
    comparison!("Compare", |order| Value::Int(order as i64)),
    comparison!("Equal", std::cmp::Ordering::is_eq),
    comparison!("LessThan", std::cmp::Ordering::is_lt),
    comparison!("LessThanEqual", std::cmp::Ordering::is_le),
    comparison!("GreaterThan", std::cmp::Ordering::is_gt),
    comparison!("GreaterThanEqual", std::cmp::Ordering::is_ge),
];

fn numbers(version: &Version) -> [u64; 3] {
    [version.major(), version.minor(), version.patch()]
}

fn label(value: &Value) -> Result<&str, String> {
    value
        .as_str()
        .filter(|text| !text.contains('+'))
        .ok_or_else(|| "invalid prerelease or metadata string".into())
}

/// A derived version, which is spelled with a `v` if the original was.
fn derive(
    model: &Version,
    [major, minor, patch]: [u64; 3],
    prerelease: &str,
    metadata: &str,
) -> Result<Value, String> {
    let prefix = if model.original().starts_with('v') { "v" } else { "" };
    let marked = |marker, text: &str| if text.is_empty() { String::new() } else { format!("{marker}{text}") };
    let text = format!("{prefix}{major}.{minor}.{patch}{}{}", marked('-', prerelease), marked('+', metadata));
    let version = Version::parse(&text).map_err(|error| error.to_string())?;
    Ok(Value::object(Semver { version, go_type: &STRUCT }))
}
