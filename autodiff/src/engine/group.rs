//! What a visitor can ask of a group of samples after their forward pass.

use super::tape::{Goal, Seed, Tape};
use crate::kernels::Kernels;
use crate::{Error, Ids, Operation, Result, Shape, Table};

/// Maps a sample's logits, and a vector beside them, to another such vector.
type RowMap<'a> = dyn Fn(&[f64], &[f64]) -> Vec<f64> + 'a;

/// A few samples that have gone forward together. Each method is one or more passes over that forward pass.
///
/// Slices hold one row per sample: K values in output space, or C·H·W values in input space.
/// J is a sample's Jacobian ∂f/∂x.
pub trait Group {
    /// The samples' indices in the inputs.
    fn samples(&self) -> &[usize];

    /// The logits.
    fn outputs(&self) -> &[f64];

    /// (∂f/∂θ)·v, for the pass's direction v.
    fn tangent(&mut self) -> Result<Vec<f64>>;

    /// J·t.
    fn input_tangent(&mut self, tangents: &[f64]) -> Result<Vec<f64>>;

    /// Jᵀ·c.
    fn input_pullback(&mut self, cotangents: &[f64]) -> Result<Vec<f64>>;

    /// JJᵀ·c: a pullback and then a tangent.
    fn gram_product(&mut self, cotangents: &[f64]) -> Result<Vec<f64>>;

    /// For m sets of cotangents, each sample's m×m matrix ⟨Jᵀcᵢ, Jᵀcⱼ⟩.
    ///
    /// With a `layer`, by its index, J is the Jacobian in that layer's input, through that layer alone.
    fn input_gram(&mut self, cotangents: &[Vec<f64>], layer: Option<usize>) -> Result<Vec<f64>>;

    /// Each sample's ‖x‖² at the input of a layer, by its index.
    fn layer_input_norms(&mut self, layer: usize) -> Result<Vec<f64>>;

    /// Each sample's ‖(∂f/∂θ)ᵀ·c‖² within each of [`Graph::parameters`](crate::Graph::parameters).
    /// The samples' gradients themselves are never stored.
    fn gradient_norms(&mut self, cotangents: &[f64]) -> Result<Vec<f64>>;

    /// In a graph on tokens, each sample's squared norm of the pullback to one of its sequences: in the tokens'
    /// one-hot vectors, and in their rows of the embedding.
    fn token_gradient_norms(&mut self, cotangents: &[f64], sequence: usize) -> Result<Vec<[f64; 2]>>;

    /// Adds Σₙ (∂fₙ/∂θ)ᵀ·cₙ to the pass's sum.
    fn accumulate_pullback(&mut self, cotangents: &[f64]) -> Result<()>;

    /// Adds the derivative of that pullback along the pass's direction: a Hessian product.
    ///
    /// `curvature` maps a sample's logits and their tangent to the tangent of its cotangent.
    fn accumulate_second_order(&mut self, cotangents: &[f64], curvature: &RowMap<'_>) -> Result<()>;
}

impl dyn Group + '_ {
    /// The number of outputs of one sample.
    pub fn classes(&self) -> usize {
        self.outputs().len() / self.samples().len()
    }

    /// Joins what `row` makes of each sample's index and logits.
    pub fn map_rows<R: IntoIterator>(&self, mut row: impl FnMut(usize, &[f64]) -> R) -> Vec<R::Item> {
        let rows = self.samples().iter().zip(self.outputs().chunks(self.classes()));
        rows.flat_map(|(&sample, logits)| row(sample, logits)).collect()
    }
}

impl<K: Kernels> Group for Tape<'_, K> {
    fn samples(&self) -> &[usize] {
        self.samples
    }

    fn outputs(&self) -> &[f64] {
        &self.outputs
    }

    fn tangent(&mut self) -> Result<Vec<f64>> {
        self.tangent_along_direction(false)
    }

    fn input_tangent(&mut self, tangents: &[f64]) -> Result<Vec<f64>> {
        let tangent = self.upload(tangents, self.input_shape(None)?)?;
        self.push_forward(Some(tangent), None, false)
    }

    fn input_pullback(&mut self, cotangents: &[f64]) -> Result<Vec<f64>> {
        let (pulled, scales) = self.pull_to_input(cotangents, None)?;
        let values = self.kernels().read(&pulled, self.graph.input_shape(), self.samples.len())?;
        self.recycle(pulled);
        Ok(scale_rows(values, &scales, 1))
    }

    fn gram_product(&mut self, cotangents: &[f64]) -> Result<Vec<f64>> {
        let (pulled, scales) = self.pull_to_input(cotangents, None)?;
        Ok(scale_rows(self.push_forward(Some(pulled), None, false)?, &scales, 1))
    }

    fn input_gram(&mut self, cotangents: &[Vec<f64>], layer: Option<usize>) -> Result<Vec<f64>> {
        let shape = self.input_shape(layer)?;
        let pulled = cotangents.iter().map(|cotangents| self.pull_to_input(cotangents, layer));
        let (buffers, scales): (Vec<_>, Vec<_>) = pulled.collect::<Result<_>>()?;
        let mut gram = self.kernels().gram(&buffers, shape, self.samples.len())?;
        buffers.into_iter().for_each(|buffer| self.recycle(buffer));
        let order = scales.len();
        for (index, entry) in gram.iter_mut().enumerate() {
            let sample = index / (order * order);
            *entry *= scales[index / order % order][sample] * scales[index % order][sample];
        }
        Ok(gram)
    }

    fn layer_input_norms(&mut self, layer: usize) -> Result<Vec<f64>> {
        let shape = self.input_shape(Some(layer))?;
        match self.layer_input(layer) {
            Some(input) => {
                self.kernels().gram(std::slice::from_ref(self.value(input)), shape, self.samples.len())
            }
            None => Ok(vec![0.0; self.samples.len()]),
        }
    }

    fn gradient_norms(&mut self, cotangents: &[f64]) -> Result<Vec<f64>> {
        let (seed, scales) = self.seed_rows(cotangents)?;
        let mut norms = vec![0.0; self.samples.len() * self.graph.parameters().len()];
        let (graph, mut tables) = (self.graph, vec![Vec::new(); self.graph.layers().len()]);
        self.pull_back(Seed { first: seed, second: None }, Goal::Norms(&mut norms, &mut tables))?;
        for (layer, uses) in graph.layers().iter().zip(tables).filter(|(_, uses)| !uses.is_empty()) {
            let column =
                graph.parameters().partition_point(|parameter| parameter.range.start < layer.weight.start);
            for (row, uses) in norms.chunks_mut(graph.parameters().len()).zip(uses) {
                row[column] += uses.square(layer.geometry);
            }
        }
        Ok(scale_rows(norms, &scales, 2))
    }

    fn token_gradient_norms(&mut self, cotangents: &[f64], sequence: usize) -> Result<Vec<[f64; 2]>> {
        let mut lookups = self.graph.stages().iter().enumerate().filter_map(|(index, stage)| {
            match stage.terms.first()?.operation {
                Operation::Lookup { table: Table::Layer(layer), ids } if ids == Ids::Channel(sequence) => {
                    Some((index, layer))
                }
                _ => None,
            }
        });
        let (Some((stage, layer)), None) = (lookups.next(), lookups.next()) else {
            return Err(Error::NotOnTokens("does not embed that sequence exactly once"));
        };
        let (geometry, rows) = (self.graph.layers()[layer].geometry, self.samples.len());
        let (embedded, scales) = self.pull_to(Goal::Stage(stage), cotangents, geometry.input)?;
        let one_hot = self.pull_through_table(layer, &embedded)?;
        let mut squares = |buffer, shape| {
            let found = self.kernels().gram(std::slice::from_ref(&buffer), shape, rows)?;
            self.recycle(buffer);
            Ok::<_, Error>(scale_rows(found, &scales, 2))
        };
        Ok(squares(one_hot, geometry.output)?
            .into_iter()
            .zip(squares(embedded, geometry.input)?)
            .map(Into::into)
            .collect())
    }

    fn accumulate_pullback(&mut self, cotangents: &[f64]) -> Result<()> {
        self.accumulate(cotangents, None)
    }

    fn accumulate_second_order(&mut self, cotangents: &[f64], curvature: &RowMap<'_>) -> Result<()> {
        let tangents = self.tangent_along_direction(true)?;
        let classes = self.graph.output_count();
        let rows = self.outputs.chunks(classes).zip(tangents.chunks(classes));
        let second: Vec<f64> = rows.flat_map(|(logits, tangent)| curvature(logits, tangent)).collect();
        self.accumulate(cotangents, Some(&second))
    }
}

impl<K: Kernels> Tape<'_, K> {
    fn tangent_along_direction(&mut self, keep: bool) -> Result<Vec<f64>> {
        self.push_forward(None, Some(self.direction.ok_or(Error::NoDirection)?), keep)
    }

    fn accumulate(&mut self, first: &[f64], second: Option<&[f64]>) -> Result<()> {
        let largest = largest(first).max(second.map_or(0.0, largest));
        let scale = *self.sum_scale.get_or_insert(scale_for(largest));
        let shape = self.output_shape();
        let mut seed = |values: &[f64]| self.upload(&normalised(values, scale).collect::<Vec<_>>(), shape);
        let seed = Seed { first: seed(first)?, second: second.map(seed).transpose()? };
        self.pull_back(seed, Goal::Sum).map(drop)
    }

    fn pull_to_input(&mut self, cotangents: &[f64], layer: Option<usize>) -> Result<(K::Buffer, Vec<f64>)> {
        self.pull_to(layer.map_or(Goal::Stage(0), Goal::LayerInput), cotangents, self.input_shape(layer)?)
    }

    /// The goal's cotangent, of this shape, and the factor that each of its rows lacks.
    fn pull_to(&mut self, goal: Goal<'_>, cotangents: &[f64], shape: Shape) -> Result<(K::Buffer, Vec<f64>)> {
        let (seed, scales) = self.seed_rows(cotangents)?;
        let pulled = match self.pull_back(Seed { first: seed, second: None }, goal)? {
            Some(pulled) => pulled,
            None => self.upload(&vec![0.0; self.samples.len() * shape.size()], shape)?,
        };
        Ok((pulled, scales))
    }

    /// Uploads cotangents with each row brought to about unit size, and returns the rows' scales too.
    fn seed_rows(&mut self, cotangents: &[f64]) -> Result<(K::Buffer, Vec<f64>)> {
        let rows = cotangents.chunks(self.graph.output_count());
        let scales: Vec<f64> = rows.clone().map(|row| scale_for(largest(row))).collect();
        let values: Vec<f64> = rows.zip(&scales).flat_map(|(row, &scale)| normalised(row, scale)).collect();
        Ok((self.upload(&values, self.output_shape())?, scales))
    }

    fn input_shape(&self, layer: Option<usize>) -> Result<Shape> {
        let Some(index) = layer else {
            return if self.graph.takes_tokens() {
                Err(Error::IntegerInputs)
            } else {
                Ok(self.graph.input_shape())
            };
        };
        let layer = self.graph.layers().get(index).ok_or_else(|| Error::UnknownLayer(index.to_string()))?;
        Ok(self.layer_input(index).map_or(layer.geometry.input, |stage| self.graph.stages()[stage].shape))
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// The power of two at or below `largest`, so that scaling by it is exact.
fn scale_for(largest: f64) -> f64 {
    const EXPONENT_BITS: u64 = 0x7ff << 52;
    if largest.is_normal() { f64::from_bits(largest.to_bits() & EXPONENT_BITS) } else { 1.0 }
}

/// `values / scale`, without the entries that are too small beside the largest to change any result.
/// An interpolating network has many, and they would turn into slow denormal numbers on the way back.
fn normalised(values: &[f64], scale: f64) -> impl Iterator<Item = f64> {
    let negligible = largest(values) * f64::EPSILON / 4.0;
    values.iter().map(move |value| if value.abs() < negligible { 0.0 } else { value / scale })
}

fn scale_rows(mut values: Vec<f64>, scales: &[f64], power: i32) -> Vec<f64> {
    let width = values.len() / scales.len();
    for (row, scale) in values.chunks_mut(width).zip(scales) {
        row.iter_mut().for_each(|value| *value *= scale.powi(power));
    }
    values
}
