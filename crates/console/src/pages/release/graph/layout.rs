//! Lays out a dependency graph in columns, with each node to the right of all its dependencies.

/// The limit on lanes, which are the cells reserved for edges that cross a column. Further edges are drawn straight.
const MAX_LANES: usize = 2000;

/// A position in the grid. Rows are counted in halves, so that a short column can be centred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cell {
    pub(super) column: usize,
    pub(super) half_row: usize,
}

pub(super) struct Layout {
    pub(super) nodes: Vec<Cell>,
    /// For each edge, the cells from its dependency to its dependant. The cells in between hold no node.
    pub(super) routes: Vec<Vec<Cell>>,
    pub(super) columns: usize,
    pub(super) rows: usize,
}

/// Lays out `count` nodes, with `edges` from a dependency to its dependant.
pub(super) fn lay_out(count: usize, edges: &[(usize, usize)]) -> Layout {
    // A slot is a node, or a lane that one dependency's edges share through a column.
    let mut column_of = columns(count, edges);
    let mut before = vec![Vec::new(); count];
    let mut lanes = std::collections::HashMap::new();
    let mut routes = Vec::new();
    for &(from, to) in edges {
        let mut route = vec![from];
        if lanes.len() < MAX_LANES {
            for column in column_of[from] + 1..column_of[to] {
                let lane = *lanes.entry((from, column)).or_insert_with(|| {
                    column_of.push(column);
                    before.push(route.last().copied().into_iter().collect());
                    column_of.len() - 1
                });
                route.push(lane);
            }
        }
        before[to].extend(route.last());
        route.push(to);
        routes.push(route);
    }

    let mut grid = vec![Vec::new(); column_of.iter().max().map_or(0, |last| last + 1)];
    for (slot, &column) in column_of.iter().enumerate() {
        grid[column].push(slot);
    }
    let rows = grid.iter().map(Vec::len).max().unwrap_or(0);
    let mut cells = vec![Cell::default(); column_of.len()];
    for (column, slots) in grid.iter_mut().enumerate() {
        // Sorting slots by the average row of their predecessors keeps edge crossings low.
        slots.sort_by_cached_key(|&slot| {
            (before[slot].iter().map(|&predecessor| cells[predecessor].half_row * 16).sum::<usize>())
                .checked_div(before[slot].len())
        });
        for (row, &slot) in slots.iter().enumerate() {
            cells[slot] = Cell { column, half_row: rows - slots.len() + 2 * row };
        }
    }
    let routes = routes.iter().map(|route| route.iter().map(|&slot| cells[slot]).collect()).collect();
    cells.truncate(count);
    Layout { nodes: cells, routes, columns: grid.len(), rows }
}

/// Returns each node's column, which is the length of its longest path from a root. A spec may contain a cycle, whose
/// nodes stay where their other edges put them.
fn columns(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let mut awaited = vec![0; count];
    let mut dependants = vec![Vec::new(); count];
    for &(from, to) in edges {
        awaited[to] += 1;
        dependants[from].push(to);
    }
    let mut columns = vec![0; count];
    let mut placed: Vec<_> = (0..count).filter(|&node| awaited[node] == 0).collect();
    while let Some(from) = placed.pop() {
        for &to in &dependants[from] {
            columns[to] = columns[to].max(columns[from] + 1);
            awaited[to] -= 1;
            if awaited[to] == 0 {
                placed.push(to);
            }
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edge_that_skips_a_column_goes_around_its_nodes() {
        let layout = lay_out(3, &[(0, 1), (1, 2), (0, 2)]);

        assert_eq!(layout.nodes.iter().map(|cell| cell.column).collect::<Vec<_>>(), [0, 1, 2]);
        let [_, lane, _] = layout.routes[2][..] else { panic!("{:?}", layout.routes) };
        assert!(lane.column == 1 && lane.half_row.abs_diff(layout.nodes[1].half_row) >= 2);
    }

    #[test]
    fn two_chains_do_not_cross() {
        let nodes = lay_out(4, &[(0, 3), (1, 2)]).nodes;

        assert_eq!((nodes[0].half_row, nodes[1].half_row), (nodes[3].half_row, nodes[2].half_row));
    }

    #[test]
    fn the_nodes_of_a_cycle_still_get_places_of_their_own() {
        let nodes = lay_out(3, &[(0, 1), (1, 0), (2, 2)]).nodes;

        assert_eq!(
            nodes.iter().map(|cell| cell.half_row).collect::<std::collections::BTreeSet<_>>().len(),
            3
        );
    }
}
