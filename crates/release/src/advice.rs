//! The parts of messages that advise on a field of a Release, and their removal for owners that have no such field.

pub(crate) const TO_ADOPT: &str = " (to adopt it, set takeOwnership)";
pub(crate) const TO_IGNORE_DRIFT: &str = " (to leave it, see drift.ignore)";
pub(crate) const TO_SKIP_HOOKS: &str = "\nto uninstall without hooks, set skipHooks";
pub(crate) const TO_SKIP_WAIT: &str = " (if the objects need the hook, set wait: false)";
/// This advice continues with a kind, and ends at its closing bracket.
const TO_RECREATE: &str = " (to replace it, add ";

pub(crate) fn to_recreate(kind: &str) -> String {
    format!("{TO_RECREATE}{kind} to recreate)")
}

/// Removes the advice on the fields of a Release from one of the engine's messages.
pub fn without_release_advice(message: &str) -> String {
    let mut message = message.to_owned();
    for advice in [TO_ADOPT, TO_IGNORE_DRIFT, TO_SKIP_HOOKS, TO_SKIP_WAIT] {
        message = message.replace(advice, "");
    }
    while let Some((before, rest)) = message.split_once(TO_RECREATE)
        && let Some((_, after)) = rest.split_once(')')
    {
        message = format!("{before}{after}");
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_of_advice_goes_and_other_brackets_stay() {
        let [job, service] = ["Job", "Service"].map(to_recreate);
        let message =
            format!("a{job}; b{TO_ADOPT}{TO_IGNORE_DRIFT}; c (pre-delete hook){service}{TO_SKIP_HOOKS}");

        assert_eq!(without_release_advice(&message), "a; b; c (pre-delete hook)");
    }
}
