//! Orders services by `dependsOn`, and finds dependency cycles.

use std::collections::HashMap;

use windlass_api::service_group::Service;

/// For each service's index, the indices of its dependencies. Unknown names are left out.
pub(crate) struct DependencyGraph(Vec<Vec<usize>>);

impl DependencyGraph {
    pub(crate) fn of(services: &[Service]) -> Self {
        let index: HashMap<_, _> =
            services.iter().enumerate().map(|(index, service)| (service.name(), index)).collect();
        let known = |service: &Service| {
            service.depends_on.iter().filter_map(|dependency| index.get(&*dependency.name).copied()).collect()
        };
        Self(services.iter().map(known).collect())
    }

    /// Each service's layer, which is one more than that of its deepest dependency. A service that is in a cycle,
    /// or depends on one, has no layer.
    pub(crate) fn layers(&self) -> Vec<Option<usize>> {
        let mut dependants = vec![Vec::new(); self.0.len()];
        for (service, dependencies) in self.0.iter().enumerate() {
            for &dependency in dependencies {
                dependants[dependency].push(service);
            }
        }
        let mut unmet: Vec<_> = self.0.iter().map(Vec::len).collect();
        let mut ready: Vec<_> = (0..self.0.len()).filter(|&service| unmet[service] == 0).collect();
        let mut layers = vec![None; self.0.len()];
        while let Some(service) = ready.pop() {
            let deepest = self.0[service].iter().filter_map(|&dependency| layers[dependency]).max();
            layers[service] = Some(deepest.map_or(0, |layer: usize| layer + 1));
            for &dependant in &dependants[service] {
                unmet[dependant] -= 1;
                ready.extend((unmet[dependant] == 0).then_some(dependant));
            }
        }
        layers
    }

    /// Finds cycles that have no service in common. Each is a path that ends where it starts.
    pub(crate) fn cycles(&self) -> Vec<Vec<usize>> {
        let layers = self.layers();
        let mut is_visited: Vec<_> = layers.iter().map(Option::is_some).collect();
        let mut cycles = Vec::new();
        for start in 0..self.0.len() {
            let mut path = Vec::new();
            let mut next = Some(start);
            while let Some(service) = next.filter(|&service| !is_visited[service]) {
                is_visited[service] = true;
                path.push(service);
                next = self.0[service].iter().copied().find(|&dependency| layers[dependency].is_none());
            }
            if let Some(first) = path.iter().position(|&service| Some(service) == next) {
                cycles.push([&path[first..], &path[first..=first]].concat());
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
        let graph = DependencyGraph(vec![vec![1, 2], vec![2], vec![], vec![]]);

        assert_eq!(graph.layers(), [2, 1, 0, 0].map(Some));
        assert!(graph.cycles().is_empty());
    }

    #[test]
    fn each_cycle_is_found_without_what_merely_leads_to_it() {
        let graph = DependencyGraph(vec![vec![1], vec![5, 2], vec![1], vec![3], vec![0], vec![]]);

        assert_eq!(graph.cycles(), [vec![1, 2, 1], vec![3, 3]]);
    }
}
