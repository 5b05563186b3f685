//! What `torch.save` writes: a zip archive with a pickle, whose tensors are strided views of the other entries.
//!
//! candle's own reader of tensors panics on short argument lists, prints, and refuses `channels_last` weights.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use lip_autodiff::candle::pickle::Object;
use lip_autodiff::files::{self, Number};
use zip::ZipArchive;

use super::pickle;
use crate::Tensor;
use crate::error::Fault;

const MOST_IN_PICKLE: u64 = 1 << 26;
/// Tied weights share their values, but never so often that tensors outgrow their file by this factor.
const MOST_REPEATS: u64 = 16;
const HOW_TO_SAVE: &str = "torch.save(model.state_dict(), file)";

type Entries = [(Object, Object)];

/// Where a tensor's values lie in a storage, counted in values.
struct View<'a> {
    storage: &'a str,
    number: Number,
    offset: usize,
    dims: Vec<usize>,
    strides: Vec<usize>,
}

pub(super) fn read(path: &Path) -> Result<Vec<(String, Tensor)>, Fault> {
    let file_bytes = path.metadata()?.len();
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(damaged)?;
    let root =
        archive.file_names().flatten().find_map(|name| Some(name.strip_suffix("/data.pkl")?.to_owned()));
    let root = root.ok_or(format!("it is a zip archive, but not from {HOW_TO_SAVE}"))?;
    let has_byte_order = archive.index_for_name(&format!("{root}/byteorder")).is_some();
    let mut entry = |name: &str, limit: u64| -> Result<Vec<u8>, Fault> {
        let source = archive.by_name(&format!("{root}/{name}")).map_err(damaged)?;
        if source.size() > limit {
            return Err(format!("its {name} is past the limit of {limit} bytes").into());
        }
        let mut bytes = Vec::new();
        source.take(limit).read_to_end(&mut bytes).map_err(damaged)?;
        Ok(bytes)
    };
    if has_byte_order && entry("byteorder", file_bytes)? != b"little" {
        return Err("it was saved on a big-endian machine: load it in PyTorch here, and save it again".into());
    }
    let object = pickle::parse(&entry("data.pkl", MOST_IN_PICKLE)?)?;

    let (mut by_storage, mut total) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for (name, value) in tensors_in(state_dict(&object)?) {
        let view = View::of(value).ok_or(format!("{name} is not a dense tensor of real numbers"))?;
        total += (files::value_count(&view.dims)? * view.size()) as u64;
        if total > MOST_REPEATS * file_bytes {
            return Err(format!("its tensors are past the limit of {MOST_REPEATS} times its size").into());
        }
        by_storage.entry(view.storage).or_default().push((name, view));
    }
    let mut named = Vec::new();
    for (storage, views) in by_storage {
        let bytes = entry(&format!("data/{storage}"), file_bytes)?;
        for (name, view) in views {
            let values =
                view.gather(&bytes).ok_or(format!("{name} reaches past the values that are stored"))?;
            named.push((name.into(), files::tensor_from_bytes(view.number, &view.dims, &values)?));
        }
    }
    Ok(named)
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("it is cut short or damaged ({cause})")
}

/// The saved dictionary, or the one state dict among a checkpoint's entries.
fn state_dict(saved: &Object) -> Result<&Entries, Fault> {
    let Object::Dict(entries) = saved else {
        return Err(format!("it holds a whole model or another object: save it with {HOW_TO_SAVE}").into());
    };
    // A checkpoint may also keep a loss or a scheduler's state as tensors, but only parameters have dotted names.
    let has_parameters = |entries: &Entries| tensors_in(entries).any(|(name, _)| name.contains('.'));
    let inner = entries.iter().filter_map(|entry| match entry {
        (Object::Unicode(key), Object::Dict(inner)) if has_parameters(inner) => Some((key, &inner[..])),
        _ => None,
    });
    match Vec::from_iter(inner)[..] {
        _ if has_parameters(entries) => Ok(entries),
        [(_, only)] => Ok(only),
        [] if !entries.is_empty() && tensors_in(entries).count() == entries.len() => Ok(entries),
        [] => Err(format!("it holds no state dict: save one with {HOW_TO_SAVE}").into()),
        [(one, _), (other, _), ..] => Err(format!(
            "it holds weights under both {other:?} and {one:?}: save the ones that you mean, as with \
             torch.save(checkpoint[{other:?}], file)"
        )
        .into()),
    }
}

/// The entries that are tensors of any kind.
fn tensors_in(entries: &Entries) -> impl Iterator<Item = (&str, &Object)> {
    entries.iter().filter_map(|entry| match entry {
        (Object::Unicode(name), value) if call(value)?.0.starts_with("_rebuild_") => {
            Some((name.as_str(), value))
        }
        _ => None,
    })
}

/// The function that would build this object, and its arguments.
fn call(object: &Object) -> Option<(&str, &[Object])> {
    let Object::Reduce { callable, args } = object else { return None };
    match (&**callable, &**args) {
        (Object::Class { class_name, .. }, Object::Tuple(arguments)) => Some((class_name, arguments)),
        _ => None,
    }
}

fn count(object: &Object) -> Option<usize> {
    match *object {
        Object::Int(count) => count.try_into().ok(),
        Object::Long(count) => count.try_into().ok(),
        _ => None,
    }
}

impl<'a> View<'a> {
    fn of(tensor: &'a Object) -> Option<Self> {
        use Object::{Class, PersistentLoad, Tuple, Unicode};
        let (id, offset, dims, strides) = match call(tensor)? {
            ("_rebuild_parameter" | "_rebuild_parameter_with_state", [data, ..]) => return Self::of(data),
            // A seventh argument would say that the stored values are negated.
            ("_rebuild_tensor_v2", [PersistentLoad(id), offset, Tuple(dims), Tuple(strides), _, _]) => {
                (id, count(offset)?, dims, strides)
            }
            _ => return None,
        };
        let Tuple(id) = &**id else { return None };
        let [_, Class { class_name, .. }, Unicode(storage), ..] = &id[..] else { return None };
        let number = match class_name.strip_suffix("Storage")? {
            "Float" => Number::F32,
            "Double" => Number::F64,
            "Half" => Number::F16,
            "BFloat16" => Number::BF16,
            "Long" => Number::I64,
            "Int" => Number::I32,
            "Short" => Number::I16,
            "Char" => Number::I8,
            "Byte" => Number::U8,
            "Bool" => Number::BOOL,
            _ => return None,
        };
        let [dims, strides] =
            [dims, strides].map(|counts| counts.iter().map(count).collect::<Option<Vec<_>>>());
        let view = Self { storage, number, offset, dims: dims?, strides: strides? };
        (view.dims.len() == view.strides.len()).then_some(view)
    }

    /// The bytes in one value.
    fn size(&self) -> usize {
        self.number.bitsize() / 8
    }

    /// The values in row-major order, if the storage has them all.
    fn gather(&self, storage: &[u8]) -> Option<Vec<u8>> {
        let mut values = Vec::new();
        if !self.dims.contains(&0) {
            self.gather_from(storage, 0, self.offset, &mut values)?;
        }
        Some(values)
    }

    fn gather_from(&self, storage: &[u8], axis: usize, start: usize, values: &mut Vec<u8>) -> Option<()> {
        let run = match (&self.dims[axis..], &self.strides[axis..]) {
            (&[length], [1]) => length,
            (&[length, ..], &[stride, ..]) => {
                return (0..length).try_for_each(|index| {
                    self.gather_from(
                        storage,
                        axis + 1,
                        start.checked_add(index.checked_mul(stride)?)?,
                        values,
                    )
                });
            }
            _ => 1,
        };
        values.extend(storage.get(start.checked_mul(self.size())?..)?.get(..run * self.size())?);
        Some(())
    }
}
