//! The heart of the engine: what is observed in, one action out.

use std::time::Duration;

/// All that the next action depends on.
#[derive(Clone, Debug)]
pub(crate) struct ObservedState {
    pub(crate) newest: Newest,
    pub(crate) inputs: SyncStatus,
    pub(crate) rollback_asked: bool,
    pub(crate) test_asked: bool,
    pub(crate) prune_asked: bool,
}

/// The release's newest record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Newest {
    /// There is none.
    Missing,
    /// That of the deployed revision has been deleted, and the objects are still there.
    Deleted { may_upgrade: bool },
    /// It belongs to this other resource.
    Claimed(String),
    /// Another writer has not finished it, and has this long left.
    Busy(Duration),
    /// We did not write it, or it has been changed since.
    Foreign { may_take_over: bool },
    /// Ours, and being rolled out.
    Pending,
    /// Ours, and its roll-out has ended, but the state does not say so yet.
    Ended,
    /// Ours, and it succeeded.
    Deployed,
    /// Ours, and it failed.
    Failed { roll_back: bool },
}

/// What the inputs call for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncStatus {
    /// The newest revision answers them.
    Met,
    /// They have not been tried.
    New,
    /// They failed, and it is time to try again.
    Due,
    /// They cannot be had, have failed, or wait for something.
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Write nothing: the name is this other resource's.
    NameConflict(String),
    /// Write nothing for up to this long.
    WaitForLock(Duration),
    /// Make the newest record ours, if it matches.
    TakeOver,
    /// Write the deployed revision's record again, if the inputs render to what is live.
    RestoreRecord,
    /// Delete what is retained.
    Prune,
    /// Render the inputs and start a revision.
    Change,
    /// Start a revision that restores the one that a person named.
    RollBackAsAsked,
    /// Start a revision that restores the last good one or, with none, remove what the install made.
    Recover,
    /// Carry the pending revision forward.
    RollOut,
    /// Bring the state up to the ended revision.
    Conclude,
    /// Run the chart's tests.
    Test,
    /// Look for drift.
    Maintain,
    /// Say why nothing can be done.
    Rest,
}

pub(crate) fn decide(situation: ObservedState) -> Action {
    use SyncStatus::{Due, New};
    match (situation.newest, situation.inputs) {
        (Newest::Claimed(owner), _) => Action::NameConflict(owner),
        (Newest::Busy(patience), _) => Action::WaitForLock(patience),
        // This comes first, so that a request deletes nothing that was retained after it was made.
        _ if situation.prune_asked => Action::Prune,
        (Newest::Ended, _) => Action::Conclude,
        _ if situation.rollback_asked => Action::RollBackAsAsked,
        (Newest::Foreign { may_take_over: true }, New | Due) => Action::TakeOver,
        (Newest::Deleted { may_upgrade: false }, New | Due) => Action::RestoreRecord,
        // A correction waits neither for a doomed revision nor for its rollback. A mere retry does.
        (Newest::Pending | Newest::Failed { .. }, New) => Action::Change,
        (Newest::Pending, _) => Action::RollOut,
        (Newest::Failed { roll_back: true }, _) => Action::Recover,
        (_, New | Due) => Action::Change,
        (Newest::Deployed, _) if situation.test_asked => Action::Test,
        (Newest::Deployed, _) => Action::Maintain,
        (Newest::Missing | Newest::Deleted { .. } | Newest::Foreign { .. } | Newest::Failed { .. }, _) => {
            Action::Rest
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::SyncStatus::*;
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn row(newest: &Newest, rollback_asked: bool, test_asked: bool) -> [Action; 4] {
        [Met, New, Due, Blocked].map(|inputs| {
            decide(ObservedState {
                newest: newest.clone(),
                inputs,
                rollback_asked,
                test_asked,
                prune_asked: false,
            })
        })
    }

    #[test]
    fn each_situation_has_its_action() {
        #[rustfmt::skip]
        let table = [
            //                                          Met       New       Due       Blocked
            (Newest::Missing,                          [Rest,     Change,   Change,   Rest]),
            (Newest::Deleted { may_upgrade: false },   [Rest, RestoreRecord, RestoreRecord, Rest]),
            (Newest::Deleted { may_upgrade: true },    [Rest,     Change,   Change,   Rest]),
            (Newest::Foreign { may_take_over: true },  [Rest,     TakeOver, TakeOver, Rest]),
            (Newest::Foreign { may_take_over: false }, [Rest,     Change,   Change,   Rest]),
            (Newest::Pending,                          [RollOut,  Change,   RollOut,  RollOut]),
            (Newest::Ended,                            [Conclude, Conclude, Conclude, Conclude]),
            (Newest::Deployed,                         [Maintain, Change,   Change,   Maintain]),
            (Newest::Failed { roll_back: true },       [Recover,  Change,   Recover,  Recover]),
            (Newest::Failed { roll_back: false },      [Rest,     Change,   Change,   Rest]),
        ];
        for (newest, actions) in table {
            assert_eq!(row(&newest, false, false), actions, "{newest:?}");
        }
    }

    #[test]
    fn nothing_is_done_beside_another_writer_whatever_is_asked() {
        assert!(row(&Newest::Busy(MINUTE), true, true).iter().all(|it| *it == WaitForLock(MINUTE)));
        assert!(
            row(&Newest::Claimed("x".into()), true, true).iter().all(|it| *it == NameConflict("x".into()))
        );
    }

    #[test]
    fn a_rollback_cuts_in_and_tests_wait_their_turn() {
        assert!(row(&Newest::Pending, true, true).iter().all(|it| *it == RollBackAsAsked));
        assert_eq!(row(&Newest::Pending, false, true), [RollOut, Change, RollOut, RollOut]);
        assert_eq!(row(&Newest::Deployed, false, true), [Test, Change, Change, Test]);
    }
}
