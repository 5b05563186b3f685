//! `.npz` and safetensors files.

use lip_training::autodiff::tensors::to_host;
use lip_training::autodiff::{DType, Device, Shape, Target, files};
use lip_training::{Source, Tensor, fingerprint};
use tempfile::NamedTempFile;

use crate::files::*;

fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    put(file.path(), bytes);
    file
}

/// An `.npz` with this `.npy` file as `x`, and two labels.
fn with_x(npy: Vec<u8>) -> NamedTempFile {
    file(&zipped(&[("x.npy".into(), npy), unzipped(&fixture("plain.npz")).remove(1)]))
}

fn safetensors(named: &[(&str, &Tensor)]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    files::write_tensors(file.path(), named.iter().map(|&(name, tensor)| (name.into(), tensor.clone())))
        .unwrap();
    file
}

/// 0, 1, 2, … in this shape.
fn counting(dims: &[usize]) -> Tensor {
    Tensor::from_iter((0..dims.iter().product()).map(|at: usize| at as f32), &Device::Cpu)
        .unwrap()
        .reshape(dims)
        .unwrap()
}

fn vector(values: &[f64]) -> Tensor {
    Tensor::new(values, &Device::Cpu).unwrap()
}

#[test]
fn every_number_type_reads_as_numpy_wrote_it() {
    let arrays = unzipped(&fixture("types.npz"));
    assert_eq!(arrays.len(), 21);
    for (kind, npy) in arrays {
        let expected = match &kind[1..2] {
            "b" => [1., 1., 0., 1., 1., 1.],
            "u" => [0., 1., 2., 3., 4., 5.],
            _ => [-2., -1., 0., 1., 2., 3.],
        };
        let inputs = load(with_x(npy).path()).unwrap().train.inputs().clone();
        assert_eq!(to_host(&inputs).unwrap(), expected, "{kind}");
        assert!(inputs.dtype() == DType::F64 || !kind.contains("f8"));
    }
}

#[test]
fn compression_order_and_format_change_nothing() {
    let twin = safetensors(&[("x", &counting(&[2, 1, 5, 6])), ("y", &vector(&[3., 0.]))]);
    for path in [&fixture("plain.npz"), &fixture("fortran.npz"), twin.path()] {
        let data = load(path).unwrap();
        assert_eq!(to_host(data.train.inputs()).unwrap(), to_host(&counting(&[60])).unwrap());
        assert_eq!((data.train.shape(), data.train.labels().unwrap()), (Shape::new(1, 5, 6), &[3, 0][..]));
        assert!(data.classes == 4 && data.test.is_none() && data.moments.is_empty());
    }
}

#[test]
fn keras_pixels_get_their_channels_first_and_the_training_moments() {
    let data = load(&fixture("keras.npz")).unwrap();
    // A channel holds 0…29 and 40…69, each plus 60 for every channel before it.
    let deviation = f64::sqrt((30.0 * 30.0 - 1.0) / 12.0 + 20.0 * 20.0);
    assert!((255.0 * data.moments[2].mean - 154.5).abs() < 1e-4);
    let test = data.test.unwrap();
    assert_eq!(test.shape(), Shape::new(3, 5, 6));
    for (at, value) in to_host(test.inputs()).unwrap().into_iter().enumerate() {
        assert!((value - (80.0 + (at % 30) as f64 - 34.5) / deviation).abs() < 1e-5);
    }
}

#[test]
fn the_channels_are_found_or_asked_for() {
    let read = |dims: &[usize], axis: Option<f64>| {
        let (x, y, axis) =
            (counting(&[&[1], dims].concat()), vector(&[0.]), axis.map(|axis| vector(&[axis])));
        let named = [("x", &x), ("y", &y)].into_iter().chain(axis.iter().map(|axis| ("channel_axis", axis)));
        load(safetensors(&Vec::from_iter(named)).path()).map(|data| data.train)
    };
    // The last number is the second value of the result, which is C if the channels were last.
    for (dims, axis, shape, second) in [
        (&[7][..], None, "7×1×1", 1.),
        (&[8, 9], None, "1×8×9", 1.),
        (&[3, 8, 9], None, "3×8×9", 1.),
        (&[16, 4, 4], None, "16×4×4", 1.),
        (&[7, 1, 1], None, "7×1×1", 1.),
        (&[8, 9, 3], None, "3×8×9", 3.),
        (&[8, 8, 2], None, "2×8×8", 2.),
        (&[3, 3, 3], Some(-1.), "3×3×3", 3.),
        (&[8, 9, 3], Some(1.), "8×9×3", 1.),
        (&[2, 50], Some(1.), "2×1×50", 1.),
        (&[50, 2], Some(-1.), "2×1×50", 2.),
    ] {
        let examples = read(dims, axis).unwrap();
        assert_eq!(
            (examples.shape().to_string(), to_host(examples.inputs()).unwrap()[1]),
            (shape.into(), second)
        );
    }
    assert_eq!(read(&[], None).unwrap().shape(), Shape::new(1, 1, 1));
    for dims in [&[3, 3, 3][..], &[4, 4, 3], &[8, 8, 8], &[8, 50, 1], &[9, 9, 16], &[2, 50], &[50, 2]] {
        assert!(read(dims, None).unwrap_err().contains("channel_axis=-1"), "{dims:?}");
    }
    assert!(read(&[3, 3, 3], Some(2.)).unwrap_err().contains("must be 1 or -1"));
    assert!(read(&[3, 3, 3, 3], None).unwrap_err().contains("from 1 to 4 axes"));
}

#[test]
fn splits_are_found_by_their_usual_names() {
    let (x, [train, validation, test]) = (counting(&[1, 2]), [0., 1., 2.].map(|label| vector(&[label])));
    let named = [
        ("train_images", &x),
        ("train_labels", &train),
        ("X_val", &x),
        ("y_val", &validation),
        ("xTest", &x),
        ("yTest", &test),
    ];
    let [two, three] = [&named[..4], &named].map(|named| load(safetensors(named).path()).unwrap());
    assert!(two.validation.is_none() && two.test.unwrap().classes() == 2);
    assert!(three.validation.unwrap().classes() == 2 && three.classes == 3);
}

#[test]
fn faults_in_the_arrays_are_named() {
    let (x, y) = (&counting(&[2, 1, 5, 5]), &vector(&[0., 1.]));
    for (named, cause) in [
        (&[("x", &vector(&[1., f64::NAN])), ("y", y)][..], "sample 1 holds a NaN"),
        (&[("x", x), ("y", &vector(&[0., -1.]))], "sample 1 has label -1"),
        (&[("x", x), ("y", &vector(&[1e12, 0.]))], "sample 0 has label"),
        (&[("x", x), ("y", &vector(&[0.5, 0.]))], "--regression"),
        (&[("x", x), ("y", &counting(&[2, 3]))], "argmax(1)"),
        (&[("x", x), ("y", &vector(&[0.]))], "2 inputs but 1 labels"),
        (&[("x", &vector(&[])), ("y", &vector(&[]))], "no samples"),
        (&[("arr_0", x), ("arr_1", y)], "[arr_0, arr_1]: save it with"),
        (&[("x", x), ("x_train", x), ("y", y)], "both x and x_train"),
        (&[("x", x), ("y", y), ("x_test", x)], "x_test, but no y"),
        (&[("x", x), ("y", y), ("x_test", y), ("y_test", y)], "1×5×5 in x but 1×1×1 in x_test"),
        (&[("x", x), ("y", y), ("x_test", &x.to_dtype(DType::U8).unwrap()), ("y_test", y)], "uint8"),
    ] {
        assert_refused(safetensors(named).path(), cause);
    }
    let causes = ["Python objects", "numpy.unique", "real numbers", "structured array"];
    for ((_, npy), cause) in unzipped(&fixture("no_numbers.npz")).into_iter().zip(causes) {
        assert_refused(file(&npy).path(), "a single NumPy array");
        assert_refused(with_x(npy).path(), cause);
    }
    assert_refused(&fixture("absent"), "no such file");
    assert_refused(file(b"x,y\n1,0\n").path(), "numpy.savez");
    for path in [&fixture("fortran.npz"), safetensors(&[("x", x), ("y", y)]).path()] {
        let whole = std::fs::read(path).unwrap();
        (0..whole.len()).step_by(7).for_each(|len| assert_refused(file(&whole[..len]).path(), "cut short"));
    }
}

#[test]
fn headers_past_the_limits_are_refused_before_anything_is_allocated() {
    let npy = |shape: &str| {
        let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}");
        [b"\x93NUMPY\x02\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
    };
    for (npy, cause) in [
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".into(), "its header is past the limit"),
        (npy("(100000, 100000)"), "past the limit"),
        (npy("(0, 4294967296, 4294967296)"), "past the limit"),
        (npy("(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "9 axes"),
        (npy("(90000, 90000)"), "cut short for its shape"),
        (npy(&"(".repeat(1000)), "structured array"),
    ] {
        assert_refused(with_x(npy).path(), cause);
    }
}

#[test]
fn a_regression_takes_y_as_real_targets() {
    let read = |named: &[(&str, &Tensor)]| {
        let file = safetensors(named);
        Source::Path(file.path().into()).load_regression().map_err(|error| error.to_string())
    };
    let (x, rows) = (&counting(&[2, 4]), &(counting(&[2, 3]) - 0.5).unwrap());
    let data = read(&[("x", x), ("y", rows), ("x_test", x), ("y_test", rows)]).unwrap();
    assert_eq!((data.classes, data.train.target(1)), (3, Target::Values(&[2.5, 3.5, 4.5])));
    assert!(data.with_label_noise(0.1, 0).unwrap_err().to_string().contains("real targets"));
    let [one, other] = [0.25, 0.5].map(|last| read(&[("x", x), ("y", &vector(&[-1., last]))]).unwrap());
    assert!(one.classes == 1 && fingerprint(&one.train).unwrap() != fingerprint(&other.train).unwrap());

    let narrower = read(&[("x", x), ("y", rows), ("x_test", x), ("y_test", &vector(&[0., 0.]))]);
    assert!(narrower.unwrap_err().contains("1 targets in y_test, but 3"));
    assert!(read(&[("x", x), ("y", &vector(&[0., f64::NAN]))]).unwrap_err().contains("sample 1"));
    assert!(Source::FashionSmall.load_regression().unwrap_err().to_string().contains("it has classes"));
}
