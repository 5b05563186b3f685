//! Table 1. It needs no data and no training.

use std::fmt::Write;

use anyhow::Result;
use lip_autodiff::Shape;
use lip_models::Architecture;
use lip_training::Source;

use super::panels::{series, width_axis};
use super::{Drawing, Study, labels};
use crate::data::DataSpec;
use crate::plot::{Axis, Content, Lines, Panel, Style};
use crate::results::Results;
use crate::row::Row;
use crate::setting::Setting;

const SHAPE: Shape = Shape::new(3, 32, 32);
const CLASSES: usize = 10;

pub fn parameter_counts(study: &mut Study) -> Result<Drawing> {
    let setting = |architecture| Setting {
        widths: (0..7).map(|power| 1 << power).collect(),
        ..Setting::new(architecture, DataSpec::new(Source::Cifar10, None, 0.0))
    };
    let settings = study
        .arguments
        .overrides
        .apply([Architecture::CONVNET, Architecture::ResNet18].map(setting).into())?;
    anyhow::ensure!(
        settings.iter().all(|setting| *setting.source() == Source::Cifar10),
        "Table 1 is about CIFAR-10 only"
    );
    let (mut results, mut lines) = (Vec::new(), Lines::default());
    let mut text = vec![format!("{:>5}", "width")];
    text.extend(settings[0].widths.iter().map(|width| format!("{width:>5}")));
    for (colour, setting) in settings.into_iter().enumerate() {
        let name = labels::network(setting.architecture);
        write!(text[0], "{name:>12}")?;
        let mut counts = Results::new(setting, 0.0, 0);
        for (&width, line) in counts.setting.widths.iter().zip(&mut text[1..]) {
            let count = counts.setting.architecture.at(width).graph(SHAPE, CLASSES)?.parameter_count();
            write!(line, "{count:>12}")?;
            counts.table.rows.push(Row { width, ..Row::default() }.with("parameters", count as f64));
        }
        lines.series.push(series(name, colour, Style::Solid, counts.by_width("parameters", "")));
        results.push(counts);
    }
    let panel = Panel {
        x: width_axis(&results[0]),
        y: Axis::log("parameters"),
        content: Content::Lines(lines),
        ..Panel::default()
    };
    let caption = "3×32×32 inputs and 10 classes, in every preset.".into();
    Ok(Drawing {
        results,
        columns: vec![vec![panel]],
        caption,
        text: text.join("\n") + "\n",
        ..Drawing::default()
    })
}
