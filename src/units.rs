//! Sizes in bytes, as they are printed and typed.

/// `3.6 MB`, in powers of 1,000.
pub fn size(bytes: u64) -> String {
    let mut value = bytes as f64;
    for unit in ["B", "kB", "MB", "GB"] {
        if value < 999.5 {
            let decimals = usize::from(unit != "B" && value < 99.95);
            return format!("{value:.decimals$} {unit}");
        }
        value /= 1000.0;
    }
    format!("{value:.1} TB")
}

/// Reads `5M`, `5m`, `5MB` or `5 MiB`, all in powers of 1,024, as the JVM's own options have it.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|_| format!("{text:?} is no size; write 512K, 100M or 2G"))
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn every_spelling_of_a_size_means_the_same() {
        for text in ["5M", "5m", "5MB", "5mb", " 5 MiB ", "5120k", "5242880", "5242880B"] {
            assert_eq!(parse_size(text), Ok(5 << 20), "{text}");
        }
        assert_eq!(parse_size("1.5G"), Ok(3 << 29));
        for text in ["", "M", "-5M", "5X", "big", "inf", "1e30"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
