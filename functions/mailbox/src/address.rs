//! A Solana wallet's address. It is stored and shown in CAIP-10, and may be given bare.

use ed25519_dalek::{Signature, VerifyingKey};
use serde::{Deserialize, Serialize, Serializer};

const MAINNET: &str = "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp:";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address([u8; 32]);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        base58(text.strip_prefix(MAINNET).unwrap_or(text)).map(Self).ok_or("it is not a Solana public key in base58")
    }
}

impl Address {
    pub(crate) fn bare(&self) -> String {
        bs58::encode(self.0).into_string()
    }

    pub(crate) fn has_signed(&self, text: &str, signature: &str) -> bool {
        let (Ok(key), Some(signature)) = (VerifyingKey::from_bytes(&self.0), base58(signature.trim())) else {
            return false;
        };
        key.verify_strict(text.as_bytes(), &Signature::from_bytes(&signature)).is_ok()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{MAINNET}{}", self.bare())
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Decoding is quadratic, so the length is checked first.
pub(crate) fn base58<const N: usize>(text: &str) -> Option<[u8; N]> {
    (text.len() <= 2 * N).then(|| bs58::decode(text).into_vec().ok()?.try_into().ok())?
}
