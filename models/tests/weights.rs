//! `.pth` files as PyTorch wrote them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use lip_models::autodiff::tensors;
use lip_models::{DType, Device, weights};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

/// Each tensor's shape and values, by its name.
type Contents = BTreeMap<String, (Vec<usize>, Vec<f64>)>;

fn read(path: &Path) -> Result<Contents, String> {
    let named = weights::read(path, DType::F64, &Device::Cpu).map_err(|error| error.to_string())?;
    let contents = named
        .into_iter()
        .map(|(name, tensor)| (name, (tensor.dims().into(), tensors::to_host(&tensor).unwrap())));
    Ok(contents.collect())
}

#[test]
fn state_dicts_views_and_checkpoints_read_as_the_safetensors_file() {
    let expected = read(&fixture("expected.safetensors")).unwrap();
    assert_eq!(expected["conv.weight"].0, [3, 2, 2, 2]);
    for name in ["plain.pth", "views.pth", "checkpoint.pth"] {
        assert_eq!(read(&fixture(name)).unwrap(), expected, "{name}");
    }
}

#[test]
fn other_files_of_pytorch_get_advice() {
    for (name, cause) in [
        ("two.pth", "torch.save(checkpoint[\"model\"], file)"),
        ("whole.pth", "model.state_dict()"),
        ("legacy.pth", "before 1.6"),
        ("protocol4.pth", "without pickle_protocol"),
        ("sparse.pth", "fc.weight is not a dense tensor"),
        ("expanded.pth", "past the limit"),
    ] {
        let message = read(&fixture(name)).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_changed_value_is_noticed() {
    let (mut bytes, file) =
        (std::fs::read(fixture("plain.pth")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let values = &read(&fixture("plain.pth")).unwrap()["conv.bias"].1;
    let stored: Vec<u8> = values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect();
    let at = bytes.windows(stored.len()).position(|window| window == stored).unwrap();
    bytes[at] ^= 1;
    std::fs::write(file.path(), bytes).unwrap();
    assert!(read(file.path()).unwrap_err().contains("damaged"));
}

#[test]
fn pickles_that_would_exhaust_memory_or_the_stack_are_refused() {
    let pickles = [
        // A string of 4 GB; tuples 100,000 deep; and a pair of itself, 50 times over.
        (b"X\xff\xff\xff\xff".to_vec(), "damaged"),
        ([&b"N"[..], &[0x85; 100_000], b"."].concat(), "past the limit"),
        ([&b"N"[..], &b"q\0h\0\x86".repeat(50), b"."].concat(), "past the limit"),
    ];
    for (pickle, cause) in pickles {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut archive = zip::ZipWriter::new(file.as_file());
        archive.start_file("model/data.pkl", zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&pickle).unwrap();
        archive.finish().unwrap();
        assert!(read(file.path()).unwrap_err().contains(cause));
    }
}
