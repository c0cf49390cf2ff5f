//! UNSIGNED5, in which HotSpot packs the numbers of field tables and debug information.

/// Reads a number of up to five bytes, each worth 64 times the one before. A byte under 192 is the last.
/// The lowest `unused` values of a byte never occur, so bytes count from there, and one of them gives `None`.
pub fn unsigned5(bytes: &mut impl Iterator<Item = u8>, unused: u8) -> Option<u32> {
    let mut sum = 0u32;
    for position in 0..5 {
        let byte = bytes.next()?;
        sum = sum.wrapping_add(u32::from(byte.checked_sub(unused)?) << (6 * position));
        if byte < 192 {
            break;
        }
    }
    Some(sum)
}
