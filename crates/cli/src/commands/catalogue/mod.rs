//! The commands that read the catalogue or add to it. All that they do, they do with the caller's rights.

mod push;
mod search;
mod show;

pub(super) use self::push::Push;
pub(super) use self::search::Search;
pub(super) use self::show::Show;
