//! Compiling the kernels with NVRTC, when a GPU is first used.

use std::ffi::CString;

use candle_core::cuda::cudarc::nvrtc::{result, sys};

use super::failed;
use crate::{Error, Result};

/// All of the kernels, as one CUDA C++ file.
const SOURCE: &str = concat!(
    include_str!("../source/prelude.cu"),
    include_str!("../source/layout.cu"),
    include_str!("../source/layers.cu"),
    include_str!("../source/sequences.cu"),
    include_str!("../source/smooth.cu"),
    include_str!("../source/sums.cu"),
    include_str!("../source/step.cu"),
);

const WHAT: &str = "NVRTC on its kernels";

/// Machine code for one kind of GPU. A driver refuses PTX from a newer NVRTC than itself, but takes this.
pub(super) fn for_capability((major, minor): (i32, i32)) -> Result<Vec<u8>> {
    let source = CString::new(SOURCE).map_err(failed(WHAT))?;
    let program = result::create_program(&source, Some(c"kernels.cu")).map_err(failed(WHAT))?;
    let options = [format!("--gpu-architecture=sm_{major}{minor}"), "--std=c++17".into()];
    // SAFETY: the program was just made, its source outlives it, and it is destroyed last.
    unsafe {
        let binary = build(program, &options);
        result::destroy_program(program).map_err(failed(WHAT))?;
        binary
    }
}

/// # Safety
/// The program must be alive.
unsafe fn build(program: sys::nvrtcProgram, options: &[String]) -> Result<Vec<u8>> {
    // SAFETY: the caller's promise, and `binary` has the size that NVRTC asks for.
    unsafe {
        if let Err(cause) = result::compile_program(program, options) {
            let log = result::get_program_log(program).unwrap_or_default();
            let log = String::from_utf8_lossy(bytemuck::cast_slice(&log));
            return Err(Error::gpu(WHAT, format!("{cause}\n{}", log.trim_end_matches('\0'))));
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).result().map_err(failed(WHAT))?;
        let mut binary = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, binary.as_mut_ptr().cast()).result().map_err(failed(WHAT))?;
        Ok(binary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_compiles_for_each_generation_from_turing_to_blackwell() {
        let declared =
            SOURCE.lines().filter_map(|line| Some(line.strip_prefix("KERNEL(")?.split_once(',')?.0));
        for capability in [(7, 5), (8, 0), (9, 0), (10, 0)] {
            let binary = for_capability(capability).unwrap_or_else(|error| panic!("{error}"));
            let binary = String::from_utf8_lossy(&binary);
            for kernel in declared.clone() {
                assert!(
                    binary.contains(&format!(".text.{kernel}\0")),
                    "{kernel} is missing for {capability:?}"
                );
            }
        }
    }

    #[test]
    fn an_unknown_generation_is_an_error() {
        assert!(for_capability((1, 0)).unwrap_err().to_string().contains("gpu-architecture"));
    }

    #[test]
    fn no_file_of_kernels_is_left_out() {
        for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernels/gpu/source")).unwrap()
        {
            let path = file.unwrap().path();
            assert!(SOURCE.contains(&std::fs::read_to_string(&path).unwrap()), "{}", path.display());
        }
    }
}
