//! The HTTP trigger: each request gets a fresh instance, which may outlive its response.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use wasmtime::error::Context as _;
use wasmtime::{Result, Store};
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::ProxyPre;
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;
use wasmtime_wasi_http::p2::body::HyperOutgoingBody;

use crate::app::App;
use crate::compile;
use crate::instance::Instance;

pub(crate) struct Server {
    app: App,
    /// By source, which components may share.
    programs: BTreeMap<PathBuf, ProxyPre<Instance>>,
    state_folder: PathBuf,
}

impl Server {
    pub(crate) fn new(app: App, app_folder: &Path, state_folder: PathBuf) -> Result<Self> {
        let engine = compile::engine()?;
        let linker = Instance::linker(&engine)?;
        let mut programs = BTreeMap::new();
        for source in app.components.iter().map(|component| &component.source) {
            if !programs.contains_key(source) {
                let program = linker.instantiate_pre(&compile::load(&engine, &app_folder.join(source))?)?;
                programs.insert(source.clone(), ProxyPre::new(program)?);
            }
        }
        Ok(Self { app, programs, state_folder })
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> Result<()> {
        let server = Arc::new(self);
        loop {
            let (stream, client) = listener.accept().await?;
            // This fails only for a client that has already gone.
            let _ = stream.set_nodelay(true);
            let server = server.clone();
            let service = service_fn(move |request| server.clone().answer(request, client));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        client: SocketAddr,
    ) -> Result<Response<HyperOutgoingBody>, Infallible> {
        Ok(self.invoke(request, client).await.unwrap_or_else(|error| {
            eprintln!("a request failed: {error:?}");
            bare(StatusCode::INTERNAL_SERVER_ERROR)
        }))
    }

    async fn invoke(&self, mut request: Request<Incoming>, client: SocketAddr) -> Result<Response<HyperOutgoingBody>> {
        let Some((route, component)) = self.app.route(request.uri().path()) else {
            return Ok(bare(StatusCode::NOT_FOUND));
        };
        add_spin_headers(&mut request, route, client)?;
        let program = self.programs.get(&component.source).context("the component was not compiled")?.clone();
        let mut store = Store::new(program.engine(), Instance::new(component.clone(), self.state_folder.clone()));
        let (reply, response) = oneshot::channel();
        let request = store.data_mut().http().new_incoming_request(Scheme::Http, request)?;
        let reply = store.data_mut().http().new_response_outparam(reply)?;
        // As on Spin, a client that hangs up does not stop its handler.
        tokio::spawn(async move {
            let handle = async {
                let instance = program.instantiate_async(&mut store).await?;
                instance.wasi_http_incoming_handler().call_handle(&mut store, request, reply).await
            };
            if let Err(error) = handle.await {
                eprintln!("the component {} trapped: {error:?}", store.data().component.id);
            }
        });
        Ok(response.await.context("the component gave no response")??)
    }
}

/// Spin adds these after any that the client sent, and fails a request with a header that is not UTF-8.
pub(crate) fn add_spin_headers<B>(request: &mut Request<B>, route: &str, client: SocketAddr) -> Result<()> {
    for (name, value) in request.headers() {
        str::from_utf8(value.as_bytes()).with_context(|| format!("the header {name} is not UTF-8"))?;
    }
    let host = request.headers().get(HOST).context("the request has no host header")?.to_str()?;
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let prefix = route.trim_end_matches("/...");
    let added = [
        ("spin-path-info", request.uri().path().strip_prefix(prefix).unwrap_or_default().to_owned()),
        ("spin-full-url", format!("http://{host}{target}")),
        ("spin-matched-route", route.to_owned()),
        ("spin-base-path", "/".to_owned()),
        ("spin-raw-component-route", route.to_owned()),
        ("spin-component-route", prefix.to_owned()),
        ("spin-client-addr", client.to_string()),
    ];
    for (name, value) in added {
        request.headers_mut().append(name, value.try_into()?);
    }
    Ok(())
}

fn bare(status: StatusCode) -> Response<HyperOutgoingBody> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
