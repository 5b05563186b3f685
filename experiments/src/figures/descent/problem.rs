//! A data set as the float64 matrices that random features and trees are fitted to.

use std::sync::Arc;

use anyhow::Result;
use lip_autodiff::{Examples, Loss, predicts, tensors};
use lip_models::classical::Mat;
use lip_training::Source;
use serde::Serialize;

use crate::data::{Data, DataSpec, Split, value_range};
use crate::figures::{Study, labels};
use crate::overrides::FitSetting;
use crate::preset::Preset;
use crate::row::Row;
use crate::store;
use crate::table::Table;

/// Inputs scaled so that the training values span [0, 1], as Belkin's pixels do, and one-hot targets.
pub struct Problem {
    pub spec: DataSpec,
    pub train: Part,
    pub test: Part,
    pub targets: Mat<f64>,
    /// The length of [0, 1] in the standardised units that the networks receive.
    pub span: f64,
    data: Arc<Data>,
}

pub struct Part {
    pub inputs: Mat<f64>,
    split: Split,
    examples: Examples,
}

/// The data of a preset, with no capacities yet: those follow from the size of the training set.
pub fn setting(preset: Preset, models: &[&'static str], quick_size: usize, quick_seeds: u64) -> FitSetting {
    let (source, train_size, seeds) = match preset {
        Preset::Smoke => (Source::FashionSmall, 48, 1),
        Preset::Quick => (Source::FashionSmall, quick_size, quick_seeds),
        Preset::Paper => (Source::Mnist, 10_000, 1),
    };
    FitSetting {
        models: models.into(),
        sources: vec![source],
        train_size,
        noise: vec![0.0],
        widths: Vec::new(),
        seeds: (0..seeds).collect(),
    }
}

impl Problem {
    /// One for each data set and noise level. A data set that is smaller than the preset's size is used whole.
    pub fn all(study: &mut Study, setting: &FitSetting) -> Result<Vec<Self>> {
        let mut problems = Vec::new();
        for source in &setting.sources {
            let whole = DataSpec::new(source.clone(), None, 0.0);
            let available = study.sweep.data(&whole)?.set.train.count();
            let size = study.arguments.overrides.train_size.unwrap_or(setting.train_size.min(available));
            for &noise in &setting.noise {
                let spec =
                    DataSpec { train_size: (size != available).then_some(size), noise, ..whole.clone() };
                problems.push(Self::new(study.sweep.data(&spec)?, spec)?);
            }
        }
        Ok(problems)
    }

    fn new(data: Arc<Data>, spec: DataSpec) -> Result<Self> {
        let (low, span) = value_range(&data.set.train)?;
        let part = |split| -> Result<Part> {
            let examples = data.examples(split)?;
            let (values, size) = (tensors::to_host(examples.inputs())?, examples.shape().size());
            let inputs = Mat::from_fn(examples.count(), size, |sample, axis| {
                (values[sample * size + axis] - low) / span
            });
            Ok(Part { inputs, split, examples })
        };
        let labels = data.set.train.labels()?;
        let targets = Mat::from_fn(labels.len(), data.set.classes, |sample, class| {
            f64::from(labels[sample] as usize == class)
        });
        let (train, test) = rayon::join(|| part(Split::Train), || part(Split::Test));
        Ok(Self { spec, train: train?, test: test?, targets, span, data })
    }

    pub fn count(&self) -> usize {
        self.train.inputs.nrows()
    }

    pub fn dimension(&self) -> usize {
        self.train.inputs.ncols()
    }

    /// The error and the loss on both parts, for each of the models that `predict` answers for.
    pub fn scores(
        &self,
        blanks: &[Row],
        predict: impl Fn(&Mat<f64>) -> Result<Vec<Mat<f64>>>,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for part in [&self.train, &self.test] {
            for (blank, outputs) in blanks.iter().zip(predict(&part.inputs)?) {
                rows.extend(part.scores(blank, &outputs)?);
            }
        }
        Ok(rows)
    }

    /// The rows stored for this data and `request`, or else those that `fit` makes.
    pub fn remembered(
        &self,
        study: &Study,
        model: &str,
        request: &impl Serialize,
        fit: impl FnOnce() -> Result<Vec<Row>>,
    ) -> Result<Vec<Row>> {
        let data = (&self.data.provenance.sha256, self.data.hash(Split::Test), self.data.set.classes);
        store::remembered_fit(&study.arguments.venue.out, model, &(data, request), fit)
    }

    pub fn table(&self, model: &str, options: &str, rows: Vec<Row>) -> Table {
        Table {
            network: model.into(),
            architecture: format!("{model}{options}"),
            dataset: self.spec.source.to_string(),
            noise: Some(self.spec.noise),
            loss: Loss::Squared,
            train_count: self.count(),
            training: None,
            rows,
        }
    }

    pub fn title(&self) -> String {
        format!("{}, {}", labels::dataset(&self.spec.source), labels::noise(self.spec.noise))
    }

    /// The caption's sentences on the data and the seeds.
    pub fn provenance(problems: &[Self], seeds: &[u64]) -> String {
        let describe = |problem: &Self| {
            format!("n = {} samples of {}", problem.count(), labels::dataset(&problem.spec.source))
        };
        let mut data: Vec<String> = problems.iter().map(describe).collect();
        data.dedup();
        let bands = if seeds.len() > 1 { labels::BANDS } else { "" };
        format!("{}, {}. {bands}", data.join(" and "), labels::seeds(seeds)).trim_end().into()
    }
}

impl Part {
    fn scores(&self, blank: &Row, outputs: &Mat<f64>) -> Result<[Row; 2]> {
        let (mut wrong, mut loss) = (0.0, 0.0);
        for (row, &label) in outputs.row_iter().zip(self.examples.labels()?) {
            let row: Vec<f64> = row.iter().copied().collect();
            wrong += f64::from(!predicts(&row, label));
            loss += Loss::Squared.value(&row, label);
        }
        let mean =
            |name, sum| blank.with(&format!("{}_{name}", self.split.name()), sum / outputs.nrows() as f64);
        Ok([mean("error", wrong), mean("loss", loss)])
    }
}
