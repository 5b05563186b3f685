//! The choice among cuDNN's convolution algorithms. It never goes by timing, so a run can be repeated.

use super::driver::{Problem, Rounding, Unknown};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Direct,
    Winograd,
    /// Direct, but its sums have no fixed order.
    Atomic,
}

/// The algorithms that may be used, by their numbers in `cudnn_cnn.h`. The Fourier ones are left out.
fn known(unknown: Unknown) -> &'static [(i32, Kind)] {
    use Kind::{Atomic, Direct, Winograd};
    match unknown {
        Unknown::Output => &[(1, Direct), (0, Direct), (2, Direct), (6, Winograd), (7, Winograd)],
        Unknown::Input => &[(1, Direct), (4, Winograd), (5, Winograd), (0, Atomic)],
        Unknown::Weights => &[(1, Direct), (5, Winograd), (0, Atomic), (3, Atomic)],
    }
}

/// An algorithm and its workspace in bytes: the first of cuDNN's `ranking` that rounds as it must, is
/// repeatable and fits. `workspace` is `None` for one that cannot do the problem.
pub(super) fn choose(
    problem: &Problem,
    ranking: &[i32],
    mut workspace: impl FnMut(i32) -> Option<usize>,
) -> Option<(i32, usize)> {
    let images = problem.rows * (problem.geometry.input.size() + problem.geometry.output.size());
    let most_bytes = (256 << 20) + 6 * images * size_of::<f32>();
    let mut candidates = known(problem.unknown).to_vec();
    candidates.retain(|&(_, kind)| kind != Kind::Winograd || problem.rounding != Rounding::Direct);
    let rank = |algorithm| ranking.iter().position(|&ranked| ranked == algorithm).unwrap_or(usize::MAX);
    candidates.sort_by_key(|&(algorithm, kind)| (kind == Kind::Atomic, rank(algorithm)));
    candidates.into_iter().find_map(|(algorithm, _)| {
        Some((algorithm, workspace(algorithm).filter(|&bytes| bytes <= most_bytes)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Geometry, Shape, Window};

    fn problem(unknown: Unknown, rounding: Rounding) -> Problem {
        let geometry = Geometry::new(Shape::new(4, 8, 8), Window::tiling(2), 4).unwrap();
        Problem { unknown, rounding, rows: 2, geometry }
    }

    #[test]
    fn exact_masks_get_neither_winograd_nor_fourier() {
        let chosen = |rounding| choose(&problem(Unknown::Output, rounding), &[4, 7, 0, 1], |_| Some(8));
        assert_eq!(chosen(Rounding::Direct), Some((0, 8)));
        assert_eq!(chosen(Rounding::Float32), Some((7, 8)));
    }

    #[test]
    fn atomic_sums_are_the_last_resort() {
        let weights = problem(Unknown::Weights, Rounding::Tf32);
        assert_eq!(choose(&weights, &[0, 3, 1], |_| Some(0)), Some((1, 0)));
        let only_atomic_ones_fit = |algorithm| Some(if [0, 3].contains(&algorithm) { 0 } else { 1 << 40 });
        assert_eq!(choose(&weights, &[1, 3, 0], only_atomic_ones_fit), Some((3, 0)));
        assert_eq!(choose(&weights, &[1, 3, 0], |_| None), None);
    }
}
