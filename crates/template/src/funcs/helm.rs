//! The functions through which Helm gives a template more than its own data.

use super::{Action, Function, Outcome, Role};
use crate::error::Fault;
use crate::exec::Host;
use crate::{ErrorKind, Map, Param, Str, Value};

/// A request to the cluster, so that a render makes at most 10,000 under the default limits.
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
    function!("lookup", |host: &Host, api_version: &Str, kind: &Str, namespace: &Str, name: &Str| {
        lookup(host, [api_version, kind, namespace, name])?
    }),
    // Helm turns name lookups off unless asked, and Windlass has no way to ask.
    function!("getHostByName", |_name: &Str| ""),
];

fn raise(message: &Str) -> Outcome {
    Err(Fault::new(ErrorKind::Raised, message.to_string_lossy()))
}

fn lookup(host: &Host<'_>, query: [&Str; 4]) -> Outcome {
    let Some(cluster) = host.lookup else { return Ok(Map::new().into()) };
    host.budget.spend(LOOKUP_STEPS)?;
    let [api_version, kind, namespace, name] = query.map(Str::to_string_lossy);
    let found = cluster.lookup(&api_version, &kind, &namespace, &name);
    Ok(found.map_err(|cause| Fault::new(ErrorKind::Lookup, cause))?.unwrap_or_else(|| Map::new().into()))
}
