//! How Rust types stand for Go's in the parameters and results of functions.

use super::CallResult;
use crate::exec::RenderState;
use crate::{List, Map, Param, Str, Value};

const MAX_FIXED: usize = 6;

/// The Go parameters of a function.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature {
    fixed: [Param; MAX_FIXED],
    count: usize,
    /// The type of any further arguments.
    pub(crate) rest: Option<Param>,
}

/// What a Rust parameter adds to the Go signature.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Fixed(Param),
    Rest(Param),
    Hidden,
}

impl Signature {
    pub(super) const fn new(mut roles: &[Role]) -> Self {
        let mut signature = Self { fixed: [Param::Any; MAX_FIXED], count: 0, rest: None };
        while let [role, later @ ..] = roles {
            match *role {
                Role::Fixed(param) => {
                    signature.fixed[signature.count] = param;
                    signature.count += 1;
                }
                Role::Rest(param) => signature.rest = Some(param),
                Role::Hidden => {}
            }
            roles = later;
        }
        signature
    }

    pub(crate) fn fixed(&self) -> &[Param] {
        &self.fixed[..self.count]
    }
}

/// The arguments of a call that are yet to be taken. They agree with the signature.
pub(crate) struct Args<'a> {
    state: &'a RenderState<'a>,
    values: &'a [Value],
}

impl<'a> Args<'a> {
    pub(crate) fn new(state: &'a RenderState<'a>, values: &'a [Value]) -> Self {
        Self { state, values }
    }
}

pub(super) trait Argument<'a> {
    const ROLE: Role;

    fn take(arguments: &mut Args<'a>) -> Self;
}

/// A Rust type for one Go argument.
pub(super) trait Single<'a>: Sized {
    const PARAM: Param;

    fn read(value: &'a Value) -> Option<Self>;
}

impl<'a, T: Single<'a>> Argument<'a> for T {
    const ROLE: Role = Role::Fixed(T::PARAM);

    #[inline]
    fn take(arguments: &mut Args<'a>) -> Self {
        arguments
            .values
            .split_off_first()
            .and_then(T::read)
            .expect("arguments are checked against the signature")
    }
}

impl<'a> Argument<'a> for &'a RenderState<'a> {
    const ROLE: Role = Role::Hidden;

    fn take(arguments: &mut Args<'a>) -> Self {
        arguments.state
    }
}

/// `...interface{}`.
impl<'a> Argument<'a> for &'a [Value] {
    const ROLE: Role = Role::Rest(Param::Any);

    fn take(arguments: &mut Args<'a>) -> Self {
        std::mem::take(&mut arguments.values)
    }
}

/// `...T`.
pub(super) struct Rest<'a, T>(std::slice::Iter<'a, Value>, std::marker::PhantomData<T>);

impl<'a, T: Single<'a>> Argument<'a> for Rest<'a, T> {
    const ROLE: Role = Role::Rest(T::PARAM);

    fn take(arguments: &mut Args<'a>) -> Self {
        Self(std::mem::take(&mut arguments.values).iter(), std::marker::PhantomData)
    }
}

impl<'a, T: Single<'a>> Rest<'a, T> {
    pub(super) fn first(mut self) -> Option<T> {
        self.next()
    }
}

impl<'a, T: Single<'a>> Iterator for Rest<'a, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next().and_then(T::read)
    }
}

macro_rules! single {
    ($($type:ty: $param:ident, $pattern:pat => $read:expr;)*) => {$(
        impl<'a> Single<'a> for $type {
            const PARAM: Param = Param::$param;

            #[inline]
            fn read(value: &'a Value) -> Option<Self> {
                if let $pattern = value { Some($read) } else { None }
            }
        }
    )*};
}

single! {
    bool: Bool, Value::Bool(boolean) => *boolean;
    i64: Int, Value::Int(number) => *number;
    f64: Float, Value::Float(number) => *number;
    &'a Str: String, Value::String(string) => string;
    &'a Map: Map, Value::Map(map) => map;
}

impl<'a> Single<'a> for &'a Value {
    const PARAM: Param = Param::Any;

    fn read(value: &'a Value) -> Option<Self> {
        Some(value)
    }
}

/// Exactly `[]interface{}`.
impl<'a> Single<'a> for &'a List {
    const PARAM: Param = Param::Typed(&crate::types::LIST);

    fn read(value: &'a Value) -> Option<Self> {
        value.as_list()
    }
}

/// A count that Go would panic on if it were negative.
pub(super) fn non_negative(count: i64) -> CallResult<usize> {
    usize::try_from(count).map_err(|_| format!("the count {count} is negative").into())
}
