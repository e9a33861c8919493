//! The name under which an attachment is saved. Programs go by the extension, so a file with no name gets one.

use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use reqwest::Response;

/// The types whose usual extension is neither their subtype nor the only one that is registered.
const USUAL_EXTENSIONS: [(&str, &str); 27] = [
    ("application/gzip", "gz"),
    ("application/msword", "doc"),
    ("application/octet-stream", "bin"),
    ("application/postscript", "ps"),
    ("application/vnd.ms-excel", "xls"),
    ("application/vnd.ms-powerpoint", "ppt"),
    ("application/x-tgsticker", "tgs"),
    ("audio/mp4", "m4a"),
    ("audio/mpeg", "mp3"),
    ("audio/opus", "opus"),
    ("audio/webm", "webm"),
    ("audio/x-caf", "caf"),
    ("audio/x-m4a", "m4a"),
    ("audio/x-wav", "wav"),
    ("image/jpeg", "jpg"),
    ("image/svg+xml", "svg"),
    ("message/rfc822", "eml"),
    ("text/calendar", "ics"),
    ("text/javascript", "js"),
    ("text/markdown", "md"),
    ("text/plain", "txt"),
    ("text/vcard", "vcf"),
    ("text/x-vcard", "vcf"),
    ("video/3gpp", "3gp"),
    ("video/ogg", "ogv"),
    ("video/quicktime", "mov"),
    ("video/x-matroska", "mkv"),
];

pub fn file_name(response: &Response) -> String {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let name = header(CONTENT_DISPOSITION).and_then(|value| value.split('"').nth(1));
    name.map_or_else(|| format!("file.{}", extension(header(CONTENT_TYPE).unwrap_or_default())), str::to_owned)
}

fn extension(content_type: &str) -> String {
    let mime = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if let Some((_, usual)) = USUAL_EXTENSIONS.iter().find(|(known, _)| *known == mime) {
        return (*usual).to_owned();
    }
    let subtype = mime.split_once('/').map(|(_, subtype)| subtype.trim_start_matches("x-")).unwrap_or_default();
    match mime_guess::get_mime_extensions_str(&mime) {
        _ if mime_guess::from_ext(subtype).first().is_some() => subtype,
        Some([only]) => only,
        _ if mime.starts_with("text/") => "txt",
        _ => "bin",
    }
    .to_owned()
}
