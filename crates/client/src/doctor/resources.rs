//! Resources that are stored and cannot be decoded.

use futures::future::join_all;
use windlass_api::decode;
use windlass_cluster::Object;

use super::CheckResult;
use crate::{Kind, Session};

/// How many resources the finding names.
const MAX_NAMED: usize = 3;

impl Session {
    /// `None` if all that the user may list here can be decoded. The other checks report what keeps a list from working.
    pub(super) async fn check_decoding(&self) -> Option<CheckResult> {
        let resources: Vec<_> = Kind::OURS.iter().filter_map(|kind| kind.resource()).collect();
        let lists = join_all(resources.iter().map(|resource| self.objects(resource, self.namespace()))).await;
        let mut problems = Vec::new();
        for (resource, objects) in resources.iter().zip(lists) {
            for object in objects.unwrap_or_default() {
                if let Err(error) = decode::check(&object) {
                    problems.push(format!("{}: {error}", resource.at(object.namespace(), object.name())));
                }
            }
        }
        if problems.len() > MAX_NAMED {
            let more = problems.split_off(MAX_NAMED).len();
            problems.push(format!("and {more} more"));
        }
        let hint =
            "correct or delete each: nothing is done for it until then, and no other resource is affected";
        (!problems.is_empty()).then(|| CheckResult::warning(problems.join("; "), hint))
    }
}
