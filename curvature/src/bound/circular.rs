//! An upper bound on a convolution's norm, from a circular convolution that contains it.
//!
//! On a torus of at least n + 2·padding pixels a side, the zero-padded convolution is a submatrix of the
//! circular one. Splitting the input into stride² phases makes that a convolution of stride 1, which the
//! Fourier transform turns into one small matrix for each frequency.

use std::f64::consts::TAU;

use lip_autodiff::Geometry;
use nalgebra::{Complex, DMatrix};
use rayon::prelude::*;

use super::tap_matrix;

pub(super) fn norm(geometry: Geometry, weights: &[f64]) -> f64 {
    let Geometry { input, output, window, .. } = geometry;
    let stride = window.stride;
    let side = |size: usize| (size + 2 * window.padding).div_ceil(stride);
    let (rows, columns) = (side(input.height), side(input.width));
    let (phases_down, phases_across) = (stride.min(window.height), stride.min(window.width));
    let taps: Vec<_> = (0..window.taps()).map(|tap| tap_matrix(geometry, weights, tap)).collect();

    let squared_norm = |frequency: usize| {
        let (down, across) =
            ((frequency % rows) as f64 / rows as f64, (frequency / rows) as f64 / columns as f64);
        let mut real = DMatrix::<f64>::zeros(output.channels, phases_down * phases_across * input.channels);
        let mut imaginary = real.clone();
        for (tap, matrix) in taps.iter().enumerate() {
            let (row, column) = (tap / window.width, tap % window.width);
            let first = (row % stride * phases_across + column % stride) * input.channels;
            let (sin, cos) =
                (TAU * (down * (row / stride) as f64 + across * (column / stride) as f64)).sin_cos();
            real.columns_mut(first, input.channels).zip_apply(matrix, |sum, weight| *sum += cos * weight);
            imaginary
                .columns_mut(first, input.channels)
                .zip_apply(matrix, |sum, weight| *sum += sin * weight);
        }
        if real.nrows() > real.ncols() {
            (real, imaginary) = (real.transpose(), imaginary.transpose());
        }
        // (R + iI)(R + iI)ᴴ by real products, which nalgebra does many times faster than complex ones.
        let (real_t, imaginary_t) = (real.transpose(), imaginary.transpose());
        let cross = &imaginary * &real_t;
        let gram =
            (&real * real_t + imaginary * imaginary_t).zip_map(&(&cross - cross.transpose()), Complex::new);
        gram.symmetric_eigenvalues().max()
    };
    // Real weights give opposite frequencies the same norm.
    (0..rows * (columns / 2 + 1)).into_par_iter().map(squared_norm).reduce(|| 0.0, f64::max).sqrt()
}
