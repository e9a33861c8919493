//! Turning an attachment that names a local file into one that the gateway has.

use std::path::{Path, PathBuf};

use hookwake_attachments::MAX_FILE_BYTES;
use hookwake_client::CALL_TIMEOUT;
use hookwake_core::ApiError;
use hookwake_core::text::quoted;
use hookwake_mcp::Attached;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;

use super::{Inbox, unreachable};

#[derive(Deserialize)]
struct Uploaded {
    url: String,
}

/// Uploads the local files among `attachments`. All are checked before any is uploaded.
pub(super) async fn files(inbox: &Inbox, attachments: &mut [Attached]) -> Result<(), ApiError> {
    let refusal = |problem: String| ApiError::invalid_field("attachments", problem);
    Attached::check(attachments)?;
    let mut found = Vec::new();
    for attached in attachments {
        if let Some(path) = &attached.path {
            found.push((locate(path, inbox.workspace.as_deref()).map_err(refusal)?, attached));
        }
    }
    for (file, attached) in found {
        let bytes = tokio::fs::read(&file).await.map_err(|error| refusal(format!("{}: {error}", file.display())))?;
        let guess = || mime_guess::from_path(&file).first_or_octet_stream().to_string();
        let mime = HeaderValue::try_from(attached.mime.clone().unwrap_or_else(guess));
        let mime = mime.map_err(|_| refusal("a mime must be a type such as image/png".to_owned()))?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let path =
            format!("/attachments?name={}", String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes())));
        let with_file = |request: reqwest::RequestBuilder| request.header(CONTENT_TYPE, mime).body(bytes);
        match inbox.client.exchange(Method::POST, &path, 10 * CALL_TIMEOUT, with_file).await.map_err(unreachable)? {
            // AMC takes no uploads: it runs on this machine, and opens the file itself.
            (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED, _) => {
                attached.path = Some(file.display().to_string())
            }
            (status, body) => {
                let Uploaded { url } = inbox.client.read(status, &body).map_err(|error| refusal(error.to_string()))?;
                *attached = Attached { url: Some(url), path: None, mime: None };
            }
        }
    }
    Ok(())
}

/// Returns the real file, past any links. For a path outside the workspace, the error does not even tell whether it
/// exists.
fn locate(path: &str, workspace: Option<&Path>) -> Result<PathBuf, String> {
    let named = quoted(path);
    let file = match (Path::new(path).canonicalize(), workspace) {
        (Ok(file), None) => file,
        (Err(error), None) => return Err(format!("{named} cannot be opened: {error}")),
        (Ok(file), Some(workspace)) if file.starts_with(workspace) => file,
        (_, Some(_)) => return Err(format!("{named} is not a file in this run's workspace")),
    };
    match file.metadata() {
        Ok(found) if found.is_file() && found.len() <= MAX_FILE_BYTES as u64 => Ok(file),
        Ok(found) if found.is_file() => Err(format!("{named} is larger than the limit of {MAX_FILE_BYTES} bytes")),
        _ => Err(format!("{named} is not a file")),
    }
}
