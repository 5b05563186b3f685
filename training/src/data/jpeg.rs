//! Whether a JPEG file is whole. `lip-training` and `lip-models` share this file through a link.

/// Whether the file ends before the image's end marker. The decoder would paint the rest grey, without an error.
///
/// A thumbnail within a segment has markers of its own, and so has a video that a phone appends.
pub(super) fn is_cut_short(mut jpeg: &[u8]) -> bool {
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
