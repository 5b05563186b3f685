//! Which axis of an array of inputs holds the channels.

use crate::Tensor;
use crate::error::Fault;

/// The array of a data file that settles it.
pub(super) const CHANNEL_AXIS: &str = "channel_axis";
/// Grey or colour, with or without alpha. A longer axis is taken for a side of an image.
const FEW: usize = 4;

/// The inputs as N×C×H×W or N×D. A shape that could mean two things needs `channel_axis`.
pub(super) fn channels_first(inputs: &Tensor, channel_axis: Option<f64>) -> Result<Tensor, Fault> {
    let dims = inputs.dims();
    if dims.contains(&0) {
        return Err(format!("its shape is {dims:?}, so there are no samples").into());
    }
    let is_last = match (dims, channel_axis) {
        ([_], _) => return Ok(inputs.unsqueeze(1)?),
        ([_, _], _) => return Ok(inputs.clone()),
        (&[_, a, b], None) if a == b || a.min(b) > FEW => return Ok(inputs.unsqueeze(1)?),
        ([_, _, _] | [_, _, _, _], Some(1.0)) => false,
        ([_, _, _], Some(2.0 | -1.0)) | ([_, _, _, _], Some(3.0 | -1.0)) => true,
        ([_, _, _] | [_, _, _, _], Some(axis)) => {
            return Err(format!("{CHANNEL_AXIS} is {axis}, but must be 1 or -1").into());
        }
        ([_, 1, 1, 1], None) => false,
        (&[_, a, b, c], None) if (a <= FEW && c > FEW) || (b == c && a != b) => false,
        (&[_, a, b, c], None) if a.min(b) > FEW && (c == 3 || (a == b && c <= FEW)) => true,
        ([_, _, _] | [_, _, _, _], None) => {
            let reason = format!(
                "its shape {dims:?} does not show where the channels are: save one more array, \
                 {CHANNEL_AXIS}=1 if they follow the samples' axis or {CHANNEL_AXIS}=-1 if they come last"
            );
            return Err(reason.into());
        }
        _ => return Err(format!("its shape is {dims:?}, but inputs have from 1 to 4 axes").into()),
    };
    // A sequence is an image of one row.
    let inputs =
        if dims.len() == 3 { inputs.unsqueeze(if is_last { 1 } else { 2 })? } else { inputs.clone() };
    Ok(if is_last { inputs.permute((0, 3, 1, 2))? } else { inputs })
}
