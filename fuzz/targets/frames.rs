//! What recordings and graphs have in common.

/// Mends the checksums of the frames, which would otherwise turn nearly every mutation away.
pub fn mend(file: &mut [u8]) -> Option<()> {
    let mut at = 12;
    loop {
        let length = u32::from_le_bytes(*file.get(at + 8..)?.first_chunk()?) as usize;
        let checksum = crc32fast::hash(file.get(at + 8..at + 13 + length)?);
        file[at + 4..at + 8].copy_from_slice(&checksum.to_le_bytes());
        at += 13 + length;
    }
}
