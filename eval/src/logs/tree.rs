//! The branches of a transcript in which each entry names its parent. A rewind leaves one behind, and it was billed.

/// The path from a root to each leaf, the newest leaf first. Each of `parents` must be earlier than its child.
pub(super) fn branches(parents: &[Option<usize>]) -> impl Iterator<Item = Vec<usize>> {
    let mut is_leaf = vec![true; parents.len()];
    for &parent in parents.iter().flatten() {
        is_leaf[parent] = false;
    }
    let leaves = (0..parents.len()).rev().filter(move |&node| is_leaf[node]);
    leaves.map(|leaf| {
        let mut path: Vec<_> = std::iter::successors(Some(leaf), |&node| parents[node]).collect();
        path.reverse();
        path
    })
}
