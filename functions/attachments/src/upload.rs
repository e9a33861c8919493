//! `POST /attachments`.

use axum::Json;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use hookwake_access::Reach;
use hookwake_core::extract::{Origin, QueryParams};
use hookwake_core::ids::AttachmentId;
use hookwake_core::{ApiError, Context, body, limits};
use hookwake_store::attachments::{self, File, MAX_LABEL_BYTES, UNKNOWN_TYPE, pieces};
use hookwake_store::staging;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{Attachment, MAX_FILE_BYTES};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Naming {
    /// The file's name, without a folder.
    name: Option<String>,
}

/// Upload a file
///
/// The body is the file, and `Content-Type` its type. Give the answer's `url` to `/messages/send`.
#[utoipa::path(post, path = "/attachments", params(Naming), request_body(content(("*/*"))),
    responses((status = 201, body = Attachment)))]
pub(crate) async fn upload(
    reach: Reach,
    cx: Context,
    origin: Origin,
    QueryParams(naming): QueryParams<Naming>,
    headers: HeaderMap,
    stream: Body,
) -> Result<(StatusCode, Json<Attachment>), ApiError> {
    let file = receive(&cx, &reach, naming, &headers, stream).await?;
    Ok((StatusCode::CREATED, Json(Attachment::new(file, &origin))))
}

/// Stores a request's body as a file.
pub async fn receive(
    cx: &Context,
    reach: &Reach,
    Naming { name }: Naming,
    headers: &HeaderMap,
    stream: Body,
) -> Result<File, ApiError> {
    let mime = media_type(headers)?;
    let is_odd = |name: &str| name.len() > MAX_LABEL_BYTES || name.contains(|c: char| c == '/' || c.is_control());
    if name.as_deref().is_some_and(is_odd) {
        return Err(ApiError::invalid_field("name", "it may have 255 bytes, and no slash or control character"));
    }
    if body::declared_length(headers).is_some_and(|declared| declared > MAX_FILE_BYTES as u64) {
        return Err(body::too_large(MAX_FILE_BYTES));
    }
    let mut file = File { id: AttachmentId::generate(cx.now()), mime, size_bytes: 0 };
    let stored = async {
        body::in_time(cx, put_pieces(cx, &mut file, stream)).await?;
        reach.confirm(cx).await?;
        let name = name.as_deref().filter(|name| !name.is_empty());
        Ok::<_, ApiError>(attachments::insert(cx, &file, name, reach.channel()).await?)
    };
    if let Err(error) = stored.await {
        // Nobody learns the file's id, so its pieces are useless. If deleting them fails too, the sweep does it.
        let _ = pieces::delete(cx, &file).await;
        return Err(error);
    }
    Ok(file)
}

/// `file.size_bytes` counts what has been put, also after an error.
async fn put_pieces(cx: &Context, file: &mut File, stream: Body) -> Result<(), ApiError> {
    let (mut chunks, mut pending, mut room) = (stream.into_data_stream(), Vec::new(), None);
    loop {
        let chunk = chunks.next().await.transpose().map_err(|_| body::cut_short())?;
        if room.is_none() && pending.len() > limits::INLINE_BODY_BYTES {
            room = cx.make_room(pieces::BYTES).await?;
        }
        pending.extend_from_slice(chunk.as_deref().unwrap_or_default());
        if file.size_bytes + pending.len() > MAX_FILE_BYTES {
            return Err(body::too_large(MAX_FILE_BYTES));
        }
        while pending.len() >= pieces::BYTES || chunk.is_none() && !pending.is_empty() {
            let rest = pending.split_off(pending.len().min(pieces::BYTES));
            let key = pieces::key(&file.id, file.size_bytes / pieces::BYTES);
            file.size_bytes += pending.len();
            staging::put(cx, vec![(key, std::mem::replace(&mut pending, rest).into())]).await?;
        }
        if chunk.is_none() {
            return Ok(());
        }
    }
}

fn media_type(headers: &HeaderMap) -> Result<String, ApiError> {
    let Some(given) = headers.get(CONTENT_TYPE).filter(|given| !given.is_empty()) else {
        return Ok(UNKNOWN_TYPE.to_owned());
    };
    let mime = given.to_str().ok().filter(|mime| mime.contains('/') && mime.len() <= MAX_LABEL_BYTES);
    mime.map(str::to_owned)
        .ok_or_else(|| ApiError::invalid_field("Content-Type", "it must be a type such as image/png"))
}
