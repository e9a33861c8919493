//! The key that seals the secrets in an export. It is never in the file itself.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use hookwake_core::{MIN_VAULT_KEY_CHARS, Secret, Vault};
use hookwake_files as files;

use super::archive::Header;
use crate::cli::gateway::variable;

const VARIABLE: &str = "HOOKWAKE_BACKUP_KEY";

pub(super) struct TransferKey {
    pub(super) secret: Secret,
    /// `None` if the key came from the variable.
    file: Option<PathBuf>,
    is_new: bool,
}

impl TransferKey {
    /// An earlier export's key is used again, so that the file and its key match at every moment.
    pub(super) fn for_export(export: &Path) -> Result<Self> {
        let new = || Self { secret: Secret::generate(""), file: Some(beside(export)), is_new: true };
        Ok(Self::find(export)?.unwrap_or_else(new))
    }

    pub(super) fn for_import(export: &Path, header: &Header) -> Result<Self> {
        let key = Self::find(export)?;
        let key = key.with_context(|| {
            format!("its key is missing: set {VARIABLE}, or put it in {}", beside(export).display())
        })?;
        ensure!(key.check_for(&header.id)? == header.key_check, "it was exported with another key than that in {key}");
        Ok(key)
    }

    fn find(export: &Path) -> Result<Option<Self>> {
        if let Some(secret) = variable(VARIABLE) {
            return Ok(Some(Self { secret, file: None, is_new: false }));
        }
        let file = beside(export);
        let text = files::if_present(std::fs::read_to_string(&file));
        let text = text.with_context(|| format!("cannot read {}", file.display()))?;
        let secret = text.and_then(|text| Secret::parse(text.trim()));
        Ok(secret.map(|secret| Self { secret, file: Some(file), is_new: false }))
    }

    pub(super) fn check_for(&self, export_id: &str) -> Result<String> {
        let vault = Vault::new(&self.secret);
        let vault =
            vault.with_context(|| format!("the key in {self} must have at least {MIN_VAULT_KEY_CHARS} characters"))?;
        Ok(vault.sign("export", export_id).expose().to_owned())
    }

    pub(super) fn save_if_new(&self) -> Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| self.is_new) else { return Ok(()) };
        files::write_durably(file, format!("{}\n", self.secret.expose()).as_bytes())
            .with_context(|| format!("cannot write {self}"))
    }
}

/// Displays where the key is kept, and never the key.
impl std::fmt::Display for TransferKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.file {
            Some(file) => file.display().fmt(f),
            None => f.write_str(VARIABLE),
        }
    }
}

fn beside(export: &Path) -> PathBuf {
    export.with_added_extension("key")
}
