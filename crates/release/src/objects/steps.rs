//! The steps of a manifest, read from its annotations.

use std::collections::HashMap;
use std::ops::Range;

use windlass_api::{Reason, ReconcileError};
use windlass_bundle::step::{AFTER, Edge, FACTS, Milestone, STEP};
use windlass_cluster::{Address, Object};

use super::Target;

/// A workload and the objects around it.
#[derive(Clone)]
pub(crate) struct StepLayout {
    pub(crate) name: String,
    /// The earlier steps that this one waits for, by index, each with the milestone that it must reach.
    pub(crate) after: Vec<(usize, Milestone)>,
    /// Its objects among the manifest's targets.
    pub(crate) targets: Range<usize>,
    pub(crate) workload: Address,
    pub(crate) facts: String,
}

/// Reads the steps. The objects that are part of no step come first. Each step's objects follow together, after all the
/// steps that it waits for.
pub(super) fn lay_out(targets: &[Target]) -> Result<Vec<StepLayout>, ReconcileError> {
    let mut steps = Vec::new();
    let mut earlier = HashMap::new();
    let mut end = 0;
    for chunk in targets.chunk_by(|a, b| a.body.annotation(STEP) == b.body.annotation(STEP)) {
        let start = end;
        end += chunk.len();
        let invalid = |problem| {
            ReconcileError::terminal(Reason::InvalidManifest, format!("{}: {problem}", chunk[0].address))
        };
        let Some(name) = chunk[0].body.annotation(STEP) else {
            if start == 0 {
                continue;
            }
            return Err(invalid("it is of no step, and follows one"));
        };
        let (workload, edges) = chunk
            .iter()
            .find_map(|target| Some((target, Edge::split(target.body.annotation(AFTER)?)?)))
            .ok_or_else(|| invalid("its step has no workload"))?;
        let after = edges.iter().map(|edge| Some((*earlier.get(&*edge.step)?, edge.until)));
        let after =
            after.collect::<Option<_>>().ok_or_else(|| invalid("its step waits for no earlier one"))?;
        earlier.insert(name, steps.len());
        steps.push(StepLayout {
            name: name.to_owned(),
            after,
            targets: start..end,
            workload: workload.address.clone(),
            facts: workload.body.annotation(FACTS).unwrap_or_default().to_owned(),
        });
    }
    Ok(steps)
}
