//! A small convolution's exact norm, from the Gram matrix on its shorter side.

use lip_autodiff::Geometry;
use nalgebra::DMatrix;

use super::tap_matrix;

pub(super) fn norm(geometry: Geometry, weights: &[f64]) -> f64 {
    // The operator A is a grid of blocks, one for each link. Turn it so that AAᵀ is the smaller product.
    let turned = geometry.input.size() < geometry.output.size();
    let (short, long) =
        if turned { (geometry.input, geometry.output) } else { (geometry.output, geometry.input) };
    let block = |tap| {
        let matrix = tap_matrix(geometry, weights, tap);
        if turned { matrix.transpose() } else { matrix }
    };
    let blocks: Vec<_> = (0..geometry.window.taps()).map(block).collect();
    let mut by_long_pixel = vec![Vec::new(); long.pixels()];
    for link in geometry.links() {
        let (short_pixel, long_pixel) =
            if turned { (link.input, link.output) } else { (link.output, link.input) };
        by_long_pixel[long_pixel].push((short_pixel * short.channels, &blocks[link.tap]));
    }
    let mut gram = DMatrix::zeros(short.size(), short.size());
    for blocks in &by_long_pixel {
        for &(column, right) in blocks {
            let right = right.transpose();
            for &(row, left) in blocks {
                gram.view_mut((row, column), (short.channels, short.channels)).gemm(1.0, left, &right, 1.0);
            }
        }
    }
    gram.symmetric_eigenvalues().max().max(0.0).sqrt()
}
