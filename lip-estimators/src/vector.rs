//! The vectors that operators act on, and the spaces they live in.

use std::fmt;

use nalgebra::DVector;

use crate::error::{BoxError, Result, require_at_least, require_fraction, require_size};

/// A real vector, on the host or on a device. Scalars are always `f64` on the host.
pub trait Vector: Sized {
    /// What [`from_host`](Self::from_host) needs besides the values: `()`, or say a GPU and a data type.
    type Device: Clone;

    /// The machine epsilon of the entries of vectors on `device`.
    fn epsilon(device: &Self::Device) -> f64;

    /// Copies `values` to `device`.
    fn from_host(values: &[f64], device: &Self::Device) -> Result<Self, BoxError>;

    /// Copies the entries to the host.
    fn to_host(&self) -> Result<Vec<f64>, BoxError>;

    /// The number of entries.
    fn dimension(&self) -> usize;

    /// The inner product. Accumulate it in `f64`: a long `f32` sum loses digits, and its terms underflow.
    fn dot(&self, other: &Self) -> Result<f64, BoxError>;

    /// A new vector, `factor · self`, that shares no storage with this one.
    fn scaled(&self, factor: f64) -> Result<Self, BoxError>;

    /// `self += factor · other`.
    fn add_scaled(&mut self, factor: f64, other: &Self) -> Result<(), BoxError>;
}

macro_rules! host_vector {
    ($float:ty) => {
        impl Vector for DVector<$float> {
            type Device = ();

            fn epsilon((): &()) -> f64 {
                <$float>::EPSILON.into()
            }

            fn from_host(values: &[f64], (): &()) -> Result<Self, BoxError> {
                Ok(Self::from_iterator(values.len(), values.iter().map(|&value| value as $float)))
            }

            fn to_host(&self) -> Result<Vec<f64>, BoxError> {
                Ok(self.iter().map(|&entry| entry.into()).collect())
            }

            fn dimension(&self) -> usize {
                self.len()
            }

            fn dot(&self, other: &Self) -> Result<f64, BoxError> {
                require_size("the dimension of an operand", self.len(), other.len())?;
                Ok(pairwise_dot(self.as_slice(), other.as_slice()))
            }

            fn scaled(&self, factor: f64) -> Result<Self, BoxError> {
                Ok(self.map(|entry| (factor * f64::from(entry)) as $float))
            }

            fn add_scaled(&mut self, factor: f64, other: &Self) -> Result<(), BoxError> {
                require_size("the dimension of an operand", self.len(), other.len())?;
                for (entry, &term) in self.as_mut_slice().iter_mut().zip(other.as_slice()) {
                    *entry = (f64::from(*entry) + factor * f64::from(term)) as $float;
                }
                Ok(())
            }
        }
    };
}

host_vector!(f32);
host_vector!(f64);

/// Summing by halves keeps the rounding error logarithmic in the length.
fn pairwise_dot<T: Copy + Into<f64>>(left: &[T], right: &[T]) -> f64 {
    if left.len() <= 32 {
        return left.iter().zip(right).map(|(&x, &y)| x.into() * y.into()).sum();
    }
    let half = left.len() / 2;
    pairwise_dot(&left[..half], &right[..half]) + pairwise_dot(&left[half..], &right[half..])
}

/// Where an operator's vectors live, and how accurate its products are.
pub struct Space<V: Vector> {
    /// The number of entries of a vector.
    pub dimension: usize,
    /// Where new vectors are made.
    pub device: V::Device,
    /// The relative precision of a product.
    pub epsilon: f64,
}

impl<V: Vector<Device = ()>> Space<V> {
    /// A space of vectors that need no device, such as nalgebra's.
    pub fn host(dimension: usize) -> Self {
        Self::new(dimension, ())
    }
}

impl<V: Vector> Space<V> {
    /// A space on `device`, with products as precise as the vectors' entries.
    pub fn new(dimension: usize, device: V::Device) -> Self {
        Self { dimension, epsilon: V::epsilon(&device), device }
    }

    /// Declares coarser products, such as those of an `f32` network applied to `f64` vectors.
    #[must_use]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon: self.epsilon.max(epsilon), ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require_at_least("the dimension", self.dimension, 1)?;
        require_fraction("epsilon", self.epsilon)
    }

    /// The size, relative to the operator's norm, below which a vector is only rounding error.
    pub(crate) fn rounding(&self) -> f64 {
        16.0 * self.epsilon.max(f64::EPSILON)
    }

    /// The typical inner product of a random unit vector with a fixed one.
    pub(crate) fn typical_overlap(&self) -> f64 {
        (self.dimension as f64).sqrt().recip()
    }

    pub(crate) fn vector(&self, entry: impl FnMut(usize) -> f64) -> Result<V> {
        Ok(V::from_host(&(0..self.dimension).map(entry).collect::<Vec<_>>(), &self.device)?)
    }
}

impl<V: Vector> Clone for Space<V> {
    fn clone(&self) -> Self {
        Self { device: self.device.clone(), ..*self }
    }
}

impl<V: Vector> fmt::Debug for Space<V> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { dimension, epsilon, .. } = self;
        formatter.debug_struct("Space").field("dimension", dimension).field("epsilon", epsilon).finish()
    }
}

pub(crate) fn norm<V: Vector>(vector: &V) -> Result<f64> {
    Ok(vector.dot(vector)?.sqrt())
}

/// `Σ coefficients[i] · vectors[i]`.
pub(crate) fn combination<'a, V: Vector>(
    space: &Space<V>,
    vectors: &[V],
    coefficients: impl IntoIterator<Item = &'a f64>,
) -> Result<V> {
    let mut terms = vectors.iter().zip(coefficients);
    let Some((first, &coefficient)) = terms.next() else { return space.vector(|_| 0.0) };
    let mut sum = first.scaled(coefficient)?;
    for (vector, &coefficient) in terms {
        sum.add_scaled(coefficient, vector)?;
    }
    Ok(sum)
}

/// Removes from `vector` its part along the unit vector `direction`, and returns that coordinate.
pub(crate) fn project_out<V: Vector>(vector: &mut V, direction: &V) -> Result<f64> {
    let coordinate = direction.dot(vector)?;
    vector.add_scaled(-coordinate, direction)?;
    Ok(coordinate)
}

/// Removes from `vector` its part in the span of the orthonormal `basis`.
/// Returns that part's coordinates and the norm of what is left.
pub(crate) fn orthogonalize<V: Vector>(vector: &mut V, basis: &[V]) -> Result<(Vec<f64>, f64)> {
    let mut coordinates = vec![0.0; basis.len()];
    let mut length = norm(vector)?;
    for _ in 0..2 {
        for (coordinate, direction) in coordinates.iter_mut().zip(basis) {
            *coordinate += project_out(vector, direction)?;
        }
        let before = std::mem::replace(&mut length, norm(vector)?);
        // Only cancellation loses orthogonality, and a second pass restores it.
        if length >= before * std::f64::consts::FRAC_1_SQRT_2 {
            break;
        }
    }
    Ok((coordinates, length))
}
