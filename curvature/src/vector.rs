//! A tensor as the estimators' vector type, so that iterations stay on the network's device.

use lip_autodiff::tensors;
use lip_estimators::{BoxError, Space, Vector};

use crate::{DType, Device, Tensor};

/// A one-dimensional tensor in parameter space.
#[derive(Debug)]
pub struct FlatVector(pub Tensor);

impl FlatVector {
    /// The space of vectors with the number type and device of `model`.
    pub(crate) fn space(dimension: usize, model: &Tensor) -> Space<Self> {
        Space::new(dimension, (model.dtype(), model.device().clone()))
    }
}

pub(crate) fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

impl Vector for FlatVector {
    type Device = (DType, Device);

    fn epsilon(&(dtype, _): &Self::Device) -> f64 {
        epsilon(dtype)
    }

    fn from_host(values: &[f64], (dtype, device): &Self::Device) -> Result<Self, BoxError> {
        Ok(Self(tensors::convert(&Tensor::new(values, &Device::Cpu)?, *dtype, device)?))
    }

    fn to_host(&self) -> Result<Vec<f64>, BoxError> {
        Ok(tensors::to_host(&self.0)?)
    }

    fn dimension(&self) -> usize {
        self.0.elem_count()
    }

    fn dot(&self, other: &Self) -> Result<f64, BoxError> {
        Ok(tensors::dot(&self.0, &other.0)?)
    }

    fn scaled(&self, factor: f64) -> Result<Self, BoxError> {
        Ok(Self(self.0.affine(factor, 0.0)?))
    }

    fn add_scaled(&mut self, factor: f64, other: &Self) -> Result<(), BoxError> {
        Ok(tensors::scale_and_add(&mut self.0, 1.0, factor, &other.0)?)
    }
}
