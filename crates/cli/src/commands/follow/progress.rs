//! Showing work under way: a live tree on a terminal, and a line for each change elsewhere.

use std::collections::HashMap;
use std::time::Instant;

use windlass_api::Reason;
use windlass_client::{Readiness, Sight, Standing, Status};

use super::Followed;
use crate::terminal::tree::{self, Detail};
use crate::terminal::{self, Live, Styled};

/// Past this many, a live view has only a line for each.
const MOST_TREES: usize = 3;

pub(super) enum Progress {
    Tree(Live),
    Lines {
        started: Instant,
        /// The last that was said of each resource and object.
        said: HashMap<String, String>,
    },
}

impl Progress {
    pub(super) fn start() -> Self {
        Live::start()
            .map_or_else(|| Self::Lines { started: Instant::now(), said: HashMap::new() }, Self::Tree)
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Tree(_))
    }

    pub(super) fn show(&mut self, pending: &[Followed]) {
        match self {
            Self::Tree(live) => live.show(&trees(pending)),
            Self::Lines { started, said } => {
                let eventful = pending.iter().filter(|it| !it.has_ended() || it.errand.has_new_revision());
                for (what, state) in eventful.filter_map(|it| it.sight.as_ref()).flat_map(states) {
                    if said.get(&what) != Some(&state) {
                        terminal::say(format_args!("[{:>3}s] {what}: {state}", started.elapsed().as_secs()));
                        said.insert(what, state);
                    }
                }
            }
        }
    }

    /// Makes room for lines that stay.
    pub(super) fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        match self {
            Self::Tree(live) => live.above(write),
            Self::Lines { .. } => write(),
        }
    }
}

fn trees(pending: &[Followed]) -> Styled {
    let statuses: Vec<_> = pending.iter().filter_map(|it| Some(&it.sight.as_ref()?.status)).collect();
    let mut view = Styled::new();
    for status in &statuses {
        view.append(&tree::headline(Standing::Progressing, &status.summary, activity(status)));
        if statuses.len() <= MOST_TREES {
            view.append(&tree::branches(status, Detail::Glance));
        }
    }
    view
}

/// What is going on, in one line. Until the operator has taken up a request, its last word is old news.
fn activity(status: &Status) -> &str {
    let testing = status.remarks.iter().find(|remark| remark.reason == Reason::Testing.to_string());
    match (testing, status.summary.standing) {
        (Some(testing), _) => terminal::brief(&testing.message),
        (None, Standing::Ready | Standing::Held | Standing::Suspended) => "waiting for the operator",
        // An object that is waited for has a line of its own.
        (None, Standing::Progressing)
            if status.objects.iter().any(|it| it.readiness == Readiness::Waiting) =>
        {
            terminal::brief(&status.summary.message).split(": waiting for ").next().unwrap_or_default()
        }
        (None, _) => terminal::brief(&status.summary.message),
    }
}

/// What there is to say of a resource and of each of its objects.
fn states(Sight { status, verdict }: &Sight) -> Vec<(String, String)> {
    let own = verdict.is_none().then(|| (tree::title(&status.summary), activity(status).to_owned()));
    let objects = status.objects.iter().filter(|it| it.readiness != Readiness::Missing).map(|object| {
        let slash = if object.namespace.is_empty() { "" } else { "/" };
        (
            format!("{} {}{slash}{}", object.kind, object.namespace, object.name),
            tree::state_of(object).replace('\n', " "),
        )
    });
    own.into_iter().chain(objects).collect()
}
