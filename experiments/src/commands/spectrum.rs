//! `lip spectrum`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lip_curvature::Matrix;
use lip_curvature::estimators::{DensityOptions, spectral_density};

use super::selection::Selection;
use crate::plot::{Axis, Content, Figure, Lines, Panel, Point, Series};

const GRID_POINTS: usize = 1000;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum MatrixChoice {
    #[default]
    Hessian,
    Ggn,
    Fisher,
    Noise,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The matrix
    #[arg(long, value_enum, default_value_t)]
    matrix: MatrixChoice,
    /// Lanczos steps from each start
    #[arg(long, default_value_t = 80)]
    steps: usize,
    /// Random starts
    #[arg(long, default_value_t = 4)]
    starts: usize,
    /// The width of the smoothing, as a share of the spectrum's range
    #[arg(long, default_value_t = 0.005)]
    bandwidth: f64,
    /// The folder whose figures/spectrum.svg, .png and .csv are written
    #[arg(long, default_value = "results")]
    out: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (matrix, name) = match self.matrix {
            MatrixChoice::Hessian => (Matrix::Hessian, "Hessian"),
            MatrixChoice::Ggn => (Matrix::GaussNewton, "Gauss–Newton matrix"),
            MatrixChoice::Fisher => (Matrix::EmpiricalFisher, "empirical Fisher matrix"),
            MatrixChoice::Noise => (Matrix::GradientNoise, "gradient noise"),
        };
        let Self { steps, starts, selection, .. } = &self;
        ensure!(
            selection.split.is_labelled(),
            "curvature needs labels, and the {} inputs have none",
            selection.split.name()
        );
        ensure!(self.bandwidth > 0.0 && self.bandwidth <= 1.0, "--bandwidth must be above 0 and at most 1");
        let loaded = selection.load()?;
        let subject = loaded.subject(&selection.options)?;
        let curvature = subject.curvature(matrix)?;
        let dimension = curvature.dimension();
        let options = DensityOptions {
            steps: *steps,
            probes: *starts,
            seed: selection.options.seed,
            ..Default::default()
        };
        let density = spectral_density(curvature, &options)?;

        let nodes = density.pooled().nodes;
        let (low, high) = nodes.iter().fold((0.0, 0.0), |(low, high), node| (node.min(low), node.max(high)));
        let curve = density.curve(GRID_POINTS, self.bandwidth * if high > low { high - low } else { 1.0 })?;
        let mut file = csv::Writer::from_writer(Vec::new());
        file.write_record(["eigenvalue", "density", "std_error"])?;
        let mut points = Vec::new();
        // Far below the height of a single eigenvalue, there are only the smoothing's tails.
        let floor = curve.density.iter().fold(0.0, |peak, value| value.max(peak)) / dimension as f64 / 100.0;
        for (index, (&x, &y)) in curve.grid.iter().zip(&curve.density).enumerate() {
            file.serialize((x, y, curve.std_errors.as_ref().map(|errors| errors[index])))?;
            points.push(Point::new(x, y.max(floor)));
        }

        let lines = Lines {
            series: vec![Series { colour: Some(0), points, ..Series::default() }],
            ..Lines::default()
        };
        let panel = Panel {
            x: Axis::linear("eigenvalue"),
            y: Axis::log("density"),
            content: Content::Lines(lines),
            ..Panel::default()
        };
        let (samples, split) = (subject.indices.len(), selection.split.name());
        let caption = format!(
            "{}: {samples} {split} samples. Lanczos quadrature, {starts} starts of {steps} steps.",
            loaded.description
        );
        let figure =
            Figure { title: format!("The spectrum of the {name}"), caption, rows: vec![vec![Some(panel)]] };
        crate::figures::save(&self.out, "spectrum", &figure, &[], file.into_inner()?)
    }
}
