//! What a connector's `auth` names: a [`Scheme`] from the list [`SCHEMES`], and the options that it takes.

use std::fmt;
use std::sync::LazyLock;

use hookwake_core::Secret;
use http::HeaderName;
use serde::de::{self, EnumAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::mac::{Algorithm, Encoding};
use crate::{SCHEMES, Sender, generic};

/// A way to prove calls. Each sender's file defines its own.
#[derive(Clone, Copy)]
pub struct Scheme {
    /// The value of `auth` in a connector's config.
    pub name: &'static str,
    /// The name that the console shows.
    pub label: &'static str,
    pub setup: Setup,
    /// Whether callers write their own bodies, and so can name a thread in them.
    pub is_for_scripts: bool,
    /// Headers that mark a call as this sender's. A connector with another scheme suggests this one when it sees them.
    pub(crate) hint_headers: &'static [&'static str],
    /// Makes the sender, and takes the options that it uses out of the argument.
    pub(crate) build: fn(&mut Options) -> Result<Box<dyn Sender>, OptionError>,
}

/// The fields of a connector's `config` that only some schemes take.
#[derive(Default)]
pub struct Options {
    pub header: Option<String>,
    pub algorithm: Option<Algorithm>,
    pub encoding: Option<Encoding>,
    pub prefix: Option<String>,
    pub verify_token: Option<Secret>,
}

/// An option that a scheme needs and lacks, or has and does not take.
#[derive(Debug)]
pub struct OptionError {
    pub field: &'static str,
    pub problem: &'static str,
}

/// What an operator has to do in the sender's settings.
#[derive(Clone, Copy)]
pub struct Setup {
    /// Where the sender shows the secret, if the sender generates it.
    pub secret_from: Option<&'static str>,
    pub steps: &'static str,
}

impl Scheme {
    /// Fails if an option that the scheme needs is missing, or if one is given that it does not take.
    pub fn sender(self, mut options: Options) -> Result<Box<dyn Sender>, OptionError> {
        let sender = (self.build)(&mut options)?;
        options
            .left_over()
            .map_or(Ok(sender), |field| Err(OptionError { field, problem: "this `auth` does not take it" }))
    }

    /// Whether a connector's config needs a `verifyToken`.
    pub fn needs_verify_token(self) -> bool {
        (self.build)(&mut Options::default()).is_err_and(|error| error.field == "verifyToken")
    }

    /// Every scheme in the order for a menu: the default, the services by label, and the other schemes for scripts.
    pub fn menu() -> Vec<Self> {
        sorted(|scheme| match scheme.is_for_scripts {
            true => (scheme.name != Self::default().name, ""),
            false => (false, scheme.label),
        })
    }
}

/// Equal keys keep the order of [`SCHEMES`]. This sorts by insertion, since `sort_by_key` adds kilobytes to the Worker.
fn sorted(key: fn(&Scheme) -> (bool, &'static str)) -> Vec<Scheme> {
    let mut all = Vec::new();
    for scheme in SCHEMES {
        all.insert(all.partition_point(|other| key(other) <= key(scheme)), *scheme);
    }
    all
}

impl Default for Scheme {
    fn default() -> Self {
        generic::BEARER
    }
}

impl Serialize for Scheme {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

/// The names that an error offers: first the schemes for scripts, and then the services.
static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let schemes = sorted(|scheme| if scheme.is_for_scripts { (false, "") } else { (true, scheme.name) });
    schemes.iter().map(|scheme| scheme.name).collect()
});

/// A scheme is read as an enum is, so that its errors are worded like those of a config's other fields.
impl<'de> Deserialize<'de> for Scheme {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ByName;

        impl<'de> Visitor<'de> for ByName {
            type Value = Scheme;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("enum Scheme")
            }

            fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<Scheme, A::Error> {
                let (name, variant) = data.variant::<String>()?;
                let scheme = SCHEMES.iter().find(|scheme| scheme.name == name);
                let scheme = scheme.ok_or_else(|| de::Error::unknown_variant(&name, &NAMES))?;
                variant.unit_variant().map(|()| *scheme)
            }
        }

        deserializer.deserialize_enum("Scheme", &[], ByName)
    }
}

impl Options {
    pub(crate) fn header(&mut self) -> Result<HeaderName, OptionError> {
        let name = required("header", &mut self.header)?;
        name.trim().parse().map_err(|_| OptionError { field: "header", problem: "it is not a header's name" })
    }

    fn left_over(&self) -> Option<&'static str> {
        let fields = [
            ("header", self.header.is_some()),
            ("algorithm", self.algorithm.is_some()),
            ("encoding", self.encoding.is_some()),
            ("prefix", self.prefix.is_some()),
            ("verifyToken", self.verify_token.is_some()),
        ];
        fields.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }
}

pub(crate) fn required<T>(field: &'static str, value: &mut Option<T>) -> Result<T, OptionError> {
    value.take().ok_or(OptionError { field, problem: "this `auth` needs it" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_is_found_by_its_name() {
        for scheme in SCHEMES {
            let found: Scheme = serde_json::from_value(serde_json::json!(scheme)).unwrap();
            assert_eq!(found.label, scheme.label);
        }
    }
}
