//! What the Rust transforms share.

/// Returns the JSON object `order` with one more member.
pub fn stamp(order: &[u8]) -> Vec<u8> {
    [order.strip_suffix(b"}").unwrap_or(order), br#","checked":true}"#].concat()
}
