//! The annotations that people set, and the marks that Windlass adds.
//!
//! What people ask for by annotation is not spec, so it survives a re-apply from Git and never changes who acts.

use std::collections::BTreeMap;

/// `"true"` on a resource: nothing is done for it, and deleting it leaves its workloads in place.
pub const SUSPEND: &str = "windlass.dev/suspend";
/// Any new value: try again now, whatever failed.
pub const RETRY: &str = "windlass.dev/retry";
/// A revision number or `previous`, optionally followed by `@` and any text that makes the value new.
pub const ROLLBACK: &str = "windlass.dev/rollback";
/// Any new value, on a Repository: sync it.
pub const SYNC: &str = "windlass.dev/sync";
/// Any new value: run the chart's tests.
pub const TEST: &str = "windlass.dev/test";
/// The digest of the held plan to release. Setting it needs the RBAC verb `approve`.
pub const APPROVE: &str = "windlass.dev/approve";
/// Any new value: delete what the release has retained. A value that starts with `list:` names one list by its
/// digest, and does nothing if the list has changed.
pub const PRUNE: &str = "windlass.dev/prune";
/// The label of a Secret that a command or the console made for a resource. Its value is what the Secret is for.
pub const PURPOSE: &str = "windlass.dev/purpose";
/// Set by `windlass apply` while it stores a Release's inputs. No revision starts until it is removed.
pub const APPLYING: &str = "windlass.dev/applying";
/// How a value of [`RETRY`] starts if a command only says that it has stored all inputs, and no person asks to retry.
pub const INPUTS_STORED: &str = "stored@";
/// `"true"` on a Namespace: releases in it, or aimed at it, are left alone.
pub const PAUSE: &str = "windlass.dev/pause";
/// `"true"` on the operator's own Namespace: every release is left alone.
pub const PAUSE_ALL: &str = "windlass.dev/pause-all";
/// The copy of a file that client-side `kubectl apply` keeps on an object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A label on the objects and records of a ChartOperator's instance: the instance's kind.
pub const INSTANCE_KIND: &str = "windlass.dev/instance-kind";

/// A label on a ChartOperator's instance, by which an admission policy selects it.
pub const INSTANCE: &str = "windlass.dev/instance";

/// The user whom a resource acts as, recorded at admission.
pub const REQUESTER: &str = "windlass.dev/requester";
/// The requester's groups, one to a line.
pub const REQUESTER_GROUPS: &str = "windlass.dev/requester-groups";
/// The requester's extra attributes, one `key value` pair to a line.
pub const REQUESTER_EXTRA: &str = "windlass.dev/requester-extra";

/// Whether a switch such as [`SUSPEND`] is on. Only a clear "no" turns it off: a misspelt attempt to
/// stop the operator must not leave it running.
pub fn is_on(annotations: &BTreeMap<String, String>, switch: &str) -> bool {
    annotations.get(switch).is_some_and(|value| {
        !["false", "no", "off", "0", ""].iter().any(|no| value.trim().eq_ignore_ascii_case(no))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_is_on_unless_it_is_absent_or_clearly_off() {
        let set_to = |value: &str| is_on(&[(SUSPEND.to_owned(), value.to_owned())].into(), SUSPEND);

        assert!(["true", "True", "yes", "until Monday"].into_iter().all(set_to));
        assert!(!["false", "False ", "no", ""].into_iter().any(set_to));
        assert!(!is_on(&BTreeMap::new(), SUSPEND));
    }
}
