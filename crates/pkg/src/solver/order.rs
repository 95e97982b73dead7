//! The order in which packages are decided: each before its dependencies.

use super::encoding::Problem;
use super::formula::Model;
use std::cmp::Reverse;

/// By vertex, the longest way to it from a root. A step that would close a cycle does not count.
pub fn depths(problem: &Problem<'_>) -> Vec<usize> {
    let (mut is_seen, mut finished) = (vec![false; problem.vertices.len()], Vec::new());
    let mut pending: Vec<_> = problem.roots.iter().rev().map(|&root| (root, false)).collect();
    while let Some((id, is_finished)) = pending.pop() {
        if is_finished {
            finished.push(id);
        } else if !std::mem::replace(&mut is_seen[id], true) {
            let mut followers = Vec::from_iter(&problem.vertices[id].followers);
            followers.sort_by_key(|&&it| Reverse(&problem.vertices[it].name));
            pending.push((id, true));
            pending.extend(followers.into_iter().map(|&it| (it, false)));
        }
    }
    let mut depths: Vec<_> = is_seen.iter().map(|&it| if it { 0 } else { usize::MAX }).collect();
    for &id in finished.iter().rev() {
        is_seen[id] = false;
        for &follower in problem.vertices[id].followers.iter().filter(|&&it| is_seen[it]) {
            depths[follower] = depths[follower].max(depths[id] + 1);
        }
    }
    depths
}

/// Records the model's dependencies in the order. Returns whether one was decided too early.
pub fn learn(problem: &mut Problem<'_>, model: &Model) -> bool {
    let (depths, mut pairs) = (depths(problem), Vec::new());
    for (id, vertex) in problem.vertices.iter().enumerate() {
        for link in vertex.links.iter().filter(|link| model.holds(link.is_active)) {
            // The packages that the condition mentions must be decided before the dependency.
            let watched = link.reaches.iter().map(|&it| problem.reaches[it].to);
            let watched = watched
                .filter(|it| *it != link.to && !problem.vertices[link.to].followers.contains(it));
            pairs.extend(watched.chain([id]).map(|first| (first, link.to)));
        }
    }
    pairs.retain(|&(first, second)| problem.vertices[first].followers.insert(second));
    pairs
        .iter()
        .any(|&(first, second)| depths[first] >= depths[second] || depths[second] == usize::MAX)
}
