//! Declaring a route once, in its handler's `#[utoipa::path]`.
//!
//! `utoipa-axum` does this too, but it builds the OpenAPI document along with the router, and Spin builds the router
//! for every request.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use utoipa::openapi::HttpMethod;

/// Defines `Api`, which describes the handlers, and `routes()`, which serves them: `routes!(tokens::list, self::create)`.
#[macro_export]
macro_rules! routes {
    ($($module:ident :: $handler:ident),+ $(,)?) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($module::$handler),+))]
        pub struct Api;

        pub fn routes() -> axum::Router {
            let router = axum::Router::new();
            $(let router = $crate::routes::paste! {
                $crate::routes::add::<$module::[<__path_ $handler>], _, _>(router, $module::$handler)
            };)+
            router
        }
    };
}

#[doc(hidden)]
pub use pastey::paste;

#[doc(hidden)]
pub fn add<Route: utoipa::Path, H: Handler<T, ()>, T: 'static>(router: Router, handler: H) -> Router {
    router.route(&Route::path(), on(filter(Route::methods()), handler))
}

fn filter(methods: Vec<HttpMethod>) -> MethodFilter {
    let filters = methods.into_iter().map(|method| match method {
        HttpMethod::Get => MethodFilter::GET,
        HttpMethod::Post => MethodFilter::POST,
        HttpMethod::Put => MethodFilter::PUT,
        HttpMethod::Patch => MethodFilter::PATCH,
        HttpMethod::Delete => MethodFilter::DELETE,
        HttpMethod::Head => MethodFilter::HEAD,
        HttpMethod::Options => MethodFilter::OPTIONS,
        _ => MethodFilter::TRACE,
    });
    filters.reduce(MethodFilter::or).unwrap_or(MethodFilter::GET)
}
