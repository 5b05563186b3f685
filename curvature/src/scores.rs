//! Loss, error and confidence, from one forward pass.

use lip_autodiff::{Masks, Pass, predicts, softmax};

use crate::{Error, Examples, Loss, Network, PerSample, Result};

/// How well each sample is predicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// ℓₙ.
    pub loss: PerSample,
    /// 1 for a wrong prediction and 0 for a right one.
    pub error: PerSample,
    /// 1 − ‖softmax(f) − onehot(y)‖₂.
    pub confidence: PerSample,
}

/// Scores every example.
pub fn scores(network: &Network, examples: &Examples, loss: Loss) -> Result<Scores> {
    network.graph().check_examples(examples)?;
    let score = |sample: usize, logits: &[f64]| {
        let label = examples.labels()[sample];
        let miss = (2.0 * Loss::Squared.value(&softmax(logits), label)).sqrt();
        [[loss.value(logits, label), f64::from(!predicts(logits, label)), 1.0 - miss]]
    };
    let pass = Pass::over(examples.inputs()).masks(Masks::Fast);
    let rows = network.run(pass, |group| Ok::<_, Error>(group.map_rows(score)))?.values;
    let column = |name, index: usize| PerSample::new(name, rows.iter().map(|row| row[index]).collect());
    Ok(Scores {
        loss: column("the loss", 0)?,
        error: column("the error", 1)?,
        confidence: column("the confidence", 2)?,
    })
}
