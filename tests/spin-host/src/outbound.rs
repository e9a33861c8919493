//! Outbound HTTP, to the hosts that a component's manifest allows. Of those, a test host calls only
//! loopback, and without TLS.

use std::net::Ipv4Addr;
use std::str::FromStr;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use wasmtime::ensure;
use wasmtime::error::Context as _;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::app::Component;

type Errand<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// `scheme://host[:port]`, where each part may be `*` and the host may start with `*.`.
pub(crate) struct AllowedHost {
    scheme: String,
    host: String,
    port: Option<String>,
}

impl FromStr for AllowedHost {
    type Err = wasmtime::Error;

    fn from_str(text: &str) -> wasmtime::Result<Self> {
        let (scheme, rest) =
            text.split_once("://").with_context(|| format!("the outbound host {text} has no scheme"))?;
        ensure!(!rest.contains('/'), "the outbound host {text} has a path");
        let (host, port) = rest.rsplit_once(':').map_or((rest, None), |(host, port)| (host, Some(port)));
        let has_port = port.map_or(scheme != "*", |port| port == "*" || port.parse::<u16>().is_ok());
        ensure!(has_port, "the outbound host {text} needs a port, or * for any");
        Ok(Self { scheme: scheme.to_owned(), host: host.to_owned(), port: port.map(str::to_owned) })
    }
}

impl AllowedHost {
    pub(crate) fn allows(&self, uri: &Uri) -> bool {
        let (scheme, host) = (uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default());
        let fits = |pattern: &str, part: &str| pattern == "*" || pattern == part;
        let is_below = self.host.strip_prefix('*').is_some_and(|zone| zone.starts_with('.') && host.ends_with(zone));
        fits(&self.scheme, scheme)
            && (fits(&self.host, host) || is_below)
            && self.port.as_ref().map_or(port(uri) == usual_port(uri), |pattern| fits(pattern, &port(uri).to_string()))
    }
}

pub(crate) struct Outbound(pub(crate) Arc<Component>);

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Errand<()>,
    ) -> Errand<(Response<WasiBody>, Errand<()>)> {
        let is_allowed = self.0.allowed_hosts.iter().any(|allowed| allowed.allows(request.uri()));
        Box::new(async move { if is_allowed { send(request).await } else { Err(Error::HttpRequestDenied) } })
    }
}

async fn send(mut request: Request<WasiBody>) -> Result<(Response<WasiBody>, Errand<()>), Error> {
    let uri = request.uri();
    let address = uri.host().and_then(|host| host.parse().ok()).filter(Ipv4Addr::is_loopback);
    let Some(address) = address.filter(|_| uri.scheme_str() == Some("http")) else {
        return Err(Error::InternalError(Some("the test host calls only http://127.0.0.1".to_owned())));
    };
    let stream = TcpStream::connect((address, port(uri))).await.map_err(Error::Connect)?;
    *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();

    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // The task ends with its handle, and so when the component drops the response.
    let connection = wasmtime_wasi::runtime::spawn(connection);
    let response = sender.send_request(request).await?.map(|body| body.map_err(Error::from).boxed_unsync());
    Ok((response, Box::new(async { Ok(connection.await?) })))
}

fn port(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(usual_port(uri))
}

fn usual_port(uri: &Uri) -> u16 {
    if uri.scheme_str() == Some("https") { 443 } else { 80 }
}
