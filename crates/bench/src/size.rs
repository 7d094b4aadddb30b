//! Numbers as people type and read them.

use nearwire_core::{Error, Result};

/// Parses a number of bytes, such as `4096`, `64k`, `1MiB` or `1.5 GB`. Every prefix is a power of 1024.
pub fn parse_size(text: &str) -> Result<usize> {
    let parsed = parse_size::Config::new().with_binary().parse_size(text.trim());
    let size =
        parsed.ok().and_then(|size| isize::try_from(size).ok()).filter(|_| text.contains(|c: char| c.is_ascii_digit()));
    let refuse = || Error::invalid(format_args!("{text:?} is not a size: write it like 4096, 64k or 1MiB"));
    size.map(isize::cast_unsigned).ok_or_else(refuse)
}

/// `value` to about this many significant digits, with no exponent.
pub(crate) fn significant(value: f64, digits: i32) -> String {
    let whole_digits = if value.is_normal() { value.abs().log10().floor() as i32 + 1 } else { digits };
    format!("{value:.*}", (digits - whole_digits).max(0) as usize)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn reads_what_people_type() {
        for (text, size) in
            [("0", 0), (" 8\n", 8), ("64k", 65536), ("1MiB", 1 << 20), ("1.5 gb", 3 << 29), ("1_000", 1000)]
        {
            assert_eq!(parse_size(text).unwrap(), size, "{text:?}");
        }
        for text in ["", "k", "-1", "12 parsecs", "99999999999999999999", "9EiB"] {
            assert!(parse_size(text).unwrap_err().to_string().contains("is not a size"), "{text:?}");
        }
    }
}
