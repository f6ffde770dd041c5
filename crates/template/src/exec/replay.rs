//! Giving a second render the random values and the time of the first, so that the two can be compared.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use super::RenderState;
use crate::error::UnlocatedError;
use crate::funcs::Function;
use crate::go::fmt;
use crate::{Str, Value};

/// The functions that answer the same arguments differently each time.
const VARYING: [&str; 19] = [
    "bcrypt",
    "encryptAES",
    "genCA",
    "genCAWithKey",
    "genPrivateKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
    "htpasswd",
    "now",
    "randAlpha",
    "randAlphaNum",
    "randAscii",
    "randBytes",
    "randInt",
    "randNumeric",
    "shuffle",
    "uuidv4",
];

/// The random values and times that renders have used. In all the renders that share a replay, the *n*th call that a
/// file makes to such a function, with the same arguments, has the same result.
#[derive(Default)]
pub struct Replay(RefCell<HashMap<Call, Vec<Value>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Call {
    file: String,
    function: &'static str,
    arguments: Vec<Str>,
}

impl Replay {
    /// The names of the functions whose results it holds.
    pub fn functions(&self) -> BTreeSet<&'static str> {
        self.0.borrow().keys().map(|call| call.function).collect()
    }
}

/// One render's position in a [`Replay`].
pub(super) struct ReplayCursor<'a> {
    replay: &'a Replay,
    pub(super) file: String,
    counts: RefCell<HashMap<Call, usize>>,
}

impl<'a> ReplayCursor<'a> {
    pub(super) fn of(replay: &'a Replay) -> Self {
        Self { replay, file: String::new(), counts: RefCell::default() }
    }

    /// The result that an earlier render had here, or else that of `compute`.
    #[cold]
    pub(super) fn call(
        &self,
        state: &RenderState<'_>,
        function: &Function,
        arguments: &[Value],
        compute: impl FnOnce() -> Result<Value, UnlocatedError>,
    ) -> Result<Value, UnlocatedError> {
        let Some(function) = VARYING.into_iter().find(|name| function.is_named(name.as_bytes())) else {
            return compute();
        };
        let arguments =
            arguments.iter().map(|argument| fmt::to_string(state, argument)).collect::<Result<_, _>>()?;
        let call = Call { file: self.file.clone(), function, arguments };
        let position =
            *self.counts.borrow_mut().entry(call.clone()).and_modify(|count| *count += 1).or_default();
        let mut calls = self.replay.0.borrow_mut();
        let results = calls.entry(call).or_default();
        if let Some(earlier) = results.get(position) {
            return Ok(earlier.clone());
        }
        compute().inspect(|result| results.push(result.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Dialect, Options, Renderer, Set, Template};

    fn render(replay: &Replay, source: &str) -> Vec<String> {
        let mut set = Set::new();
        set.add(&Template::parse("main", source, Dialect::Helm4).unwrap());
        let mut renderer = Renderer::new(&set, Options::default()).replaying(Some(replay));
        let text = String::from_utf8(renderer.render("main", &Value::Nil).unwrap()).unwrap();
        text.split('|').map(String::from).collect()
    }

    #[test]
    fn each_varying_name_is_a_function() {
        for name in VARYING {
            assert!(crate::funcs::find(name.as_bytes(), Dialect::Helm4).is_some(), "{name}");
        }
    }

    #[test]
    fn a_call_repeats_its_result_until_its_arguments_change() {
        let replay = Replay::default();
        let source = |dns_name: &str| {
            format!(
                "{{{{ randAlpha 20 }}}}|{{{{ randAlpha 20 }}}}|{{{{ now }}}}|{{{{ $ca := genCA `ca` 1 }}}}\
                 {{{{ $ca.Cert }}}}|{{{{ (genSignedCert `web` nil (list `{dns_name}`) 1 $ca).Cert }}}}"
            )
        };

        let first = render(&replay, &source("a"));
        let other = render(&replay, &format!("{{{{ $new := uuidv4 }}}}{}", source("b")));

        assert_ne!(first[0], first[1]);
        assert_eq!(first[..4], other[..4]);
        assert_ne!(first[4], other[4]);
        assert_eq!(render(&replay, &source("a")), first);
        assert_eq!(
            Vec::from_iter(replay.functions()),
            ["genCA", "genSignedCert", "now", "randAlpha", "uuidv4"]
        );
    }
}
