//! The engine's messages advise on fields of a Release, which an instance does not have.

/// These must match the engine's words.
const FIXED: [&str; 3] = [
    " (to adopt it, set takeOwnership)",
    " (to leave it, see drift.ignore)",
    "\nto uninstall without hooks, set skipHooks",
];
/// This one goes on with a kind, up to its closing bracket.
const TO_RECREATE: &str = " (to replace it, add ";

pub(crate) fn without_release_advice(message: &str) -> String {
    let mut message = FIXED.iter().fold(message.to_owned(), |text, advice| text.replace(advice, ""));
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
        let message = "a (to replace it, add Job to recreate); b (to adopt it, set takeOwnership); \
                       c (pre-delete hook) (to replace it, add Service to recreate)";

        assert_eq!(without_release_advice(message), "a; b; c (pre-delete hook)");
    }
}
