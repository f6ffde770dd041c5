//! The functions through which Helm gives a template more than its own data.

use super::{Action, CallResult, Function, Role};
use crate::error::UnlocatedError;
use crate::exec::RenderState;
use crate::{ErrorKind, Map, Param, Str, Value};

/// The steps that one `lookup` costs. Under the default limits a render can make 10,000 calls.
const LOOKUP_STEPS: usize = 10_000;

const TEXT_AND_DATA: &[Role] = &[Role::Fixed(Param::String), Role::Fixed(Param::Any)];

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(&["include"], TEXT_AND_DATA, Action::Include),
    Function::new(&["tpl"], TEXT_AND_DATA, Action::Tpl),
    function!("fail", |message: &Str| raise(message)?),
    function!("required", |message: &Str, value: &Value| {
        if value.is_nil() || value.as_string().is_some_and(|text| text.is_empty()) {
            raise(message)?
        } else {
            value.clone()
        }
    }),
    function!("lookup", |state: &RenderState, api_version: &Str, kind: &Str, namespace: &Str, name: &Str| {
        lookup(state, [api_version, kind, namespace, name])?
    }),
    // Helm resolves names only with `--enable-dns`, and Windlass has no such option.
    function!("getHostByName", |_name: &Str| ""),
];

fn raise(message: &Str) -> CallResult {
    Err(UnlocatedError::new(ErrorKind::Raised, message.to_string_lossy()))
}

fn lookup(state: &RenderState<'_>, query: [&Str; 4]) -> CallResult {
    let Some(cluster) = state.lookup else { return Ok(Map::new().into()) };
    state.budget.spend(LOOKUP_STEPS)?;
    let [api_version, kind, namespace, name] = query.map(Str::to_string_lossy);
    let found = cluster.lookup(&api_version, &kind, &namespace, &name);
    Ok(found
        .map_err(|cause| UnlocatedError::new(ErrorKind::Lookup, cause))?
        .unwrap_or_else(|| Map::new().into()))
}
