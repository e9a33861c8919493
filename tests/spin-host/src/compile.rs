//! Compiling a component once, however often a host starts. The results are kept beside this
//! program, each named for its wasm and for the engine that compiled it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wasmtime::component::Component;
use wasmtime::error::Context as _;
use wasmtime::{Config, Engine, Result, Strategy};

const MAX_KEPT: usize = 6;

/// Spin compiles with Cranelift, which in an unoptimised host takes ten times as long as Winch.
pub(crate) fn engine() -> Result<Engine> {
    Engine::new(Config::new().strategy(Strategy::Winch))
}

pub(crate) fn load(engine: &Engine, source: &Path) -> Result<Component> {
    let wasm = fs::read(source).with_context(|| format!("cannot read {}: build it first", source.display()))?;
    let folder = std::env::current_exe()?.with_file_name("compiled");
    fs::create_dir_all(&folder)?;
    // Of hosts that start together, one compiles and the others wait for it.
    let turn = File::open(&folder)?;
    turn.lock()?;

    let path = folder.join(name(engine, &wasm));
    if path.exists() {
        File::open(&path)?.set_modified(SystemTime::now())?;
    } else {
        let mut file = NamedTempFile::new_in(&folder)?;
        file.write_all(&engine.precompile_component(&wasm)?)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        forget_least_used(&folder)?;
    }
    #[expect(unsafe_code, reason = "this function wrote the file whole, and nothing changes it")]
    unsafe {
        Component::deserialize_file(engine, &path)
    }
}

fn name(engine: &Engine, wasm: &[u8]) -> String {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    let content: String = Sha256::digest(wasm).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{content}-{:x}", settings.finish())
}

fn forget_least_used(folder: &Path) -> std::io::Result<()> {
    let used = |entry: fs::DirEntry| Ok((entry.metadata()?.modified()?, entry.path()));
    let mut files = fs::read_dir(folder)?.map(|entry| used(entry?)).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    files.iter().rev().skip(MAX_KEPT).try_for_each(|(_, path)| fs::remove_file(path))
}
