//! A manifest once it is checked: which component serves a path, and what each may use.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::error::Context as _;
use wasmtime::{Result, ensure};

use crate::manifest::{self, Manifest, Trigger};
use crate::outbound::AllowedHost;
use crate::variables::Variables;

/// The only database and store that Spin has without a runtime config.
pub(crate) const DEFAULT_LABEL: &str = "default";

pub(crate) struct App {
    pub(crate) components: Vec<Arc<Component>>,
    routes: BTreeMap<String, Arc<Component>>,
}

pub(crate) struct Component {
    pub(crate) id: String,
    pub(crate) source: PathBuf,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) has_database: bool,
    pub(crate) has_store: bool,
    pub(crate) allowed_hosts: Vec<AllowedHost>,
}

impl App {
    pub(crate) fn load(text: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let manifest: Manifest = toml::from_str(text)?;
        ensure!(manifest.spin_manifest_version == 2, "spin_manifest_version must be 2");
        let variables = Variables::resolve(manifest.variables, environment)?;
        let mut app = Self { components: Vec::new(), routes: BTreeMap::new() };
        for (id, component) in manifest.component {
            let component = Component::check(&id, component, &variables).with_context(|| format!("component {id}"))?;
            app.components.push(component.into());
        }
        for Trigger { route, component } in manifest.trigger.http {
            let is_plain = route.starts_with('/') && !route.contains([':', '*']);
            ensure!(is_plain, "the route {route} is neither a path nor a path that ends in /...");
            let found = app.components.iter().find(|known| known.id == component);
            let found = found.with_context(|| format!("the route {route} names no component: {component}"))?;
            ensure!(app.routes.insert(route.clone(), found.clone()).is_none(), "the route {route} is there twice");
        }
        Ok(app)
    }

    /// The route and component for `path`: an exact route first, then the longest wildcard.
    pub(crate) fn route(&self, path: &str) -> Option<(&str, &Arc<Component>)> {
        let path = path.trim_end_matches('/');
        let fit = |route: &str| match route.strip_suffix("/...") {
            Some(prefix) => {
                let rest = path.strip_prefix(prefix)?;
                (rest.is_empty() || rest.starts_with('/')).then_some(prefix.len())
            }
            None => (route.trim_end_matches('/') == path).then_some(usize::MAX),
        };
        let fitting = self.routes.iter().filter_map(|(route, component)| Some((fit(route)?, route, component)));
        fitting.max_by_key(|(fit, ..)| *fit).map(|(_, route, component)| (route.as_str(), component))
    }
}

impl Component {
    fn check(id: &str, written: manifest::Component, variables: &Variables) -> Result<Self> {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        ensure!(id.split('-').all(is_word), "its id is not in kebab case");
        for label in written.sqlite_databases.iter().chain(&written.key_value_stores) {
            ensure!(label == DEFAULT_LABEL, "no database or store has the label {label}");
        }
        let allowed_hosts = written.allowed_outbound_hosts.iter().map(|host| variables.fill(host)?.parse());
        Ok(Self {
            id: id.to_owned(),
            source: written.source,
            variables: variables.for_component(written.variables)?,
            has_database: !written.sqlite_databases.is_empty(),
            has_store: !written.key_value_stores.is_empty(),
            allowed_hosts: allowed_hosts.collect::<Result<_>>()?,
        })
    }
}
