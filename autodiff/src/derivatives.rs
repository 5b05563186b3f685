//! The standard passes over a whole data set, each a visitor for [`Network::run`].

use crate::{
    Error, Examples, Group, Loss, Masks, Network, Pass, PassOutput, Result, Target, Tensor, tensors,
};

/// The mean loss over some examples, and its gradient.
#[derive(Clone, Debug)]
pub struct Gradient {
    /// The mean loss.
    pub loss: f64,
    /// The share of wrong predictions. A regression has none.
    pub error: Option<f64>,
    /// ∇θ of the mean loss, as a flat vector.
    pub vector: Tensor,
}

impl Network {
    /// The N×K logits.
    pub fn outputs(&self, inputs: &Tensor) -> Result<Tensor> {
        self.stack(Pass::over(inputs).masks(Masks::Fast), |group| Ok(group.outputs().to_vec()))
    }

    /// (∂f/∂θ)·direction for each sample: N×K.
    pub fn tangent(&self, inputs: &Tensor, direction: &Tensor) -> Result<Tensor> {
        self.stack(Pass::over(inputs).along(direction), |group| group.tangent())
    }

    /// (∂f/∂x)·t for each sample, where `tangents` has the shape of `inputs`: N×K.
    pub fn input_tangent(&self, inputs: &Tensor, tangents: &Tensor) -> Result<Tensor> {
        Error::check_dimensions("the tangent", inputs.dims(), tangents.dims())?;
        self.stack(Pass::over(inputs), |group| group.input_tangent(&rows_of(group, tangents)?))
    }

    /// Σₙ (∂fₙ/∂θ)ᵀ·cₙ for N×K `cotangents`, as a flat vector.
    pub fn pullback(&self, inputs: &Tensor, cotangents: &Tensor) -> Result<Tensor> {
        self.check_cotangents(inputs, cotangents)?;
        self.sum(Pass::over(inputs), |group| group.accumulate_pullback(&rows_of(group, cotangents)?))
    }

    /// (∂f/∂x)ᵀ·c for each sample and N×K `cotangents`, in the shape of `inputs`.
    pub fn input_pullback(&self, inputs: &Tensor, cotangents: &Tensor) -> Result<Tensor> {
        self.check_cotangents(inputs, cotangents)?;
        let rows =
            self.stack(Pass::over(inputs), |group| group.input_pullback(&rows_of(group, cotangents)?))?;
        Ok(rows.reshape(inputs.shape())?)
    }

    /// The mean loss and its gradient.
    pub fn gradient(&self, examples: &Examples, loss: Loss) -> Result<Gradient> {
        self.gradient_in(Pass::over(examples.inputs()), examples, loss)
    }

    /// The gradient on the examples at `batch`, with [`Masks::Fast`]: what a training step needs.
    pub fn batch_gradient(&self, examples: &Examples, batch: &[usize], loss: Loss) -> Result<Gradient> {
        self.gradient_in(Pass::over(examples.inputs()).samples(batch).masks(Masks::Fast), examples, loss)
    }

    /// H·direction, where H is the Hessian of the mean loss in the parameters.
    pub fn hessian_product(&self, examples: &Examples, loss: Loss, direction: &Tensor) -> Result<Tensor> {
        self.graph().check_examples(examples, loss)?;
        let count = examples.count();
        self.sum(Pass::over(examples.inputs()).along(direction), |group| {
            let cotangents = group.map_rows(|sample, logits| loss.gradient(logits, examples.target(sample)));
            group.accumulate_second_order(&divided(cotangents, count), &|logits, tangent| {
                divided(loss.curvature(logits, tangent), count)
            })
        })
    }

    /// Runs a visitor that only accumulates, and returns the sum.
    pub fn sum(&self, pass: Pass<'_>, visit: impl Fn(&mut dyn Group) -> Result<()> + Sync) -> Result<Tensor> {
        let output = self.run(pass, |group| visit(group).map(|()| Vec::<()>::new()))?;
        self.or_zeros(output.sum)
    }

    fn gradient_in(&self, pass: Pass<'_>, examples: &Examples, loss: Loss) -> Result<Gradient> {
        self.graph().check_examples(examples, loss)?;
        let count = pass.samples.map_or(examples.count(), <[usize]>::len);
        let PassOutput { values, sum } = self.run(pass, |group| {
            let cotangents = group.map_rows(|sample, logits| loss.gradient(logits, examples.target(sample)));
            group.accumulate_pullback(&divided(cotangents, count))?;
            let score = |logits: &[f64], target: Target| [(loss.value(logits, target), target.error(logits))];
            Ok::<_, Error>(group.map_rows(|sample, logits| score(logits, examples.target(sample))))
        })?;
        Ok(Gradient {
            loss: values.iter().map(|(loss, _)| loss).sum::<f64>() / count as f64,
            error: values
                .iter()
                .map(|&(_, error)| error)
                .sum::<Option<f64>>()
                .map(|wrong| wrong / count as f64),
            vector: self.or_zeros(sum)?,
        })
    }

    pub(crate) fn or_zeros(&self, sum: Option<Tensor>) -> Result<Tensor> {
        sum.map_or_else(|| Ok(self.parameters().zeros_like()?), Ok)
    }

    fn stack(
        &self,
        pass: Pass<'_>,
        rows: impl Fn(&mut dyn Group) -> Result<Vec<f64>> + Sync,
    ) -> Result<Tensor> {
        let values = self.run(pass, rows)?.values;
        Ok(self.vector_of(&values)?.reshape((pass.inputs.dim(0)?, ()))?)
    }

    fn check_cotangents(&self, inputs: &Tensor, cotangents: &Tensor) -> Result<()> {
        let outputs = self.graph().at_length(self.graph().check_inputs(inputs)?.width).output_count();
        Error::check_dimensions("the cotangent", &[inputs.dim(0)?, outputs], cotangents.dims())
    }
}

/// A group's rows of `tensor`, in a pass over all samples in order.
fn rows_of(group: &dyn Group, tensor: &Tensor) -> Result<Vec<f64>> {
    tensors::to_host(&tensor.narrow(0, group.samples()[0], group.samples().len())?)
}

fn divided(mut values: Vec<f64>, count: usize) -> Vec<f64> {
    values.iter_mut().for_each(|value| *value /= count as f64);
    values
}
