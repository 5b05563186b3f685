//! Jacobians that are formed in full, from a pullback for each output.

use lip_autodiff::Group;
use nalgebra::DMatrix;

use crate::{Error, Result};

/// The most values in one sample's Jacobian, where it is formed in full: that of ImageNet's models fits.
pub(crate) const MOST_JACOBIAN_ENTRIES: usize = 1 << 28;

/// Each sample's ‖J‖₂², for the Jacobian in the network's input or in one layer's.
pub(crate) fn squared_norms(group: &mut dyn Group, layer: Option<usize>) -> Result<Vec<f64>> {
    let classes = group.classes();
    let cotangents: Vec<_> =
        (0..classes).map(|class| group.map_rows(|_, _| one_hot(class, classes))).collect();
    let largest = |gram| largest_eigenvalue(gram, classes);
    Ok(group.input_gram(&cotangents, layer)?.chunks(classes * classes).map(largest).collect())
}

pub(crate) fn check_jacobian_size(entries: usize) -> Result<()> {
    if entries > MOST_JACOBIAN_ENTRIES { Err(Error::JacobianTooLarge(entries)) } else { Ok(()) }
}

pub(crate) fn largest_eigenvalue(gram: &[f64], order: usize) -> f64 {
    match gram.iter().all(|entry| entry.is_finite()) {
        true => DMatrix::from_column_slice(order, order, gram).symmetric_eigenvalues().max().max(0.0),
        false => f64::NAN,
    }
}

pub(crate) fn one_hot(class: usize, classes: usize) -> impl Iterator<Item = f64> {
    (0..classes).map(move |index| f64::from(index == class))
}
