//! `GET /attachments/{id}`.

use axum::body::Body;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hookwake_access::Reach;
use hookwake_core::extract::PathId;
use hookwake_core::ids::AttachmentId;
use hookwake_core::{ApiError, Context};
use hookwake_store::attachments::{self, StoredFile, pieces};

use crate::not_found;

/// Anyone may have sent the file. If a browser shows it as a page, it runs no script and has an origin of its own.
const POLICY: &str = "sandbox; default-src 'none'";

/// Fetch a file
///
/// 404 `MESSAGE_NOT_FOUND` once it has expired.
#[utoipa::path(get, path = "/attachments/{id}", params(("id" = AttachmentId, Path)),
    responses((status = 200, content(("*/*")))))]
pub(crate) async fn fetch(
    reach: Reach,
    cx: Context,
    id: Result<PathId<AttachmentId>, ApiError>,
) -> Result<Response, ApiError> {
    let PathId(id) = id.map_err(ApiError::unprocessable)?;
    serve(cx, &reach, id).await
}

pub async fn serve(cx: Context, reach: &Reach, id: AttachmentId) -> Result<Response, ApiError> {
    let stored = attachments::find(&cx, std::slice::from_ref(&id), reach.channel()).await?.pop();
    let StoredFile { file, name, .. } = stored.ok_or_else(|| not_found(&id))?;
    let room = cx.make_room(file.size_bytes.min(pieces::BYTES)).await?;
    let mut keys = pieces::keys(&id, file.size_bytes).into_iter();
    // The first piece is read before the response starts, so that a missing file can still be a 404.
    let first = match keys.next() {
        Some(key) => cx.blobs().get(&key).await?.ok_or_else(|| not_found(&id))?,
        None => Bytes::new(),
    };
    let rest = stream::iter(keys).then(move |key| {
        let (cx, _held_until_sent) = (cx.clone(), &room);
        async move { cx.blobs().get(&key).await.ok().flatten().ok_or("a piece of the attachment cannot be read") }
    });
    let headers = [
        (CONTENT_DISPOSITION, disposition(&file.mime, name.as_deref())),
        (CONTENT_TYPE, file.mime),
        (CONTENT_LENGTH, file.size_bytes.to_string()),
        (CONTENT_SECURITY_POLICY, POLICY.to_owned()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        // Without `no-transform`, Cloudflare would compress the file and drop its length.
        (CACHE_CONTROL, "private, no-store, no-transform".to_owned()),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(first)]).chain(rest))).into_response())
}

/// Markup is only ever downloaded, in case a proxy drops the policy.
fn disposition(mime: &str, name: Option<&str>) -> String {
    let mime = mime.to_ascii_lowercase();
    let kind = if ["html", "xml", "xsl", "multipart"].iter().any(|sign| mime.contains(sign)) {
        "attachment"
    } else {
        "inline"
    };
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && !" .-".contains(c), "_");
    name.map_or_else(|| kind.to_owned(), |name| format!("{kind}; filename=\"{}\"", plain(name)))
}
