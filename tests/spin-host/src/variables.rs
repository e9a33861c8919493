//! Variables: an app's come from the environment, and a component sees only those it lists.

use std::collections::BTreeMap;

use wasmtime::error::Context as _;
use wasmtime::{Result, ensure};

use crate::instance::Instance;
use crate::instance::fermyon::spin::variables::{Error, Host};
use crate::manifest::Variable;

pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub(crate) fn resolve(
        declared: BTreeMap<String, Variable>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let resolve = |(name, variable): (String, Variable)| {
            check_name(&name)?;
            ensure!(variable.required != variable.default.is_some(), "{name} must be required or have a default");
            let source = format!("SPIN_VARIABLE_{}", name.to_uppercase());
            let value = environment(&source).or(variable.default);
            let value = value.with_context(|| format!("the variable {name} is required: set {source}"))?;
            Ok((name, value))
        };
        declared.into_iter().map(resolve).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn for_component(&self, templates: BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
        let fill = |(name, template): (String, String)| check_name(&name).and(self.fill(&template)).map(|v| (name, v));
        templates.into_iter().map(fill).collect()
    }

    /// Replaces each `{{ name }}`.
    pub(crate) fn fill(&self, template: &str) -> Result<String> {
        let mut pieces = template.split("{{");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once("}}").with_context(|| format!("{template} lacks a }}}}"))?;
            let name = name.trim();
            filled += self.0.get(name).with_context(|| format!("the variable {name} is not declared"))?;
            filled += rest;
        }
        Ok(filled)
    }
}

impl Host for Instance {
    async fn get(&mut self, name: String) -> Result<String, Error> {
        check_name(&name).map_err(|error| Error::InvalidName(error.to_string()))?;
        self.component.variables.get(&name).cloned().ok_or(Error::Undefined(name))
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    let is_valid = name.starts_with(|c: char| c.is_ascii_lowercase()) && name.split('_').all(is_word);
    ensure!(is_valid, "the variable name {name} is not in lower snake case");
    Ok(())
}
