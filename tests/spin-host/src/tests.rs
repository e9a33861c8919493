//! What the host refuses, each beside the nearest thing that it accepts.

use hyper::Request;
use hyper::header::HeaderValue;
use tempfile::TempDir;
use wasmtime::component::Resource;
use wasmtime_wasi_http::{Error, WasiHttpHooks};

use crate::app::App;
use crate::instance::Instance;
use crate::instance::fermyon::spin::key_value::{self, HostStore};
use crate::instance::fermyon::spin::sqlite::{self, HostConnection};
use crate::instance::fermyon::spin::variables;
use crate::outbound::AllowedHost;
use crate::server::add_spin_headers;

const MANIFEST: &str = r#"
    spin_manifest_version = 2
    application = { name = "app" }
    trigger.http = [
        { route = "/...", component = "bare" },
        { route = "/full/...", component = "full" },
        { route = "/full/exact", component = "bare" },
    ]

    [variables]
    token = { required = true, secret = true }
    colour = { default = "red" }

    [component.bare]
    source = "app.wasm"

    [component.full]
    source = "app.wasm"
    sqlite_databases = ["default"]
    key_value_stores = ["default"]
    allowed_outbound_hosts = ["http://127.0.0.1:*"]
    variables = { motto = "{{ token }} is {{colour}}" }
    build = { command = "make" }
"#;

fn load(manifest: &str) -> wasmtime::Result<App> {
    App::load(manifest, |name| (name == "SPIN_VARIABLE_TOKEN").then(|| "plum".to_owned()))
}

fn instance(path: &str, state: &TempDir) -> Instance {
    Instance::new(load(MANIFEST).unwrap().route(path).unwrap().1.clone(), state.path().to_owned())
}

#[test]
fn a_faulty_manifest_is_refused_with_its_fault() {
    let cases = [
        ("spin_manifest_version = 2", "spin_manifest_version = 1", "spin_manifest_version must be 2"),
        ("[variables]", "[variable]", "unknown field `variable`"),
        ("name = \"app\"", "name = \"app\", title = \"App\"", "unknown field `title`"),
        ("secret = true", "hidden = true", "unknown field `hidden`"),
        ("route = \"/...\"", "route = \"/...\", method = \"GET\"", "unknown field `method`"),
        ("sqlite_databases", "sqlite_database", "unknown field `sqlite_database`"),
        ("command =", "run =", "unknown field `run`"),
        ("component = \"full\"", "component = \"fool\"", "the route /full/... names no component: fool"),
        ("/full/exact", "/...", "the route /... is there twice"),
        ("/full/exact", "/full/:id", "the route /full/:id is neither a path nor"),
        ("component.full", "component.full_up", "its id is not in kebab case"),
        ("databases = [\"default\"]", "databases = [\"other\"]", "no database or store has the label other"),
        ("stores = [\"default\"]", "stores = [\"other\"]", "no database or store has the label other"),
        ("http://127.0.0.1:*", "127.0.0.1", "the outbound host 127.0.0.1 has no scheme"),
        ("127.0.0.1:*", "127.0.0.1/hook", "has a path"),
        ("127.0.0.1:*", "127.0.0.1:web", "needs a port"),
        ("{{colour}}", "{{color}}", "the variable color is not declared"),
        ("{{colour}}", "{{colour", "lacks a }}"),
        ("motto =", "Motto =", "the variable name Motto is not in lower snake case"),
        ("required = true,", "required = true, default = \"x\",", "token must be required or have a default"),
        ("default = \"red\"", "required = true", "the variable colour is required: set SPIN_VARIABLE_COLOUR"),
    ];
    load(MANIFEST).unwrap();
    for (right, wrong, expected) in cases {
        let error = load(&MANIFEST.replace(right, wrong)).err().map(|error| format!("{error:#}"));
        assert!(error.as_ref().is_some_and(|error| error.contains(expected)), "{wrong}: {error:?}");
    }
}

#[test]
fn an_exact_route_wins_and_then_the_longest_wildcard() {
    let app = load(MANIFEST).unwrap();
    let routes = ["/", "/fuller", "/full", "/full/a/b", "/full/exact"].map(|path| app.route(path).unwrap().0);

    assert_eq!(routes, ["/...", "/...", "/full/...", "/full/...", "/full/exact"]);
}

#[test]
fn hookwakes_manifest_gives_each_function_its_routes_and_only_senders_a_way_out() {
    let manifest = include_str!("../../../spin.toml");
    let app = App::load(manifest, |_| Some("set".to_owned())).unwrap();
    let paths = ["/hooks/a", "/plugins/webhook/a", "/runner/v1/claim", "/admin/tokens", "/healthz", "/tick"];

    let ids = paths.map(|path| app.route(path).unwrap().1.id.as_str());
    assert_eq!(ids, ["ingress", "ingress", "runs", "admin", "gateway", "gateway"]);
    let has_way_out = |path| !app.route(path).unwrap().1.allowed_hosts.is_empty();
    assert!(paths.into_iter().chain(["/mcp", "/messages/send", "/typing"]).all(has_way_out));
    assert!(!["/attachments", "/attachments/a"].into_iter().any(has_way_out));
    assert!(App::load(manifest, |_| None).is_err());
}

#[tokio::test]
async fn a_component_sees_only_the_variables_it_lists() {
    let state = TempDir::new().unwrap();
    let get = async |path, name: &str| variables::Host::get(&mut instance(path, &state), name.to_owned()).await;

    assert_eq!(get("/full", "motto").await.unwrap(), "plum is red");
    assert!(matches!(get("/full", "token").await, Err(variables::Error::Undefined(_))));
    assert!(matches!(get("/", "motto").await, Err(variables::Error::Undefined(_))));
    assert!(matches!(get("/full", "MOTTO").await, Err(variables::Error::InvalidName(_))));
}

#[tokio::test]
async fn a_component_opens_only_the_database_and_store_it_lists() {
    let state = TempDir::new().unwrap();
    for (path, label, is_listed) in [("/full", "default", true), ("/full", "other", false), ("/", "default", false)] {
        let database = HostConnection::open(&mut instance(path, &state), label.to_owned()).await;
        let store = HostStore::open(&mut instance(path, &state), label.to_owned()).await;

        assert_eq!((database.is_ok(), store.is_ok()), (is_listed, is_listed), "{path} {label}");
        assert!(matches!(database, Ok(_) | Err(sqlite::Error::AccessDenied)));
        assert!(matches!(store, Ok(_) | Err(key_value::Error::AccessDenied)));
    }
}

#[tokio::test]
async fn several_statements_in_one_call_are_an_error_and_none_runs() {
    let state = TempDir::new().unwrap();
    let mut instance = instance("/full", &state);
    let connection = HostConnection::open(&mut instance, "default".to_owned()).await.unwrap();
    let mut execute =
        async |sql: &str| instance.execute(Resource::new_borrow(connection.rep()), sql.to_owned(), Vec::new()).await;

    assert!(matches!(execute("CREATE TABLE a (x); CREATE TABLE b (x)").await, Err(sqlite::Error::Io(_))));
    execute("CREATE TABLE a (x);").await.unwrap();
}

#[tokio::test]
async fn a_component_calls_only_the_hosts_it_lists() {
    let state = TempDir::new().unwrap();
    let peer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", peer.local_addr().unwrap());
    tokio::spawn(async move { while peer.accept().await.is_ok() {} });
    let call = async |path| {
        let request = Request::get(&url).body(Default::default()).unwrap();
        Box::into_pin(instance(path, &state).outbound.send_request(request, None, Box::new(async { Ok(()) }))).await
    };

    assert!(matches!(call("/").await, Err(Error::HttpRequestDenied)));
    // The peer hangs up on whoever reaches it.
    assert!(matches!(call("/full").await, Err(Error::Hyper(_))));
}

#[test]
fn an_allowed_host_must_fit_in_scheme_name_and_port() {
    let cases = [
        ("https://a.test", "https://a.test/hook", true),
        ("https://a.test", "https://a.test:443/", true),
        ("https://a.test", "https://a.test:8443/", false),
        ("https://a.test", "http://a.test/", false),
        ("https://a.test", "https://b.a.test/", false),
        ("https://*.a.test", "https://b.a.test/", true),
        ("https://*.a.test", "https://ba.test/", false),
        ("http://a.test:81", "http://a.test/", false),
        ("*://*:*", "http://a.test:81/", true),
    ];
    for (allowed, url, expected) in cases {
        assert_eq!(allowed.parse::<AllowedHost>().unwrap().allows(&url.parse().unwrap()), expected, "{allowed} {url}");
    }
}

#[test]
fn a_header_must_be_utf8() {
    let add = |value: &[u8]| {
        let request = Request::get("/full/a?b").header("host", "app.test");
        let mut request = request.header("x-name", HeaderValue::from_bytes(value).unwrap()).body(()).unwrap();
        add_spin_headers(&mut request, "/full/...", ([127, 0, 0, 1], 9).into()).map(|()| request)
    };

    assert_eq!(add("é".as_bytes()).unwrap().headers()["spin-full-url"], "http://app.test/full/a?b");
    assert!(add(b"\xe9").is_err());
}
