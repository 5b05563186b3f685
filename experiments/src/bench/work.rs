//! Counting arithmetic, and doing nothing else, to set a timing beside the processor's peak.

use std::hint::black_box;

use lip_autodiff::{Geometry, Graph, Operation};
use lip_curvature::LipschitzMethod;
use pulp::{Simd, WithSimd};

use super::Job;

/// The operations of a job's convolutions and dense layers, if they were all direct. `None` for an iteration.
pub(super) fn per_sample(graph: &Graph, job: Job) -> Option<f64> {
    let classes = graph.output_count();
    // Multiplications by each layer, and by one that reads the input, which has no tangent and needs no cotangent.
    let (usual, first) = match job {
        Job::Evaluate => (1, 1),
        Job::Train | Job::Sweep => (3, 2),
        Job::Lipschitz if classes > LipschitzMethod::MOST_CLASSES_FOR_EXACT => return None,
        Job::Lipschitz => (1 + classes, 1 + classes),
        Job::Hvp => (8, 3),
        Job::Noise => (5, 3),
        Job::Trace => (1 + 2 * classes, 1 + classes),
    };
    let layers = graph.terms().filter_map(|term| {
        let Operation::Affine(layer) = term.operation else { return None };
        let geometry @ Geometry { input, output, .. } = graph.layers()[layer].geometry;
        let passes = if term.input == 0 { first } else { usual };
        Some(2.0 * (passes * geometry.links().count()) as f64 * (input.channels * output.channels) as f64)
    });
    Some(layers.sum())
}

/// Keeps every thread busy with multiply-adds on registers for a few milliseconds, and counts the operations.
pub(super) fn at_peak() -> f64 {
    rayon::broadcast(|_| pulp::Arch::new().dispatch(MultiplyAdds)).iter().sum()
}

struct MultiplyAdds;

impl WithSimd for MultiplyAdds {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        /// Enough independent sums to hide the instruction's latency.
        const SUMS: usize = 12;
        const ROUNDS: usize = 1 << 22;
        let half = simd.splat_f32s(black_box(0.5));
        let mut sums = black_box([half; SUMS]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, half, half);
            }
        }
        black_box(sums);
        (2 * ROUNDS * SUMS * S::F32_LANES) as f64
    }
}
