//! What a user can see and do with their own kubeconfig. The commands and the console share it, and it prints nothing.
//!
//! ```text
//! Cluster ─► Session ─┬─ list ─────────────► Summary
//!                     ├─ find ─► Subject ─┬─► Status, Event, history, Comparison, held plan
//!                     │                   └─ ask, delete ─► Errand ─ look ─► Verdict
//! files ─► Document ──┼─ apply ─► Applied ─────────────────┘
//!                     ├─ plan ──► Plan
//!                     ├─ adoptions ─► Adoption
//!                     └─ examine ─► Finding
//! two sets of files ─► offline::compare ─► Difference
//! ```
//!
//! Everything is done with the user's rights, and secrets are masked in every result. Text in a result may come from a
//! chart or a cluster, so a front end must escape it.

mod adopt;
mod advice;
mod aftermath;
mod apply;
mod ask;
pub mod catalogue;
mod charts;
mod doctor;
mod errand;
mod error;
pub mod files;
mod find;
mod history;
mod lines;
mod member;
pub mod offline;
mod plan;
mod requester;
pub mod secrets;
mod session;
mod spelling;
mod status;
mod subject;
mod summary;

pub use windlass_release::{
    Changes, Comparison, FieldChange, ObjectChange, ObjectReport, PlannedAction, PodReport, Preview,
    Readiness, SecretValues, Secrets, Verb,
};

pub use self::adopt::{Adoption, AdoptionTerms};
pub use self::apply::{Applied, Effect};
pub use self::ask::Ask;
pub use self::charts::Upload;
pub use self::doctor::{Checkup, Finding, Health};
pub use self::errand::{Demand, Sight, Verdict, Waiter};
pub use self::error::{Error, ErrorKind};
pub use self::history::{Held, Revision};
pub use self::lines::{Line, Mark, lines};
pub use self::plan::{Beside, Plan, ReleasePlan};
pub use self::session::Session;
pub use self::spelling::nearest;
pub use self::status::{Event, Remark, Status};
pub use self::subject::{Kind, Subject};
pub use self::summary::{Standing, Summary};

/// The field manager of what the user writes.
const MANAGER: &str = "windlass-cli";
