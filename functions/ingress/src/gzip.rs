//! Inflating a gzipped body with a bounded amount of work, since its caller may not be proved yet.
//!
//! A deflate block of ten bits holds nothing and still costs microseconds, so a limit on the output
//! is not enough. The usual gzip readers do not tell how many blocks they have read, so this reads
//! the framing of RFC 1952 itself.

use hookwake_core::ApiError;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress};

/// The most deflate blocks that a body may have in all its members. With its default settings, zlib needs under 7,000 for 100 MiB.
const MAX_BLOCKS: usize = 50_000;
/// How far back a deflate stream can refer.
const WINDOW_BYTES: usize = 32 * 1024;

/// The bits of a header's flags that announce an optional field.
const HAS_HEADER_CRC: u8 = 2;
const HAS_EXTRA: u8 = 4;
const HAS_NAME: u8 = 8;
const HAS_COMMENT: u8 = 16;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum GzipError {
    #[error("the content encoding says gzip, and the body is not: {0}")]
    Corrupt(&'static str),
    #[error("the body inflates past the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the gzipped body has more than the limit of {MAX_BLOCKS} blocks")]
    TooManyBlocks,
}

impl From<GzipError> for ApiError {
    fn from(error: GzipError) -> Self {
        match error {
            GzipError::Corrupt(_) => Self::invalid(error),
            GzipError::TooLarge(_) | GzipError::TooManyBlocks => Self::too_large(error),
        }
    }
}

/// Hands the contents of every member to `output`, piece by piece, and returns their size.
pub(crate) fn inflate(mut input: &[u8], limit: usize, mut output: impl FnMut(&[u8])) -> Result<usize, GzipError> {
    let (mut inflater, mut window) = (Box::<DecompressorOxide>::default(), vec![0; WINDOW_BYTES]);
    let (mut size, mut blocks) = (0, 0);
    loop {
        input = after_header(input).ok_or(GzipError::Corrupt("it has no gzip header"))?;
        inflater.init();
        let (mut checksum, mut member_size, mut status) = (crc32fast::Hasher::new(), 0, TINFLStatus::BlockBoundary);
        while status != TINFLStatus::Done {
            match status {
                TINFLStatus::BlockBoundary if blocks == MAX_BLOCKS => return Err(GzipError::TooManyBlocks),
                TINFLStatus::BlockBoundary => blocks += 1,
                TINFLStatus::HasMoreOutput => {}
                _ => return Err(GzipError::Corrupt("its data is damaged or cut short")),
            }
            let start = member_size % WINDOW_BYTES;
            let (next, read, written) =
                decompress(&mut inflater, input, &mut window, start, TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY);
            status = next;
            input = input.get(read..).unwrap_or_default();
            member_size += written;
            if size + member_size > limit {
                return Err(GzipError::TooLarge(limit));
            }
            let piece = window.get(start..start + written).unwrap_or_default();
            checksum.update(piece);
            output(piece);
        }
        let trailer = [checksum.finalize().to_le_bytes(), (member_size as u32).to_le_bytes()];
        input = input.strip_prefix(trailer.as_flattened()).ok_or(GzipError::Corrupt("its checksum does not match"))?;
        size += member_size;
        if input.is_empty() {
            return Ok(size);
        }
    }
}

fn after_header(member: &[u8]) -> Option<&[u8]> {
    let (&[0x1f, 0x8b, 8, flags, ..], mut rest) = member.split_first_chunk::<10>()? else { return None };
    if flags & HAS_EXTRA != 0 {
        let (length, extra) = rest.split_first_chunk()?;
        rest = extra.get(usize::from(u16::from_le_bytes(*length))..)?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        if flags & text != 0 {
            rest = rest.get(rest.iter().position(|byte| *byte == 0)? + 1..)?;
        }
    }
    if flags & HAS_HEADER_CRC != 0 { rest.get(2..) } else { Some(rest) }
}
