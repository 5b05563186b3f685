//! A user's own data: an `.npz` or safetensors file with `x` and `y`, and optionally held-out splits.

use std::path::Path;

use lip_autodiff::files::{self, Format};
use lip_autodiff::{DType, Device, Shape, tensors};

use super::images::{Images, Moments};
use super::layout::{CHANNEL_AXIS, channels_first};
use super::npz::Npz;
use super::{DataSet, MOST_CLASSES, SPLITS};
use crate::error::Fault;
use crate::{Error, Examples, Result, Tensor};

const INPUTS: [&str; 3] = ["x", "images", "inputs"];
const ANSWERS: [&str; 3] = ["y", "labels", "targets"];
const HOW_TO_SAVE: &str = "numpy.savez(file, x=inputs, y=labels)";

/// What `y` holds.
#[derive(Clone, Copy)]
pub(super) enum Answers {
    Labels,
    Targets,
}

type ReadArray = Box<dyn FnMut(&str) -> Result<Tensor, Fault>>;

/// The named arrays of a file.
struct Arrays {
    names: Vec<String>,
    read: ReadArray,
}

/// The arrays of one split, and their names in the file.
struct Split {
    names: [String; 2],
    inputs: Tensor,
    answers: Tensor,
}

pub(super) fn load(path: &Path, format: Format, answers: Answers) -> Result<DataSet> {
    Arrays::open(path, format)
        .and_then(|arrays| arrays.data_set(answers))
        .map_err(|fault| Error::file(path, fault))
}

impl Arrays {
    fn open(path: &Path, format: Format) -> Result<Self, Fault> {
        let what = match format {
            Format::Safetensors => {
                let named = files::read_tensors(path)?;
                let names = named.keys().cloned().collect();
                return Ok(Self { names, read: Box::new(move |name| Ok(named[name].clone())) });
            }
            Format::Zip => match Npz::open(path)? {
                mut npz if !npz.names().is_empty() => {
                    return Ok(Self { names: npz.names(), read: Box::new(move |name| npz.read(name)) });
                }
                _ => "a zip archive without NumPy arrays. If it holds folders of images, unpack it",
            },
            Format::Npy => "a single NumPy array",
            Format::Pickle => {
                "a Python pickle. If it is from CIFAR's Python edition, give the name cifar10 or cifar100"
            }
            _ => {
                "cut short, or neither .npz nor safetensors. For images, IDX or CIFAR files, give their folder"
            }
        };
        Err(format!("it is {what}. Arrays are saved with {HOW_TO_SAVE}").into())
    }

    fn data_set(mut self, answers: Answers) -> Result<DataSet, Fault> {
        self.names.sort();
        let channel_axis = match self.names.iter().any(|name| name == CHANNEL_AXIS) {
            true => match tensors::to_host(&self.array(CHANNEL_AXIS)?)?[..] {
                [axis] => Some(axis),
                _ => return Err(format!("{CHANNEL_AXIS} must be one number").into()),
            },
            false => None,
        };
        let [train, validation, test] = SPLITS;
        let Some(train) = self.split(&[train, &[""]].concat(), channel_axis)? else {
            let names = self.names.iter().take(12).map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(format!("it has no arrays x and y, but [{names}]: save it with {HOW_TO_SAVE}").into());
        };
        let held_out = [self.split(validation, channel_axis)?, self.split(test, channel_axis)?];
        held_out.iter().flatten().try_for_each(|split| split.check_against(&train))?;
        let moments = if train.is_pixels() { train.images()?.moments() } else { Vec::new() };
        let train = train.examples(&moments, answers)?;
        let examples = |split: Split| -> Result<_, Fault> {
            let examples = split.examples(&moments, answers)?;
            if let (Answers::Targets, [own, other]) = (answers, [examples.classes(), train.classes()])
                && own != other
            {
                let name = &split.names[1];
                return Err(
                    format!("each sample has {own} targets in {name}, but {other} in training").into()
                );
            }
            Ok(examples)
        };
        let [validation, test] = held_out.map(|split| split.map(examples).transpose());
        Ok(DataSet::of_splits(train, [validation?, test?], moments))
    }

    fn split(&mut self, split: &[&str], channel_axis: Option<f64>) -> Result<Option<Split>, Fault> {
        let names = match [self.find(&INPUTS, split)?, self.find(&ANSWERS, split)?] {
            [None, None] => return Ok(None),
            [Some(inputs), Some(answers)] => [inputs, answers],
            [Some(name), None] => return Err(format!("it has the inputs {name}, but no y for them").into()),
            [None, Some(name)] => return Err(format!("it has the labels {name}, but no x for them").into()),
        };
        let inputs = channels_first(&self.array(&names[0])?, channel_axis);
        let inputs = inputs.map_err(|fault| format!("in {}, {fault}", names[0]))?;
        Ok(Some(Split { inputs, answers: self.array(&names[1])?, names }))
    }

    /// The array that is called by one of the words and one of the split's names, as `x_test` or `TestImages`.
    fn find(&self, words: &[&str], split: &[&str]) -> Result<Option<String>, Fault> {
        let mut found = self.names.iter().filter(|name| {
            let plain = name.to_ascii_lowercase().replace('_', "");
            let mut rests =
                words.iter().flat_map(|word| [plain.strip_prefix(word), plain.strip_suffix(word)]);
            rests.any(|rest| rest.is_some_and(|rest| split.contains(&rest)))
        });
        match (found.next(), found.next()) {
            (Some(one), Some(other)) => {
                Err(format!("it has both {one} and {other}: keep one of them").into())
            }
            (one, _) => Ok(one.cloned()),
        }
    }

    fn array(&mut self, name: &str) -> Result<Tensor, Fault> {
        (self.read)(name).map_err(|fault| format!("in {name}, {fault}").into())
    }
}

impl Split {
    fn is_pixels(&self) -> bool {
        self.inputs.dtype() == DType::U8 && self.inputs.rank() == 4
    }

    fn shape(&self) -> Result<Shape> {
        Ok(Shape::of_batch(self.inputs.dims())?)
    }

    fn images(&self) -> Result<Images> {
        Ok(Images { shape: self.shape()?, pixels: self.inputs.flatten_all()?.to_vec1()? })
    }

    fn check_against(&self, train: &Self) -> Result<(), Fault> {
        let ([own, _], [other, _]) = (&self.names, &train.names);
        if self.shape()? != train.shape()? {
            return Err(
                format!("samples are {} in {other} but {} in {own}", train.shape()?, self.shape()?).into()
            );
        }
        if self.is_pixels() != train.is_pixels() {
            return Err(
                format!("only one of {other} and {own} holds uint8 pixels: give both one type").into()
            );
        }
        Ok(())
    }

    fn examples(&self, moments: &[Moments], answers: Answers) -> Result<Examples, Fault> {
        let examples = || -> Result<_, Fault> {
            let inputs = match self.inputs.dtype() {
                _ if self.is_pixels() => self.images()?.all_standardised(moments)?,
                DType::F64 => self.inputs.clone(),
                _ => tensors::convert(&self.inputs, DType::F32, &Device::Cpu)?,
            };
            Ok(match answers {
                Answers::Labels => Examples::new(&inputs, labels(&self.answers)?)?,
                Answers::Targets => Examples::regression(&inputs, &self.answers)?,
            })
        };
        examples().map_err(|fault| format!("in {} and {}, {fault}", self.names[0], self.names[1]).into())
    }
}

fn labels(answers: &Tensor) -> Result<Vec<u32>, Fault> {
    const REGRESSION: &str =
        "For real-valued targets, use --regression, or `regression = true` in a study file";
    if !matches!(answers.dims(), [_] | [_, 1]) {
        let reason = format!(
            "the labels have shape {:?}, but must be N class numbers: of one-hot rows, save argmax(1). {REGRESSION}",
            answers.dims()
        );
        return Err(reason.into());
    }
    let class = |(sample, label): (usize, f64)| {
        if (0.0..MOST_CLASSES as f64).contains(&label) && label.fract() == 0.0 {
            return Ok(label as u32);
        }
        let rule = format!("labels are whole numbers from 0 to below {MOST_CLASSES}");
        Err(format!("sample {sample} has label {label}, but {rule}. {REGRESSION}").into())
    };
    tensors::to_host(answers)?.into_iter().enumerate().map(class).collect()
}
