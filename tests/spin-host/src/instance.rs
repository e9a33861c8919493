//! What the host holds for one instance of a component, which serves one request.

use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime::{Engine, Result};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::app::Component;
use crate::outbound::Outbound;

wasmtime::component::bindgen!({
    imports: { default: async },
    with: {
        "fermyon:spin/key-value.store": crate::database::Database,
        "fermyon:spin/sqlite.connection": crate::database::Database,
    },
});

pub(crate) struct Instance {
    pub(crate) component: Arc<Component>,
    pub(crate) state_folder: PathBuf,
    pub(crate) table: ResourceTable,
    pub(crate) outbound: Outbound,
    wasi: WasiCtx,
    http: WasiHttpCtx,
}

impl Instance {
    /// It gets no files, sockets or environment.
    pub(crate) fn new(component: Arc<Component>, state_folder: PathBuf) -> Self {
        Self {
            outbound: Outbound(component.clone()),
            component,
            state_folder,
            table: ResourceTable::new(),
            wasi: WasiCtx::builder().inherit_stdout().inherit_stderr().allow_tcp(false).allow_udp(false).build(),
            http: WasiHttpCtx::new(),
        }
    }

    pub(crate) fn linker(engine: &Engine) -> Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Imports::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance)?;
        Ok(linker)
    }
}

impl WasiView for Instance {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Instance {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.outbound }
    }
}
