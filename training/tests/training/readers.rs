use std::fs;
use std::io::Write;
use std::path::Path;

use lip_training::autodiff::{Device, Shape, files, tensors};
use lip_training::{DataSet, Source, Tensor, fingerprint};

fn load(path: &Path) -> Result<DataSet, String> {
    Source::Path(path.into()).load("").map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let message = load(path).unwrap_err();
    assert!(message.contains(cause), "{message}");
}

/// Each record's red plane holds its number, and its green and blue planes hold 0 and 255.
fn cifar_records(numbers: std::ops::Range<u8>, labels: impl Fn(u8) -> Vec<u8>) -> Vec<u8> {
    numbers
        .flat_map(|number| [labels(number), vec![number; 1024], vec![0; 1024], vec![255; 1024]].concat())
        .collect()
}

#[test]
fn cifar_10_is_split_and_standardised_with_the_authors_constants() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("cifar-10-batches-bin");
    fs::create_dir(&folder).unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let records = |start| cifar_records(start..start + 20, |number| vec![number % 10]);
    (0..5).for_each(|batch| write(&format!("data_batch_{}.bin", batch + 1), &records(batch * 20)));
    write("test_batch.bin", &records(0));

    let data = Source::from("CIFAR-10".to_owned()).load(root.path()).unwrap();
    let mut numbers = Vec::new();
    for examples in [&data.train, data.validation.as_ref().unwrap()] {
        for (image, &label) in
            tensors::to_host(examples.inputs()).unwrap().chunks(3072).zip(examples.labels().unwrap())
        {
            assert!(
                (image[1024] + 0.4822 / 0.1994).abs() < 1e-5
                    && (image[3071] - (1.0 - 0.4465) / 0.2010).abs() < 1e-5
            );
            numbers.push(((image[0] * 0.2023 + 0.4914) * 255.0).round() as u32);
            assert_eq!(numbers.last().unwrap() % 10, label);
        }
    }
    numbers.sort_unstable();
    assert_eq!((data.train.count(), numbers), (98, (0..100).collect()));

    write("data_batch_3.bin", &records(0)[..5000]);
    assert_refused(&folder, "data_batch_3.bin: its 5000 bytes");
    write("data_batch_3.bin", &records(0)[..3073]);
    assert_refused(&folder, "cut short");
    write("data_batch_3.bin", &cifar_records(0..20, |number| vec![number]));
    assert_refused(&folder, "record 10 has label 10");
    assert!(Source::Cifar100.load(root.path()).unwrap_err().to_string().contains("cifar-100-binary.tar.gz"));
}

#[test]
fn cifar_100_takes_the_fine_label() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["train.bin", "test.bin"] {
        fs::write(folder.path().join(name), cifar_records(0..3, |number| vec![19, 97 + number])).unwrap();
    }
    let data = load(folder.path()).unwrap();
    assert_eq!((data.classes, data.train.labels().unwrap()), (100, &[97, 98, 99][..]));
    assert!((tensors::to_host(data.train.inputs()).unwrap()[0] + 0.5071 / 0.2009).abs() < 1e-5);
}

#[test]
fn idx_files_read_the_same_plain_or_gzipped() {
    let images = [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2][..], &[0, 100, 100, 0]].concat();
    let labels = [0, 0, 8, 1, 0, 0, 0, 2, 4, 1];
    let (plain, packed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for split in ["train", "t10k"] {
        for (name, bytes) in [
            (format!("{split}-images-idx3-ubyte"), &images[..]),
            (format!("{split}-labels-idx1-ubyte"), &labels),
        ] {
            fs::write(plain.path().join(&name), bytes).unwrap();
            let file = fs::File::create(packed.path().join(name + ".gz")).unwrap();
            flate2::write::GzEncoder::new(file, Default::default()).write_all(bytes).unwrap();
        }
    }
    let [data, same] = [&plain, &packed].map(|folder| load(folder.path()).unwrap());
    assert_eq!(tensors::to_host(data.train.inputs()).unwrap(), [-1.0, 1.0, 1.0, -1.0]);
    assert_eq!(
        (data.train.shape(), data.train.labels().unwrap(), data.classes),
        (Shape::new(1, 1, 2), &[4, 1][..], 5)
    );
    assert_eq!(fingerprint(&data.train).unwrap(), fingerprint(&same.train).unwrap());

    for (folder, name) in [(&plain, "train-images-idx3-ubyte"), (&packed, "train-images-idx3-ubyte.gz")] {
        let (path, whole) = (folder.path().join(name), fs::read(folder.path().join(name)).unwrap());
        for len in 0..whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            assert_refused(folder.path(), "cut short");
        }
    }
    fs::write(plain.path().join("train-images-idx3-ubyte"), [&[0, 0, 8, 3][..], &[255; 12]].concat())
        .unwrap();
    assert_refused(plain.path(), "must hold from 1");
}

#[test]
fn a_tensor_file_is_used_as_it_is_and_its_faults_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.safetensors");
    let write = |x: &[f32], y: &[i64]| {
        let x = Tensor::from_slice(x, (x.len(), 1, 1, 1), &Device::Cpu).unwrap();
        files::write_tensors(&path, [("x".into(), x), ("y".into(), Tensor::new(y, &Device::Cpu).unwrap())])
            .unwrap();
    };
    write(&[7.5, -2.0], &[0, 2]);
    let data = load(&path).unwrap();
    assert_eq!(
        (tensors::to_host(data.train.inputs()).unwrap(), data.classes, data.test.is_none()),
        (vec![7.5, -2.0], 3, true)
    );
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 1]).unwrap();
    assert_refused(&path, "cut short");
    for (x, y, cause) in [
        (&[1.0, f32::NAN][..], &[0, 1][..], "sample 1 holds a NaN"),
        (&[1.0, 2.0], &[0, -1], "sample 1 has label -1"),
        (&[1.0, 2.0], &[1 << 40, 0], "sample 0 has label"),
        (&[1.0, 2.0], &[0], "2 inputs but 1 labels"),
        (&[], &[], "no samples"),
    ] {
        write(x, y);
        assert_refused(&path, cause);
    }
    assert_refused(&folder.path().join("absent"), "no such file");
}
