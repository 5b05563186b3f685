//! NumPy's `.npz`: a zip archive with an `.npy` file for each array.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use lip_autodiff::files::{self, Number};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};
use zip::ZipArchive;

use super::stream;
use crate::Tensor;
use crate::error::Fault;

/// NumPy writes 118 bytes.
const MOST_IN_HEADER: usize = 1 << 12;
/// Enough for any shape within the limit on values, and too few for the product of its lengths to overflow.
const MOST_DIGITS: usize = 15;
const RECORDS: &str = "it is a structured array: save each field as an array of its own";

pub(super) struct Npz(ZipArchive<BufReader<File>>);

impl Npz {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        Ok(Self(ZipArchive::new(BufReader::new(File::open(path)?)).map_err(stream::damaged)?))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().flatten().filter_map(|name| Some(name.strip_suffix(".npy")?.into())).collect()
    }

    pub fn read(&mut self, name: &str) -> Result<Tensor, Fault> {
        let mut source = self.0.by_name(&format!("{name}.npy")).map_err(stream::damaged)?;
        let header = header(&mut source)?;
        let DType::Plain(kind) = header.dtype() else { return Err(RECORDS.into()) };
        let number = number(&kind)?;
        let size = number.bitsize() / 8;
        let mut dims: Vec<usize> = header.shape().iter().map(|&dim| dim as usize).collect();
        let mut bytes = stream::array(source, &dims, size)?;
        if kind.endianness() == Endianness::Big {
            bytes.chunks_mut(size).for_each(<[u8]>::reverse);
        }
        if header.order() == Order::C {
            return Ok(files::tensor_from_bytes(number, &dims, &bytes)?);
        }
        dims.reverse();
        Ok(files::tensor_from_bytes(number, &dims, &bytes)?.permute(Vec::from_iter((0..dims.len()).rev()))?)
    }
}

/// npyz allocates whatever length a header declares, and its parser's time doubles with each nested bracket.
fn header(source: &mut impl Read) -> Result<NpyHeader, Fault> {
    let start: [u8; 8] = stream::next(source)?;
    let length: Vec<u8> = match start {
        [.., 1, 0] => stream::next::<2>(source)?.into(),
        _ => stream::next::<4>(source)?.into(),
    };
    let declared = length.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    if declared > MOST_IN_HEADER {
        return Err(format!("its header is past the limit of {MOST_IN_HEADER} bytes").into());
    }
    let mut text = vec![0; declared];
    source.read_exact(&mut text).map_err(stream::damaged)?;
    if text.contains(&b'[') || text.iter().filter(|byte| b"{(".contains(byte)).count() > 2 {
        return Err(RECORDS.into());
    }
    let shape = text.iter().skip_while(|&&byte| byte != b'(').take_while(|&&byte| byte != b')');
    if shape.filter(|byte| byte.is_ascii_alphanumeric()).count() > MOST_DIGITS {
        return Err(format!("its shape is past the limit of {} values", files::MOST_VALUES).into());
    }
    NpyHeader::from_reader(&[&start[..], &length, &text].concat()[..]).map_err(stream::damaged)
}

fn number(kind: &TypeStr) -> Result<Number, Fault> {
    let advice = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Bool, 1) => return Ok(Number::BOOL),
        (TypeChar::Uint, 1) => return Ok(Number::U8),
        (TypeChar::Uint, 2) => return Ok(Number::U16),
        (TypeChar::Uint, 4) => return Ok(Number::U32),
        (TypeChar::Uint, 8) => return Ok(Number::U64),
        (TypeChar::Int, 1) => return Ok(Number::I8),
        (TypeChar::Int, 2) => return Ok(Number::I16),
        (TypeChar::Int, 4) => return Ok(Number::I32),
        (TypeChar::Int, 8) => return Ok(Number::I64),
        (TypeChar::Float, 2) => return Ok(Number::F16),
        (TypeChar::Float, 4) => return Ok(Number::F32),
        (TypeChar::Float, 8) => return Ok(Number::F64),
        (TypeChar::Object, _) => {
            "pickled Python objects: save numbers of one shape, as with .astype(\"float32\")"
        }
        (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => {
            "text: save numbers, such as numpy.unique(y, return_inverse=True)[1] for the names of classes"
        }
        _ => &format!("values of type {kind}: save real numbers, as with .astype(\"float32\")"),
    };
    Err(format!("it holds {advice}").into())
}
