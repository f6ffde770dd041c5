//! The order that `dependsOn` gives, and the cycles that prevent one.

use std::collections::HashMap;

use windlass_api::service_group::Service;

/// Services as indices, with each one's dependencies. Unknown names are left out.
pub(crate) struct Graph(Vec<Vec<usize>>);

impl Graph {
    pub(crate) fn of(services: &[Service]) -> Self {
        let index: HashMap<_, _> = services.iter().enumerate().map(|(at, it)| (it.name(), at)).collect();
        let known =
            |it: &Service| it.depends_on.iter().filter_map(|it| index.get(&*it.name).copied()).collect();
        Self(services.iter().map(known).collect())
    }

    /// Each service's layer: one more than its deepest dependency's. One in or behind a cycle has none.
    pub(crate) fn layers(&self) -> Vec<Option<usize>> {
        let mut dependants = vec![Vec::new(); self.0.len()];
        for (service, dependencies) in self.0.iter().enumerate() {
            for &dependency in dependencies {
                dependants[dependency].push(service);
            }
        }
        let mut awaited: Vec<_> = self.0.iter().map(Vec::len).collect();
        let mut free: Vec<_> = (0..self.0.len()).filter(|&service| awaited[service] == 0).collect();
        let mut layers = vec![None; self.0.len()];
        while let Some(service) = free.pop() {
            let deepest = self.0[service].iter().filter_map(|&dependency| layers[dependency]).max();
            layers[service] = Some(deepest.map_or(0, |layer: usize| layer + 1));
            for &dependant in &dependants[service] {
                awaited[dependant] -= 1;
                free.extend((awaited[dependant] == 0).then_some(dependant));
            }
        }
        layers
    }

    /// Cycles that share no service, each as a path that ends where it starts.
    pub(crate) fn cycles(&self) -> Vec<Vec<usize>> {
        let layers = self.layers();
        let mut is_settled: Vec<_> = layers.iter().map(Option::is_some).collect();
        let mut cycles = Vec::new();
        for start in 0..self.0.len() {
            let mut path = Vec::new();
            let mut next = Some(start);
            while let Some(service) = next.filter(|&service| !is_settled[service]) {
                is_settled[service] = true;
                path.push(service);
                next = self.0[service].iter().copied().find(|&dependency| layers[dependency].is_none());
            }
            if let Some(at) = path.iter().position(|&service| Some(service) == next) {
                cycles.push([&path[at..], &path[at..=at]].concat());
            }
        }
        cycles
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_lies_one_layer_below_its_deepest_dependency() {
        let graph = Graph(vec![vec![1, 2], vec![2], vec![], vec![]]);

        assert_eq!(graph.layers(), [2, 1, 0, 0].map(Some));
        assert!(graph.cycles().is_empty());
    }

    #[test]
    fn each_cycle_is_found_without_what_merely_leads_to_it() {
        let graph = Graph(vec![vec![1], vec![5, 2], vec![1], vec![3], vec![0], vec![]]);

        assert_eq!(graph.cycles(), [vec![1, 2, 1], vec![3, 3]]);
    }
}
