//! Making the files that readers are tested on.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use lip_training::{DataSet, Source, fingerprint};

/// A name and its content.
pub type Entry = (String, Vec<u8>);

pub fn load(path: &Path) -> Result<DataSet, String> {
    Source::Path(path.into()).load("").map_err(|error| error.to_string())
}

#[track_caller]
pub fn assert_refused(path: &Path, cause: &str) {
    let message = load(path).unwrap_err();
    assert!(message.contains(cause), "{message}");
}

pub fn fingerprints(data: &DataSet) -> Vec<String> {
    let splits = [&data.train].into_iter().chain(&data.validation).chain(&data.test);
    splits.map(|examples| fingerprint(examples).unwrap()).collect()
}

/// A file that NumPy or Pillow wrote.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

pub fn put(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Each record's red plane holds its number, and its green and blue planes hold 0 and 255.
pub fn cifar_records(numbers: std::ops::Range<u8>, labels: impl Fn(u8) -> Vec<u8>) -> Vec<u8> {
    numbers
        .flat_map(|number| [labels(number), vec![number; 1024], vec![0; 1024], vec![255; 1024]].concat())
        .collect()
}

pub fn cifar_100_files() -> [Entry; 2] {
    [("train", 0..3), ("test", 3..4)].map(|(split, numbers)| {
        (format!("cifar-100-binary/{split}.bin"), cifar_records(numbers, |number| vec![0, number]))
    })
}

/// Two images of 1×2 in each split, with the labels 4 and 1.
pub fn idx_files() -> [Entry; 4] {
    let images = [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2][..], &[0, 100, 100, 0]].concat();
    let labels = vec![0, 0, 8, 1, 0, 0, 0, 2, 4, 1];
    ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]
        .map(|name| (format!("{name}-ubyte"), if name.ends_with('3') { &images } else { &labels }.clone()))
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tarred(entries: &[Entry]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in entries {
        let mut header = tar::Header::new_gnu();
        // `set_path` refuses paths that lead outside.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn zipped(entries: &[Entry]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in entries {
        archive.start_file(name, stored).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn unzipped(path: &Path) -> Vec<Entry> {
    let mut archive = zip::ZipArchive::new(fs::File::open(path).unwrap()).unwrap();
    let entries = (0..archive.len()).map(|index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.name().unwrap().into_owned(), bytes)
    });
    entries.collect()
}
