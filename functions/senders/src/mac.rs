//! Checking an HMAC in constant time.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Refusal;

/// Passes if any of `candidates` is the HMAC-SHA256 of `parts`, one after the other.
pub(crate) fn verify_sha256(
    key: &[u8],
    parts: &[&[u8]],
    candidates: impl IntoIterator<Item = Vec<u8>>,
) -> Result<(), Refusal> {
    let mut candidates = candidates.into_iter().peekable();
    // Without a candidate the body is not worth hashing.
    candidates.peek().ok_or(Refusal::WrongSignature)?;
    let mac = Hmac::<Sha256>::new_from_slice(key).map_err(|_| Refusal::WrongSignature)?;
    let mac = parts.iter().fold(mac, |mac, part| mac.chain_update(part));
    candidates
        .any(|candidate| mac.clone().verify_slice(&candidate).is_ok())
        .then_some(())
        .ok_or(Refusal::WrongSignature)
}

/// The bytes of a signature that is written as `prefix` and hex.
pub(crate) fn from_hex(prefix: &str, signature: &str) -> Option<Vec<u8>> {
    hex::decode(signature.trim().strip_prefix(prefix)?).ok()
}
