//! Converts `http`'s headers to the Workers runtime's.

use http::HeaderMap;
use worker::Headers;

/// The `worker` crate's own conversion panics on a value that is not ASCII.
pub(crate) fn to_web(map: &HeaderMap) -> worker::Result<Headers> {
    let headers = Headers::new();
    for (name, value) in map {
        headers.append(name.as_str(), &String::from_utf8_lossy(value.as_bytes()))?;
    }
    Ok(headers)
}
