//! Reading and writing files of tensors, and what the other crates' readers share.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

/// The types of number that files hold.
pub use safetensors::Dtype as Number;
use safetensors::{SafeTensorError, SafeTensors, View};

use crate::{DType, Device, Error, Result, Tensor};

/// The most values in one array of a file. That is 56 times CIFAR-10's training images.
pub const MOST_VALUES: u64 = 1 << 33;
/// The most axes of an array in a file.
const MOST_AXES: usize = 8;
/// The most bytes in a safetensors file, which is read whole.
const MOST_BYTES: u64 = 1 << 36;
/// The entry of a safetensors file's metadata that holds its checksum.
const CHECKSUM: &str = "lip_crc32";

/// What a file is by its first bytes, whatever its name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A header in JSON, and tensors.
    Safetensors,
    /// What `numpy.savez` and `torch.save` write.
    Zip,
    /// Anything compressed by gzip.
    Gzip,
    /// A tar archive.
    Tar,
    /// A Python pickle.
    Pickle,
    /// One NumPy array.
    Npy,
    /// None of these.
    Other,
}

impl Format {
    /// Reads only the start of the file.
    pub fn of(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(262).read_to_end(&mut start)).map_err(Error::Read)?;
        Ok(match start[..] {
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x80, 2..=5, ..] => Self::Pickle,
            _ if start.starts_with(b"\x93NUMPY") => Self::Npy,
            _ if start.get(257..) == Some(b"ustar") => Self::Tar,
            _ => Self::Other,
        })
    }
}

/// Whether a JPEG file ends before the image's end marker. A decoder would paint the rest grey, without an error.
///
/// A thumbnail within a segment has markers of its own, and so has a video that a phone appends.
#[doc(hidden)]
pub fn jpeg_is_cut_short(mut jpeg: &[u8]) -> bool {
    loop {
        let skipped = match *jpeg {
            [] => return true,
            [0xff, 0xd9, ..] => return false,
            // A segment, with its length. Within a scan, 0xff is followed only by 0 or a restart marker.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            _ => 1,
        };
        jpeg = jpeg.get(skipped..).unwrap_or_default();
    }
}

/// The number of values in an array whose shape a file declares, if that shape is within the limits.
pub fn value_count(dims: &[usize]) -> Result<usize> {
    if dims.len() > MOST_AXES {
        return Err(invalid(format!("an array has {} axes, but the limit is {MOST_AXES}", dims.len())));
    }
    // An axis of length 0 must not hide the others, since strides are their products.
    if dims.iter().fold(1u64, |count, &dim| count.saturating_mul(dim.max(1) as u64)) > MOST_VALUES {
        return Err(invalid(format!("the shape {dims:?} is past the limit of {MOST_VALUES} values")));
    }
    Ok(dims.iter().product())
}

/// A tensor on the CPU from little-endian numbers in row-major order.
///
/// Types that candle lacks are widened, and booleans become the floats 0 and 1.
pub fn tensor_from_bytes(number: Number, dims: &[usize], bytes: &[u8]) -> Result<Tensor> {
    fn widened<const N: usize, T: candle_core::WithDType>(
        bytes: &[u8],
        dims: &[usize],
        widen: impl Fn([u8; N]) -> T,
    ) -> Result<Tensor> {
        Ok(Tensor::from_vec(bytes.as_chunks().0.iter().copied().map(widen).collect(), dims, &Device::Cpu)?)
    }
    if value_count(dims)? * number.bitsize() != 8 * bytes.len() {
        return Err(invalid(format!("{} bytes do not make an array of shape {dims:?}", bytes.len())));
    }
    let dtype = match number {
        Number::BOOL => return widened(bytes, dims, |[byte]| f32::from(byte != 0)),
        Number::I8 => return widened(bytes, dims, |bytes| i16::from(i8::from_le_bytes(bytes))),
        Number::U16 => return widened(bytes, dims, |bytes| u32::from(u16::from_le_bytes(bytes))),
        Number::U64 => return widened(bytes, dims, |bytes| u64::from_le_bytes(bytes) as f64),
        Number::U8 => DType::U8,
        Number::U32 => DType::U32,
        Number::I16 => DType::I16,
        Number::I32 => DType::I32,
        Number::I64 => DType::I64,
        Number::F16 => DType::F16,
        Number::BF16 => DType::BF16,
        Number::F32 => DType::F32,
        Number::F64 => DType::F64,
        _ => return Err(invalid(format!("it holds numbers of type {number}: save them as float32"))),
    };
    Ok(Tensor::from_raw_buffer(bytes, dtype, dims, &Device::Cpu)?)
}

/// The tensors of a safetensors file, on the CPU. A file from [`write_tensors`] must match its checksum.
pub fn read_tensors(path: &Path) -> Result<HashMap<String, Tensor>> {
    with_checked(path, |file| {
        file.iter()
            .map(|(name, view)| {
                Ok((name.into(), tensor_from_bytes(view.dtype(), view.shape(), view.data())?))
            })
            .collect()
    })
}

/// Checks a safetensors file's layout and checksum, as [`read_tensors`] does, without making its tensors.
pub fn check_tensors(path: &Path) -> Result<()> {
    with_checked(path, |_| Ok(()))
}

fn with_checked<T>(path: &Path, read: impl FnOnce(SafeTensors<'_>) -> Result<T>) -> Result<T> {
    if Format::of(path)? != Format::Safetensors {
        return Err(Error::Format(SafeTensorError::InvalidHeaderLength));
    }
    if path.metadata().map_err(Error::Read)?.len() > MOST_BYTES {
        return Err(invalid(format!("it is past the limit of {MOST_BYTES} bytes")));
    }
    let bytes = std::fs::read(path).map_err(Error::Read)?;
    let file = SafeTensors::deserialize(&bytes).map_err(Error::Format)?;
    let (_, header) = SafeTensors::read_metadata(&bytes).map_err(Error::Format)?;
    let stated = header.metadata().as_ref().and_then(|metadata| metadata.get(CHECKSUM));
    if stated.is_some_and(|stated| *stated != checksum(&file.iter().collect())) {
        return Err(Error::Checksum);
    }
    read(file)
}

fn invalid(reason: String) -> Error {
    Error::Read(std::io::Error::new(ErrorKind::InvalidData, reason))
}

/// Writes a safetensors file with a checksum in its metadata, through [`write_atomically`].
pub fn write_tensors(path: &Path, named: impl IntoIterator<Item = (String, Tensor)>) -> Result<()> {
    let named: BTreeMap<_, _> = named.into_iter().collect();
    let metadata = HashMap::from([(CHECKSUM.into(), checksum(&named))]);
    write_atomically(path, &safetensors::serialize(named, Some(metadata)).map_err(Error::Format)?)
}

/// The CRC-32 of each tensor's name and bytes, in the order of the names.
fn checksum(named: &BTreeMap<impl AsRef<str>, impl View>) -> String {
    let mut crc = crc32fast::Hasher::new();
    for (name, tensor) in named {
        crc.update(name.as_ref().as_bytes());
        crc.update(&tensor.data());
    }
    format!("{:08x}", crc.finalize())
}

/// Writes a file so that readers, and a crash, leave either the old content or all of the new.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = atomic_write_file::AtomicWriteFile::open(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().map_err(|cause| Error::Write { path: path.into(), cause })
}
